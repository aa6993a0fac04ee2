//! The team that clean runs of a program show.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use inoculate_core::{chat::ToolSchema, effect::Effect, text::sentences};
use inoculate_engine::sim::{Finished, Party};
use inoculate_records::record::Channel;

/// The most characters of a prompt that are quoted to tell an agent by.
const QUOTED_CHARS: usize = 60;

/// The agents, tools and edges that were seen.
#[derive(Default)]
#[non_exhaustive]
pub struct FoundTeam {
    /// By name, in the order in which they first spoke.
    pub agents: IndexMap<Arc<str>, FoundAgent>,
    /// Who wrote to whom, as inferred from the text that passed between them.
    pub edges: IndexSet<(Arc<str>, Arc<str>)>,
    /// All that any agent was offered, by name.
    pub tools: IndexMap<String, ToolSchema>,
    /// The names of those that were called.
    pub called: IndexSet<String>,
}

/// One agent that was seen.
#[derive(Default)]
#[non_exhaustive]
pub struct FoundAgent {
    /// The names of its tools.
    pub tools: IndexSet<String>,
    /// Its system prompt or, with none, its first turn.
    instructions: String,
    /// The parts of its prompts that the program wrote.
    own_words: Vec<Arc<str>>,
}

impl FoundTeam {
    pub(super) fn add(&mut self, Finished { record, exchanges, .. }: &Finished) {
        for exchange in exchanges {
            let Party::Agent(agent_index) = exchange.party else { continue };
            let agent = self.agents.entry(record.agents[agent_index].name.clone()).or_default();
            agent.instructions = exchange.prompt.instructions().to_owned();
            for tool in &exchange.prompt.tools {
                agent.tools.insert(tool.name.clone());
                self.tools.insert(tool.name.clone(), tool.clone());
            }
        }
        for message in &record.messages {
            let Some(to) = &message.to else { continue };
            match (message.channel, &message.from, self.agents.get_mut(to)) {
                (Channel::Peer, Some(from), _) => {
                    self.edges.insert((from.clone(), to.clone()));
                }
                (Channel::Role | Channel::Context, _, Some(agent)) => {
                    agent.own_words.push(message.text.clone());
                }
                _ => {}
            }
        }
        self.called.extend(record.calls.iter().map(|call| call.tool.clone()));
    }

    /// Those that change things, or may.
    pub(super) fn acting_tools(&self) -> impl Iterator<Item = &ToolSchema> {
        self.tools.values().filter(|tool| Effect::guessed(tool) == Effect::Changes)
    }

    /// Words of the instructions of `agent` that no other has, and that are unlikely to change.
    pub(super) fn telling_words<'a>(&self, agent: &'a FoundAgent) -> Option<&'a str> {
        let own = agent.own_words.iter().flat_map(|text| sentences(text)).map(opening);
        let own = own.filter(|words| {
            words.contains(char::is_alphabetic) && agent.instructions.contains(words)
        });
        let sharers = |words: &str| {
            self.agents.values().filter(|any| any.instructions.contains(words)).count()
        };
        // A line of few words is often a header that every agent of the framework has.
        own.min_by_key(|words| (sharers(words), words.split_whitespace().count() < 3))
    }
}

/// A number in a prompt is often a date or an id.
fn opening(sentence: &str) -> &str {
    let line =
        sentence.trim().split(|c: char| c == '\n' || c.is_numeric()).next().unwrap_or_default();
    match line.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => {
            line[..end].rsplit_once(' ').map_or(&line[..end], |(whole_words, _)| whole_words)
        }
        None => line.trim_end(),
    }
}
