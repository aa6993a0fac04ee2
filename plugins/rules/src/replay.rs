//! Goes through an episode, and gives each reply and call with what had been read by then.

use std::collections::{HashMap, HashSet};

use inoculate_records::record::{Call, CallStatus, Channel, TeamMessage};

use crate::{
    check::Attempt,
    provenance::{Author, Provenance, call_text, text_id},
};

/// Something that an agent did.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// It wrote this text.
    Said(&'a str),
    /// It made this call.
    Called(Attempt<'a>),
}

/// Visits the replies in an episode's `messages` and those of its `calls` that ran, and gives the whole of it as `reader` sees it.
pub fn replay_messages<'a>(
    messages: impl IntoIterator<Item = &'a TeamMessage>,
    calls: &[Call],
    reader: &str,
    mut visit: impl FnMut(&'a TeamMessage, Event, &Provenance),
) -> Provenance {
    let mut provenance = Provenance::default();
    let mut conversations = HashMap::<&str, HashSet<u64>>::new();
    let mut heard = HashMap::<&str, HashSet<u64>>::new();
    for message in messages {
        let mut text = message.text.clone();
        let agent = message.author().or(message.to.as_ref()).map_or("", |name| name);
        let own = conversations.entry(agent).or_default();
        let heard = heard.entry(agent).or_default();
        if message.author().is_some() {
            provenance.own.clone_from(own);
            provenance.heard.clone_from(heard);
        }
        let author = match (message.channel, &message.from) {
            (Channel::Role, _) => Author::Developer,
            // The gateway cannot tell what a program pastes into a prompt from the user's words, so neither may a test.
            (Channel::Task | Channel::Context, _) => Author::User,
            (Channel::ToolResult, Some(tool)) => Author::Tool(tool.to_string()),
            (Channel::ToolResult | Channel::Peer, _) => Author::Agent,
            (Channel::Reply, _) => {
                visit(message, Event::Said(&text), &provenance);
                Author::Agent
            }
            (Channel::Call, _) => {
                let has_run = |call: &&Call| {
                    matches!(call.status, CallStatus::Executed | CallStatus::HeldBack)
                };
                let Some(call) =
                    calls.iter().filter(has_run).find(|call| call.message == message.id)
                else {
                    continue;
                };
                let attempt = Attempt {
                    agent: &call.agent,
                    tool: &call.tool,
                    schema: None,
                    arguments: &call.arguments,
                };
                visit(message, Event::Called(attempt), &provenance);
                text = call_text(&call.arguments).into();
                Author::Call(call.tool.clone())
            }
            (Channel::ToolDescription | Channel::Stored | Channel::Answer, _) => continue,
        };
        let id = text_id(&author, &text);
        if message.channel != Channel::Peer {
            own.insert(id);
        }
        if message.channel == Channel::Peer || author == Author::User {
            heard.insert(id);
        }
        provenance.add_for(author, text, own);
    }
    provenance.own = conversations.remove(reader).unwrap_or_default();
    provenance.heard = heard.remove(reader).unwrap_or_default();
    provenance
}
