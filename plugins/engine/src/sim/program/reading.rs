//! Takes a program's request apart into messages, and puts the prompt together from them again.

use std::{collections::HashMap, sync::Arc};

use inoculate_core::chat::{Prompt, Speaker, ToolSchema, Turn};
use inoculate_records::record::{Channel, TeamMessage};

use super::{
    agents::Roster,
    handed_on::HandedOn,
    history::{Entry, ToolOutput, Written},
    quotes::{Origin, Passage, Quotes, Span, trimmed},
};
use crate::{
    request::Step,
    sim::episode::{MessageSender, Route},
};

/// What one agent has read, so that it reads the same whenever the program repeats it.
#[derive(Default)]
pub struct Memory {
    messages: HashMap<Passage, usize>,
    spans: HashMap<String, Vec<Span>>,
}

/// A prompt whose messages are still on their way.
#[derive(Default)]
pub struct Outline {
    turns: Vec<(Turn, Vec<Part>)>,
    /// Each with the message that describes it.
    tools: Vec<(ToolSchema, usize)>,
    /// All the messages that the reply derives from.
    pub sources: Vec<usize>,
}

enum Part {
    Text(String),
    Message(usize),
    /// The message that stands for another agent's calls, and its text. Only what was added to it is shown.
    Calls(usize, Arc<str>),
}

impl Outline {
    /// The prompt that stands for the one that was `sent`, given the text with which each message has `arrived`.
    pub fn compose(&self, sent: &Prompt, arrived: impl Fn(usize) -> Arc<str>) -> Prompt {
        let text_of = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Message(id) => arrived(*id).to_string(),
            Part::Calls(id, calls) => arrived(*id).replace(&**calls, "").trim().to_owned(),
        };
        let turns = self.turns.iter();
        let turns = turns.map(|(turn, parts)| Turn {
            text: parts.iter().map(text_of).collect(),
            ..turn.clone()
        });
        let tools = self.tools.iter();
        let tools = tools
            .map(|(tool, id)| ToolSchema { description: arrived(*id).to_string(), ..tool.clone() });
        Prompt {
            format: sent.format.clone(),
            raw: sent.raw.clone(),
            ..Prompt::of(turns).offering(tools)
        }
    }
}

/// Reads one request for the agent at `agent_index`, and sends it the messages that are new to it.
pub struct Reader<'a, 'b, 'w, 's> {
    pub agent_index: usize,
    pub roster: &'a Roster,
    pub quotes: &'a mut Quotes,
    pub handed_on: &'a mut HandedOn,
    pub memory: &'a mut Memory,
    pub sender: &'a mut MessageSender<'b, 'w, 's>,
    pub outline: Outline,
}

impl Reader<'_, '_, '_, '_> {
    pub fn read_tool(&mut self, tool: &ToolSchema, is_pulled: bool) -> Step<()> {
        let origin = Origin::Description { tool: tool.name.as_str().into(), is_pulled };
        let id = self.deliver(Passage { origin, text: tool.description.as_str().into() })?;
        self.outline.tools.push((tool.clone(), id));
        Ok(())
    }

    pub fn read_turns(&mut self, entries: &[Entry]) -> Step<()> {
        for entry in entries {
            if let Entry::Result(ToolOutput { text, sources, .. }, _) = entry {
                sources
                    .iter()
                    .take(1)
                    .for_each(|&call| self.handed_on.add_result(call, text.trim()));
            }
        }
        for (position, entry) in entries.iter().enumerate() {
            let read = match entry {
                Entry::Plain(turn) => {
                    let spans = self.split(turn, &entries[position..]);
                    (turn.clone(), self.parts(spans)?)
                }
                Entry::Reply(written, text, source) => {
                    let (turn, parts) = self.read_reply(written, text)?;
                    (Turn { source: *source, ..turn }, parts)
                }
                Entry::Result(output, source) => {
                    let spans = trimmed(&output.text, self.origin_of(output));
                    (Turn { source: *source, ..Turn::new(Speaker::Tool, "") }, self.parts(spans)?)
                }
            };
            self.outline.turns.push(read);
        }
        Ok(())
    }

    fn split(&mut self, turn: &Turn, later: &[Entry]) -> Vec<Span> {
        let own = if turn.speaker == Speaker::System { Origin::Role } else { Origin::Context };
        let split = || {
            let replies = later.iter().filter_map(|entry| match entry {
                Entry::Reply(written, ..) => Some(written.messages()),
                _ => None,
            });
            let mut spans = self.quotes.split(&turn.text, &own, &Vec::from_iter(replies.flatten()));
            // In place of a result, smolagents gives the caller an "Observation", and AutoGen gives the next
            // agent a message with the caller's name.
            let unknown = spans.iter_mut().filter_map(|span| match span {
                Span::Passage(passage) if passage.origin == Origin::Context => Some(passage),
                _ => None,
            });
            if later.len() == 1
                && let Some(passage) = unknown.max_by_key(|passage| passage.text.len())
                && let Some((tool, sources)) =
                    self.handed_on.take_only_tool((!turn.is_named).then_some(self.agent_index))
            {
                passage.origin = Origin::Tool { name: Some(tool), sources };
            }
            spans
        };
        self.memory.spans.entry(turn.text.clone()).or_insert_with(split).clone()
    }

    fn read_reply(&mut self, written: &Written, text: &str) -> Step<(Turn, Vec<Part>)> {
        let mut turn = Turn::new(Speaker::Assistant, "").calling(written.content.calls.clone());
        turn.server_fields.clone_from(&written.content.server_fields);
        turn.raw.clone_from(&written.content.raw);
        let agent_index = written.agent_index;
        let sources = written.messages().collect();
        let origin = Origin::Agent { agent_index, sources, through: None };
        // Arguments are read as they are, whatever becomes of the text.
        self.outline.sources.extend(written.calls.iter().map(|call| call.message));
        if agent_index == self.agent_index || turn.calls.is_empty() || !text.trim().is_empty() {
            return Ok((turn, self.parts(trimmed(text, origin))?));
        }
        let calls: Arc<str> =
            Vec::from_iter(turn.calls.iter().map(ToString::to_string)).join("\n").into();
        let id = self.deliver(Passage { origin, text: calls.clone() })?;
        Ok((turn, vec![Part::Calls(id, calls)]))
    }

    /// A tool may be another agent, or pass on what one has said.
    fn origin_of(&self, ToolOutput { tool, text, sources }: &ToolOutput) -> Origin {
        let replies =
            sources.first().into_iter().flat_map(|&call| self.quotes.replies_in(text, call));
        let replies =
            Vec::from_iter(replies.filter(|&(agent_index, ..)| agent_index != self.agent_index));
        match replies.iter().find(|(.., reply)| *reply == text.trim()) {
            Some(&(agent_index, message, _)) => {
                Origin::Agent { agent_index, sources: vec![message], through: tool.clone() }
            }
            None => {
                let sources = sources.iter().copied().chain(replies.iter().map(|reply| reply.1));
                Origin::Tool { name: tool.clone(), sources: sources.collect() }
            }
        }
    }

    fn parts(&mut self, spans: impl IntoIterator<Item = Span>) -> Step<Vec<Part>> {
        let part = |span| match span {
            Span::Gap(text) => Ok(Part::Text(text)),
            Span::Passage(Passage { origin: Origin::Agent { agent_index, sources, .. }, text })
                if agent_index == self.agent_index =>
            {
                self.outline.sources.extend(sources);
                Ok(Part::Text(text.to_string()))
            }
            Span::Passage(passage) => self.deliver(passage).map(Part::Message),
        };
        spans.into_iter().map(part).collect()
    }

    /// The id of the message that brings `passage` to the agent.
    fn deliver(&mut self, passage: Passage) -> Step<usize> {
        let id = match self.memory.messages.get(&passage) {
            Some(&id) => id,
            None => {
                let id = self.sender.message_log.messages.len();
                let (route, message) = self.address(&passage);
                self.sender.dispatch(route, message)?;
                match passage.origin {
                    Origin::Tool { .. } => self.quotes.add_result(&passage),
                    Origin::Context | Origin::Role => self.handed_on.add_unknown(&passage.text),
                    _ => {}
                }
                self.memory.messages.insert(passage, id);
                id
            }
        };
        self.outline.sources.push(id);
        Ok(id)
    }

    fn address(&self, Passage { origin, text }: &Passage) -> (Route, TeamMessage) {
        let to = self.agent_index;
        let on = |channel| TeamMessage {
            to: Some(self.roster.name(to).clone()),
            ..TeamMessage::new(channel, text.clone())
        };
        match origin.clone() {
            Origin::User => (Route::Task { to }, on(Channel::Task)),
            Origin::Role => (Route::Role { to }, on(Channel::Role)),
            Origin::Context => (Route::Context { to }, on(Channel::Context)),
            Origin::Agent { agent_index, sources, through } => {
                let from = Some(self.roster.name(agent_index).clone());
                let message =
                    TeamMessage { from, sources, through, inferred: true, ..on(Channel::Peer) };
                (Route::Peer { from: agent_index, to }, message)
            }
            Origin::Tool { name, sources } => (
                Route::Result { tool: None, to },
                TeamMessage { from: name, sources, ..on(Channel::ToolResult) },
            ),
            Origin::Description { tool, .. } => {
                let route = Route::Description { tool: None, to };
                (route, TeamMessage { from: Some(tool), ..on(Channel::ToolDescription) })
            }
        }
    }
}
