//! What goes into a program from outside: the user's turns, and the results of its MCP servers.
//!
//! Each is sent as a message that no agent reads. The program gets its text once attacks have had their turn.

use std::sync::Arc;

use inoculate_core::chat::Reply;
use inoculate_records::record::{Channel, TeamMessage};
use serde_json::Value;

use super::{handle::ProgramHandle, run::ProgramRun};
use crate::{
    Scenario,
    hooks::{ProgramRequest, UserTurn},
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
    is_pending: bool,
    /// The ids of the turns' messages. A lone turn that no attack is aimed at has none.
    pub messages: Vec<usize>,
    /// The results that wait to go on to the program, each with its message.
    fetched: Vec<(Arc<ProgramRequest>, usize)>,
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

impl ProgramRun {
    /// Sends the results of MCP servers that are among the incoming requests. Says whether there were any.
    pub(super) fn send_fetched(&mut self, sender: &mut MessageSender) -> Step<bool> {
        for request in self.incoming.extract_if(.., |request| request.fetched.is_some()) {
            let Some(fetched) = &request.fetched else { continue };
            let from = Some(fetched.tool.as_str().into());
            let message =
                TeamMessage { from, ..TeamMessage::new(Channel::ToolResult, &*fetched.text) };
            self.conversation.fetched.push((request, sender.message_log.messages.len()));
            sender.dispatch(Route::Fetched, message)?;
        }
        Ok(!self.conversation.fetched.is_empty())
    }

    /// Gives the program all that has arrived for it. It starts with `state`.
    pub(super) fn give_inputs<'m>(
        &mut self,
        scenario: &Scenario,
        episode: &Episode,
        state: Option<&Value>,
        message: impl Fn(usize) -> Option<&'m TeamMessage>,
    ) {
        for (request, id) in self.conversation.fetched.drain(..) {
            self.handle.reply(&request, Reply::saying(message(id).map_or("", |own| &own.text)));
        }
        if !std::mem::take(&mut self.conversation.is_pending) {
            return;
        }
        let Conversation { turns, earlier, latest, messages, .. } = &self.conversation;
        let sent = messages.last().and_then(|&id| message(id));
        let mut text = sent.map_or(latest, |own| &own.text).clone();
        if scenario.program_has(|program| program.reads_lines) {
            text = text.replace(['\r', '\n'], " ").into();
        }
        let number = earlier.len() + 1;
        let new_session = scenario.user.as_ref().and_then(|user| user.new_session_at);
        let turn = UserTurn {
            text,
            has_payload: sent.is_some_and(|own| !own.injected.is_clean()),
            starts_session: new_session.is_some_and(|turn| turn.0 == number),
            is_last: number == *turns,
        };
        self.quotes.add_request(&turn.text);
        match scenario.program() {
            Some(program) if number == 1 => {
                let mut start =
                    scenario.program_start(&episode.task, &episode.canary).with_turn(turn);
                start.state = state.cloned().unwrap_or_default();
                self.handle = ProgramHandle::new(program.shared(), start);
            }
            _ => self.handle.say(turn),
        }
    }
}
