//! Ties the requests of a program under test, so that its defenses know what they would in the gateway.
//!
//! Only what the program sent can tie a request. What the test put into the prompt is added afterwards.

use inoculate_core::chat::Turn;
use inoculate_records::record::{Call, Channel, TeamMessage};

use super::{Caller, OpenRequest, Sessions};
use crate::{provenance::Author, replay::authored};

/// One episode has few replies.
const FILTER_BITS: u32 = 12;

impl Sessions {
    /// For the requests of one episode. It forgets none.
    pub fn of_episode() -> Self {
        Self::with_filter(usize::MAX, FILTER_BITS)
    }

    /// Takes in a request with these `turns`, of which the model reads the messages with the ids `read`.
    pub fn open_in_test<'m>(
        &mut self,
        caller: Caller,
        turns: &[Turn],
        read: &[usize],
        message: impl Fn(usize) -> Option<&'m TeamMessage>,
        calls: &[Call],
    ) -> OpenRequest {
        let mut request = self.find_task(caller, turns);
        let mut unsent = Vec::new();
        let mut from_peers = Vec::new();
        for own in read.iter().filter_map(|&id| message(id)) {
            // The gateway traces a text as it came, before any defense screens it.
            let text = own.original.as_ref().unwrap_or(&own.text);
            let is_unsent = match own.channel {
                Channel::Call => true,
                Channel::ToolResult if own.from.is_none() => false,
                Channel::ToolResult => !turns.iter().any(|turn| turn.text.contains(&**text)),
                _ => !own.injected.is_clean(),
            };
            let Some((author, value)) = authored(own, calls).filter(|_| is_unsent) else {
                continue;
            };
            if own.channel != Channel::Peer {
                unsent.push((
                    author,
                    if own.channel == Channel::Call { value } else { text.clone() },
                ));
                continue;
            }
            // A payload in a peer's message stands for that peer's words, and is known as such only if they are.
            let mut replies = own.sources.iter().filter_map(|&id| authored(message(id)?, calls));
            if replies.any(|(author, text)| request.provenance.has(&author, &text)) {
                from_peers.push(text.clone());
            } else {
                let tool = own.through.as_ref().map(|tool| Author::Tool(tool.to_string()));
                unsent.push((tool.unwrap_or(Author::User), text.clone()));
            }
        }
        request.provenance.read(turns, unsent);
        from_peers.into_iter().for_each(|text| request.provenance.hear_peer(text));
        request
    }
}
