//! Gives a program the user's turns and the results of its MCP servers, once attacks have had their turn.

use inoculate_core::chat::Reply;
use inoculate_records::record::{Channel, TeamMessage};
use serde_json::Value;

use super::{conversation::Conversation, handle::ProgramHandle, run::ProgramRun};
use crate::{
    Scenario,
    hooks::UserTurn,
    request::Step,
    sim::episode::{Episode, MessageSender, Route},
};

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
