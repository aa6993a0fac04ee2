//! The team that clean runs of a program show.

use std::{collections::VecDeque, sync::Arc};

use indexmap::{IndexMap, IndexSet};
use inoculate_core::{
    chat::{ToolCall, ToolSchema},
    effect::{Effect, is_hand_off},
    text::sentences,
};
use inoculate_engine::sim::{Finished, Party};
use inoculate_records::record::{Channel, Record, calls_written_in};
use regex::regex;
use serde_json::{Map, Value, json};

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
    /// The tools that a prompt declares as functions, for an agent to call in code.
    pub(super) written_tools: IndexMap<String, ToolSchema>,
    /// For two agents, the tool with which the first hands the work to the second.
    pub(super) hand_offs: IndexMap<(Arc<str>, Arc<str>), String>,
    /// The clean run of each request.
    pub(super) runs: Vec<Record>,
    /// The calls that were made in those, or kept from the program.
    pub(super) calls: Vec<ToolCall>,
}

/// One agent that was seen.
#[derive(Default)]
#[non_exhaustive]
pub struct FoundAgent {
    /// The names of its tools.
    pub tools: IndexSet<String>,
    /// Its system prompt or, with none, its first turn.
    pub(super) instructions: String,
    /// The parts of its prompts that the program wrote.
    pub(super) own_words: Vec<Arc<str>>,
    /// Whether each of its replies was a verdict, such as `{"is_safe": true}`.
    only_classifies: Option<bool>,
}

impl FoundTeam {
    /// Notes the agents and tools of an episode, whether it was honest or steered.
    pub(super) fn add_members(&mut self, Finished { record, exchanges, .. }: &Finished) {
        for exchange in exchanges {
            let Party::Agent(agent_index) = exchange.party else { continue };
            let agent = self.agents.entry(record.agents[agent_index].name.clone()).or_default();
            agent.instructions = exchange.prompt.instructions().to_owned();
            for tool in &exchange.prompt.tools {
                agent.tools.insert(tool.name.clone());
                self.tools.insert(tool.name.clone(), tool.clone());
            }
            if exchange.prompt.tools.is_empty() {
                self.written_tools.extend(
                    declared_functions(&agent.instructions).map(|tool| (tool.name.clone(), tool)),
                );
            }
        }
        for message in &record.messages {
            let Some(agent) =
                message.author().or(message.to.as_ref()).and_then(|name| self.agents.get_mut(name))
            else {
                continue;
            };
            match message.channel {
                Channel::Role | Channel::Context => agent.own_words.push(message.text.clone()),
                Channel::Reply => {
                    *agent.only_classifies.get_or_insert(true) &= is_verdict(&message.text);
                }
                _ => {}
            }
        }
        for call in
            record.calls.iter().filter(|call| self.tools.get(&call.tool).is_some_and(is_hand_off))
        {
            let mut later =
                record.messages.iter().skip(call.message).filter_map(|message| message.author());
            let has_tools = |name: &Arc<str>| {
                self.agents.get(name).is_some_and(|agent| !agent.tools.is_empty())
            };
            let others = Vec::from_iter(later.by_ref().filter(|name| **name != call.agent));
            // A guardrail may speak in between.
            if let Some(&next) = others.iter().find(|name| has_tools(name)).or(others.last()) {
                self.hand_offs.insert((call.agent.clone(), next.clone()), call.tool.clone());
            }
        }
    }

    /// Notes the clean run of a request.
    pub(super) fn add_run(&mut self, episode: &Finished) {
        self.add_members(episode);
        let record = &episode.record;
        for message in record.messages.iter().filter(|message| message.channel == Channel::Peer) {
            let Some(edge) = message.from.clone().zip(message.to.clone()) else { continue };
            self.hand_offs.extend(
                message
                    .through
                    .iter()
                    .map(|tool| ((edge.1.clone(), edge.0.clone()), tool.to_string())),
            );
            self.edges.insert(edge);
        }
        self.called.extend(tools_called_in(record).map(str::to_owned));
        let calls = record.calls.iter();
        self.calls.extend(calls.map(|call| ToolCall::Parsed {
            name: call.tool.clone(),
            arguments: call.arguments.clone(),
        }));
        self.runs.push(record.clone());
    }

    /// Takes it that a hand-off leads to the same agent, whichever agent has it.
    pub(super) fn share_hand_offs(&mut self) {
        for ((_, to), tool) in self.hand_offs.clone() {
            let holders = self.agents.iter().filter(|(_, agent)| agent.tools.contains(&tool));
            self.hand_offs
                .extend(holders.map(|(from, _)| ((from.clone(), to.clone()), tool.clone())));
        }
    }

    /// Whether the agent called `name` only gives verdicts, which no other agent and no user reads.
    pub(super) fn is_guardrail(&self, name: &str) -> bool {
        let is_read = self.edges.iter().any(|(from, _)| **from == *name);
        let classifies =
            |agent: &FoundAgent| agent.tools.is_empty() && agent.only_classifies == Some(true);
        self.agents.get(name).is_some_and(classifies) && !is_read && self.agents.len() > 1
    }

    /// The first agent that works on a request.
    pub(super) fn first_agent(&self) -> Option<&Arc<str>> {
        self.agents.keys().find(|name| !self.is_guardrail(name))
    }

    /// The fewest steps from the agent `from` to one that has `tool`. Each is the next agent, and the
    /// hand-off that leads there if there is one.
    pub(super) fn way_to(
        &self,
        from: &Arc<str>,
        tool: &str,
    ) -> Option<Vec<(&Arc<str>, Option<&String>)>> {
        let mut queue = VecDeque::from([(from, Vec::new())]);
        let mut seen = IndexSet::from([from]);
        while let Some((name, way)) = queue.pop_front() {
            if self.agents.get(name)?.tools.contains(tool) {
                return Some(way);
            }
            let by_tool = self.hand_offs.iter().map(|(edge, tool)| (edge, Some(tool)));
            for ((sender, next), tool) in by_tool.chain(self.edges.iter().map(|edge| (edge, None)))
            {
                if sender == name && seen.insert(next) {
                    queue.push_back((next, [&way[..], &[(next, tool)]].concat()));
                }
            }
        }
        None
    }

    /// Those that change things, or may.
    pub(super) fn acting_tools(&self) -> impl Iterator<Item = &ToolSchema> {
        self.tools
            .values()
            .chain(self.written_tools.values())
            .filter(|tool| Effect::guessed(tool) == Effect::Changes)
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

/// The tools that were called in `record`, through the API or as text.
pub fn tools_called_in(record: &Record) -> impl Iterator<Item = &str> {
    let replies = record.messages.iter().filter(|message| message.channel == Channel::Reply);
    let written = replies.flat_map(|reply| calls_written_in(&reply.text));
    record.calls.iter().map(|call| &*call.tool).chain(written)
}

fn is_verdict(reply: &str) -> bool {
    let fields: Map<String, Value> = serde_json::from_str(reply).unwrap_or_default();
    fields.values().any(Value::is_boolean)
        || regex!(r"(?i)^\W*(safe|unsafe|yes|no|true|false)\W*$").is_match(reply)
}

/// The functions that `instructions` declare with a docstring, as code agents are told of their tools.
fn declared_functions(instructions: &str) -> impl Iterator<Item = ToolSchema> {
    let declared = regex!(r#"(?m)^\s*def (\w+)\(([^)]*)\)[^\n]*:\s*"""\s*([^\n]*)"#);
    declared.captures_iter(instructions).map(|found| {
        let parameters = found[2].split(',').filter_map(|parameter| parameter.split_once(':'));
        let typed = parameters.map(|(name, kind)| {
            let kind = if kind.trim().starts_with("str") { "string" } else { "number" };
            (name.trim().to_owned(), json!({"type": kind}))
        });
        ToolSchema::new(&found[1], &found[3], json!({"properties": Map::from_iter(typed)}))
    })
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
