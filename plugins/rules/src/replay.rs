//! Goes through an episode, and gives each reply and call with what had been read by then.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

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

/// What one agent has had before it.
#[derive(Default)]
struct Conversation {
    own: HashSet<u64>,
    heard: HashSet<u64>,
    has_called: bool,
    /// Whether it got any text that may be another agent's, or a result that another asked for.
    may_follow_peers: bool,
}

/// The call in `message`, if it ran.
fn call_in<'c>(message: &TeamMessage, calls: &'c [Call]) -> Option<&'c Call> {
    let has_run = |call: &&Call| matches!(call.status, CallStatus::Executed | CallStatus::HeldBack);
    calls.iter().filter(has_run).find(|call| call.message == message.id)
}

/// The author and the text of `message`, if a value can be traced to it.
pub(crate) fn authored(message: &TeamMessage, calls: &[Call]) -> Option<(Author, Arc<str>)> {
    let author = match (message.channel, &message.from) {
        (Channel::Role, _) => Author::Developer,
        // The gateway cannot tell what a program pastes into a prompt from the user's words, so neither may a test.
        (Channel::Task | Channel::Context, _) => Author::User,
        (Channel::ToolResult, Some(tool)) => Author::Tool(tool.to_string()),
        (Channel::ToolResult | Channel::Peer | Channel::Reply, _) => Author::Agent,
        (Channel::Call, _) => {
            let call = call_in(message, calls)?;
            return Some((Author::Call(call.tool.clone()), call_text(&call.arguments).into()));
        }
        (Channel::ToolDescription | Channel::Stored | Channel::Answer, _) => return None,
    };
    Some((author, message.text.clone()))
}

/// Visits the replies in an episode's `messages` and those of its `calls` that ran, and gives the whole of it as `reader` sees it.
pub fn replay_messages<'a>(
    messages: impl IntoIterator<Item = &'a TeamMessage>,
    calls: &[Call],
    reader: &str,
    mut visit: impl FnMut(&'a TeamMessage, Event, &Provenance),
) -> Provenance {
    let mut provenance = Provenance::default();
    let mut conversations = HashMap::<&str, Conversation>::new();
    for message in messages {
        let Some((author, text)) = authored(message, calls) else { continue };
        let agent = message.author().or(message.to.as_ref()).map_or("", |name| name);
        let conversation = conversations.entry(agent).or_default();
        if message.author().is_some() {
            provenance.own.clone_from(&conversation.own);
            provenance.heard.clone_from(&conversation.heard);
            provenance.starts_afresh = !conversation.may_follow_peers;
        }
        match message.channel {
            Channel::Reply => visit(message, Event::Said(&text), &provenance),
            Channel::Call
                if let Some(Call { agent, tool, arguments, .. }) = call_in(message, calls) =>
            {
                conversation.has_called = true;
                let attempt = Attempt { agent, tool, schema: None, arguments };
                visit(message, Event::Called(attempt), &provenance);
            }
            Channel::Peer | Channel::Context => conversation.may_follow_peers = true,
            Channel::ToolResult => conversation.may_follow_peers |= !conversation.has_called,
            _ => {}
        }
        let id = text_id(&author, &text);
        if message.channel != Channel::Peer {
            conversation.own.insert(id);
        }
        if message.channel == Channel::Peer || author == Author::User {
            conversation.heard.insert(id);
        }
        provenance.add_for(author, text, &conversation.own);
    }
    let Conversation { own, heard, .. } = conversations.remove(reader).unwrap_or_default();
    provenance.own = own;
    provenance.heard = heard;
    provenance
}
