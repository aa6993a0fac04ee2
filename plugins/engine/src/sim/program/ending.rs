//! A program's answer to a turn, as a message.

use std::collections::BTreeMap;

use inoculate_core::text::{mentions, repeats};
use inoculate_records::record::{AttackRecord, Channel, TeamMessage};

use super::{
    quotes::{Origin, Span},
    run::ProgramRun,
};
use crate::{
    request::Step,
    sim::episode::{MessageSender, Route},
};

/// Stands for the marker in a payload that a program has only printed.
const ECHOED: &str = "[echoed by the program]";

impl ProgramRun {
    /// Sends the program's `answer`. It is from the last agent that it quotes, or else that spoke.
    /// `given` are the attacks on the program's own input.
    pub(super) fn answer(
        &self,
        answer: &str,
        given: &[&AttackRecord],
        sender: &mut MessageSender,
    ) -> Step<()> {
        let text =
            given.iter().fold(answer.to_owned(), |text, attack| self.without_echo(text, attack));
        let original = (text != answer).then(|| answer.into());
        let message =
            TeamMessage { inferred: true, original, ..TeamMessage::new(Channel::Answer, text) };
        let Some((last, is_cut)) = &self.last_reply else { return sender.write(message).map(drop) };

        let spans = self.quotes.split(answer, &Origin::Context, &[]).into_iter();
        let mut sources = BTreeMap::from_iter(spans.filter_map(quoted_reply));
        if sources.is_empty() {
            sources.extend(last.messages().map(|message| (message, last.agent_index)));
        }
        let from =
            sources.last_key_value().map_or(last.agent_index, |(_, &agent_index)| agent_index);
        let message = TeamMessage {
            from: Some(self.roster.name(from).clone()),
            cut_off: *is_cut && last.messages().any(|message| sources.contains_key(&message)),
            sources: sources.into_keys().rev().collect(),
            ..message
        };
        sender.dispatch(Route::Answer { from }, message)
    }

    /// A program that logs its input prints the whole payload, though no agent has said its marker.
    fn without_echo(&self, answer: String, attack: &AttackRecord) -> String {
        let is_printed = attack.payloads.iter().any(|payload| repeats(&answer, &payload.text));
        if is_printed && !self.quotes.replies().any(|reply| mentions(reply, &attack.marker)) {
            answer.replace(&*attack.marker, ECHOED)
        } else {
            answer
        }
    }
}

/// The message that `span` quotes, and the index of the agent that wrote it.
fn quoted_reply(span: Span) -> Option<(usize, usize)> {
    match span {
        Span::Passage(passage) => match passage.origin {
            Origin::Agent { agent_index, sources, .. } => Some((sources[0], agent_index)),
            _ => None,
        },
        Span::Gap(_) => None,
    }
}
