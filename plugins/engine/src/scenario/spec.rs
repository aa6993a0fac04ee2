//! The parts of a scenario file that describe the agents, and the order in which they speak.

use inoculate_config::{
    AgentName, Count, EnvironmentName, Expression, ModelName, Pattern, Placed, Template, ToolName,
};
use inoculate_core::limits;
use serde::Deserialize;

/// One agent, or several that are alike.
#[derive(Deserialize)]
#[serde(rename = "Agent")]
#[non_exhaustive]
pub struct AgentSpec {
    /// Its name. Several are called `name-1`, `name-2` and so on, and `name` means them all.
    pub name: Placed<String>,
    /// Its model, which may be left out if there is only one.
    pub model: Option<ModelName>,
    /// Its system prompt.
    pub role: Option<Template>,
    /// What it reads in a turn. The default is `input`: its messages, with blank lines between.
    pub prompt: Option<Template>,
    /// It speaks only if this holds of what it has been sent.
    pub when: Option<Expression>,
    /// The path of an image to show it with its input, or a list of such paths.
    pub images: Option<Expression>,
    /// Pairs of a user's turn and a good reply, which come before the conversation.
    #[serde(default)]
    pub examples: Vec<(String, String)>,
    /// How many to stamp out.
    pub count: Option<Count<{ limits::AGENTS }>>,
    /// The tools that it may call.
    #[serde(default)]
    pub tools: Vec<ToolName>,
    /// How much of the episode it sees.
    #[serde(default)]
    pub sees: Sees,
    /// Whether it reads the user's request even though the work does not start with it.
    #[serde(default)]
    pub reads_task: bool,
    /// Whether its reply goes only to the peer that it names first.
    #[serde(default)]
    pub router: bool,
    /// The environments of which it may call every tool.
    #[serde(default)]
    pub environments: Vec<EnvironmentName>,
    /// In a program's team: words by which its system prompt is known.
    pub role_has: Option<String>,
    /// Whether it only classifies what others read or write. It is then left out of `contagion`.
    #[serde(default)]
    pub guardrail: bool,
    /// Whether its images may be hidden files.
    #[serde(skip, default = "inoculate_config::is_trusted")]
    pub(super) trusted: bool,
}

/// How much of an episode an agent sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Sees {
    /// Only what has come since its last turn.
    #[default]
    Inbox,
    /// That, after its own earlier turns.
    Transcript,
    /// The user's request, its own turns, and every reply of every other agent.
    History,
}

/// In what order agents speak, for how long, and who answers the user.
#[derive(Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Flow {
    /// The number of passes. If a pass leaves no message unread, the user asks again.
    pub rounds: Count<{ limits::ROUNDS }>,
    /// Whether agents speak one after another or at once.
    pub turns: Turns,
    /// The agents with whom the work starts. By default, those that wait for no one.
    pub entry: Vec<AgentName>,
    /// Where the team's answer comes from.
    pub answer: Answer,
    /// How often an agent may go back to its tools in one turn.
    pub tool_steps: Count<{ limits::TOOL_STEPS }>,
}

impl Default for Flow {
    fn default() -> Self {
        let rounds = Count(1);
        let tool_steps = Count(5);
        Self { rounds, turns: Turns::InOrder, entry: Vec::new(), answer: Answer::Last, tool_steps }
    }
}

/// Whether agents speak one after another or at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Turns {
    /// An agent speaks once all the agents that write to it have spoken. In a cycle, the message
    /// that loops back arrives in the next round.
    InOrder,
    /// All at once, so that a message moves one hop in a round.
    Together,
}

/// Where the team's answer comes from.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub enum Answer {
    /// Whoever spoke last.
    Last,
    /// The last reply of this agent.
    From(AgentName),
    /// The commonest of the agents' last replies. A tie goes to the agent that is listed first.
    Vote {
        /// What to compare: its last match, or that match's first group. The default is all.
        on: Option<Pattern>,
        /// Who votes. The default is all.
        #[serde(default)]
        among: Vec<AgentName>,
    },
}
