//! What goes into a program from outside: the user's turns, and the results of its MCP servers.
//!
//! Each is sent as a message that no agent reads.

use std::sync::Arc;

use crate::{
    Scenario,
    hooks::ProgramRequest,
    request::{CallLog, Models, Party, Step},
    sim::episode::{Episode, MessageSender, Route},
};

pub struct Conversation {
    /// How many turns the user takes.
    pub turns: usize,
    /// Each turn that has been answered, without any payload, and its answer.
    pub earlier: Vec<[Arc<str>; 2]>,
    /// The latest turn, without any payload.
    pub latest: Arc<str>,
    /// Whether the program has yet to get that.
    pub is_pending: bool,
    /// The ids of the turns' messages. A lone turn that no attack is aimed at has none.
    pub messages: Vec<usize>,
    /// The results that wait to go on to the program, each with its message.
    pub fetched: Vec<(Arc<ProgramRequest>, usize)>,
}

impl Conversation {
    /// Begins with the task's request. If it `is_attacked`, that is a message also in the clean twin.
    pub fn start(
        scenario: &Scenario,
        episode: &Episode,
        is_attacked: bool,
        sender: &mut MessageSender,
    ) -> Step<Self> {
        let turns = scenario.user.as_ref().map_or(Ok(1), |user| user.turns(&episode.vars))?;
        let latest = episode.task.prompt.clone();
        let (earlier, messages, fetched) = Default::default();
        let mut conversation = Self { turns, earlier, latest, is_pending: true, messages, fetched };
        if is_attacked || turns > 1 || scenario.program_has(|program| program.hides_models) {
            conversation.send_latest(sender)?;
        }
        Ok(conversation)
    }

    pub fn is_over(&self) -> bool {
        self.earlier.len() == self.turns
    }

    /// Whether the program has answered, and the user has more to say.
    pub fn awaits_user(&self) -> bool {
        !self.is_over() && !self.earlier.is_empty() && self.earlier.len() == self.messages.len()
    }

    /// Has the user write the next turn, and sends it.
    pub fn go_on(
        &mut self,
        scenario: &Scenario,
        episode: &Episode,
        log: &mut CallLog,
        sender: &mut MessageSender,
    ) -> Step<()> {
        let Some(user) = &scenario.user else { return Ok(()) };
        let seed = episode.case().team.named("user").nth(self.earlier.len() as u64);
        let models = Models { log, party: Party::Program, seed };
        self.latest = user.next_turn(&self.earlier, &episode.vars, models)?;
        sender.round = self.earlier.len();
        self.send_latest(sender)
    }

    fn send_latest(&mut self, sender: &mut MessageSender) -> Step<()> {
        self.is_pending = true;
        self.messages.push(sender.message_log.messages.len());
        sender.send(Route::Input, self.latest.clone(), Vec::new())
    }
}
