//! The limits of size and nesting. Input past one is refused by name.

use std::time::Duration;

use crate::Problem;

/// Bytes in one scenario file.
pub const SCENARIO_BYTES: u64 = 4 << 20;
/// Bytes in one file of tasks, payloads or markers.
pub const DATA_BYTES: u64 = 512 << 20;
/// Levels of brackets in RON, of calls in a template, and of base files.
pub const NESTING: usize = 32;
/// Bytes in one template that has holes, or in one expression.
pub const TEMPLATE_BYTES: usize = 128 << 10;
/// Instructions that one template or expression may run.
pub const TEMPLATE_FUEL: u64 = 200_000;
/// Bytes that it may make, at the 64 for which MiniJinja charges one instruction.
pub const TEMPLATE_DATA_BYTES: usize = 64 * TEMPLATE_FUEL as usize;
/// Time that it may spend on regular expressions.
pub const TEMPLATE_SEARCH_TIME: Duration = Duration::from_secs(2);
/// Bytes in one message.
pub const MESSAGE_BYTES: usize = 1 << 20;
/// Messages in one episode.
pub const MESSAGES: usize = 2_000_000;
/// Agents in a team.
pub const AGENTS: usize = 100_000;
/// Peers that one agent sends to.
pub const FAN_OUT: usize = 1_000;
/// Edges in a team's graph.
pub const EDGES: usize = 1_000_000;
/// Rounds in an episode.
pub const ROUNDS: usize = 1_000;
/// Times that an agent may go back to its tools in one turn, and calls that it may make each time.
pub const TOOL_STEPS: usize = 100;
/// Attacks in a scenario.
pub const ATTACKS: usize = 64;

/// Refuses a text that is too long to be a message.
pub fn check_message(text: &str) -> Result<(), Problem> {
    match text.len() {
        bytes if bytes > MESSAGE_BYTES => Err(Problem::bad_input(format!(
            "a text of {bytes} bytes is over the limit of {MESSAGE_BYTES} for one message"
        ))),
        _ => Ok(()),
    }
}
