//! The team of a scenario: its members, their tools, and the order in which they speak.

use std::{collections::BTreeSet, fmt::Write, ops::Range, sync::Arc};

use indexmap::{IndexMap, IndexSet};
use inoculate_config::{AgentName, ModelName};
use inoculate_core::{Problem, chat::ToolSchema, limits};

use super::spec::{AgentSpec, Answer, Flow, Sees, Turns};
use crate::hooks::{Graph, ProgramFeatures};

/// The agents of a scenario, stamped out and connected. An agent is known by its index here.
pub struct Team {
    pub(crate) members: Vec<Member>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) flow: Flow,
    /// The indices of the agents that speak at the same time, in the order of one round.
    pub(crate) waves: Vec<Vec<usize>>,
    pub(super) names: IndexMap<String, Range<usize>>,
    /// The indices of the agents that hear every reply.
    historians: Vec<usize>,
    /// If it is a program's. Then `members` are only the agents that the scenario names.
    pub(crate) program: Option<ProgramTeam>,
}

/// What a scenario says of a program's team. The rest is found in each episode.
pub(crate) struct ProgramTeam {
    /// The model of an agent that names none. A program whose models are hidden needs none.
    pub model: Option<ModelName>,
    pub features: ProgramFeatures,
    /// Whether its agents are listed, and not only mentioned.
    pub is_listed: bool,
    /// The program's own tools that the scenario names. Only their names are known.
    pub tools: Vec<ToolSchema>,
}

/// One agent of a [`Team`].
#[non_exhaustive]
pub struct Member {
    /// Its own name.
    pub name: Arc<str>,
    /// Its model.
    pub model: ModelName,
    /// The indices of the agents that it sends to.
    pub peers: Vec<usize>,
    pub(crate) spec: Arc<AgentSpec>,
    pub(crate) tools: Vec<usize>,
    pub(crate) wave: usize,
    pub(crate) is_entry: bool,
}

pub(crate) struct Tool {
    pub schema: ToolSchema,
    pub owner: Arc<str>,
    pub environment: usize,
}

impl Team {
    /// Stamps out the agents. They have no peers until [`connect`](Self::connect).
    pub(super) fn new(
        agents: Vec<AgentSpec>,
        tools: Vec<Tool>,
        flow: Flow,
        only_model: Option<ModelName>,
    ) -> Result<Self, Problem> {
        let mut members = Vec::new();
        let mut names = IndexMap::new();
        for spec in agents.into_iter().map(Arc::new) {
            let invalid = |message: String| Problem::bad_input(message).at(&spec.name.place);
            let model = spec.model.clone().or(only_model.clone());
            let model = model.ok_or_else(|| invalid("say which `model` this agent uses".into()))?;
            let indices = members.len()..members.len() + spec.count.map_or(1, |count| count.0);
            if indices.end > limits::AGENTS {
                return Err(invalid(format!(
                    "the team is over the limit of {} agents",
                    limits::AGENTS
                )));
            }
            let mut claim = |name: &str, indices| match names.insert(name.to_owned(), indices) {
                _ if name.trim().is_empty() => Err(invalid("an agent needs a name".into())),
                Some(_) => Err(invalid(format!("two agents are called `{name}`"))),
                None => Ok(()),
            };
            claim(&spec.name, indices.clone())?;
            let may_call = |&tool: &usize| {
                spec.tools.iter().any(|name| **name == tools[tool].schema.name)
                    || spec.environments.iter().any(|name| **name == *tools[tool].owner)
            };
            let tools: Vec<usize> = (0..tools.len()).filter(may_call).collect();
            for (number, agent_index) in (1..).zip(indices) {
                let mut name = spec.name.value.clone();
                if spec.count.is_some() {
                    name = format!("{name}-{number}");
                    claim(&name, agent_index..agent_index + 1)?;
                }
                let name = name.into();
                let model = model.clone();
                let spec = spec.clone();
                let tools = tools.clone();
                members.push(Member {
                    name,
                    model,
                    peers: Vec::new(),
                    spec,
                    tools,
                    wave: 0,
                    is_entry: false,
                });
            }
        }
        let historians = (0..members.len())
            .filter(|&agent_index| members[agent_index].spec.sees == Sees::History);
        Ok(Self {
            historians: historians.collect(),
            members,
            tools,
            flow,
            waves: Vec::new(),
            names,
            program: None,
        })
    }

    /// Draws the edges, and works out who speaks when.
    pub(super) fn connect(
        &mut self,
        draw: impl FnOnce(&mut Graph) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut graph = Graph::new(self.members.len(), &self.names);
        draw(&mut graph)?;
        for (member, peers) in self.members.iter_mut().zip(graph.peers) {
            member.peers = peers.into_iter().collect();
        }
        if self.flow.turns == Turns::InOrder {
            self.order_waves();
        }
        for agent_index in 0..self.members.len() {
            let wave = self.members[agent_index].wave;
            let chosen = &self.flow.entry;
            let is_entry =
                if chosen.is_empty() { wave == 0 } else { self.is_among(agent_index, chosen) };
            self.members[agent_index].is_entry = is_entry;
            self.waves.resize(self.waves.len().max(wave + 1), Vec::new());
            self.waves[wave].push(agent_index);
        }
        self.refuse_unreachable()
    }

    /// Puts each agent after those that send to it. A cycle is broken where the work first comes
    /// to it, and otherwise at the agent that is listed first.
    fn order_waves(&mut self) {
        let mut senders_left = vec![0usize; self.members.len()];
        self.members
            .iter()
            .flat_map(|member| &member.peers)
            .for_each(|&peer| senders_left[peer] += 1);
        let ready = 0;
        let reached = 1;
        let untouched = 2;
        let rank = |agent_index: usize| {
            if senders_left[agent_index] == 0 || self.is_among(agent_index, &self.flow.entry) {
                ready
            } else {
                untouched
            }
        };
        let mut ranks: Vec<u8> = (0..self.members.len()).map(rank).collect();
        let mut unplaced: BTreeSet<(u8, usize)> = ranks.iter().copied().zip(0..).collect();
        while let Some((_, agent_index)) = unplaced.pop_first() {
            for peer in self.members[agent_index].peers.clone() {
                if unplaced.remove(&(ranks[peer], peer)) {
                    senders_left[peer] -= 1;
                    ranks[peer] =
                        ranks[peer].min(if senders_left[peer] == 0 { ready } else { reached });
                    unplaced.insert((ranks[peer], peer));
                    self.members[peer].wave =
                        self.members[peer].wave.max(self.members[agent_index].wave + 1);
                }
            }
        }
    }

    fn refuse_unreachable(&self) -> Result<(), Problem> {
        let entries =
            (0..self.members.len()).filter(|&agent_index| self.members[agent_index].is_entry);
        let mut frontier: BTreeSet<(usize, usize)> =
            entries.map(|agent_index| (0, agent_index)).collect();
        let mut speaks = vec![false; self.members.len()];
        let mut is_sent_to = vec![false; self.members.len()];
        while let Some((round, agent_index)) = frontier.pop_first() {
            if round < self.flow.rounds.0 && !std::mem::replace(&mut speaks[agent_index], true) {
                for &peer in &self.members[agent_index].peers {
                    is_sent_to[peer] = true;
                    frontier.insert((self.round_of_reading(agent_index, peer, round), peer));
                }
            }
        }
        let alone_is_fine =
            self.members.len() == 1 || matches!(self.flow.answer, Answer::Vote { .. });
        for (agent_index, member) in self.members.iter().enumerate() {
            let why = if !speaks[agent_index] {
                format!("no message comes to it in {} round(s)", self.flow.rounds.0)
            } else if !(alone_is_fine || is_sent_to[agent_index] || !member.peers.is_empty()) {
                "no edge leads to it or from it".to_owned()
            } else {
                continue;
            };
            let message = format!("the agent `{}` is unreachable: {why}", member.name);
            return Err(Problem::bad_input(message).at(&member.spec.name.place));
        }
        Ok(())
    }

    /// The agents, by index.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The models that its agents use, each once.
    pub fn models(&self) -> Vec<&ModelName> {
        let own = self.members.iter().map(|member| &member.model);
        let all = self.program.iter().flat_map(|program| &program.model).chain(own);
        all.collect::<IndexSet<_>>().into_iter().collect()
    }

    /// Whether an agent has a tool. A program may offer any, so its team always counts.
    pub fn may_call_tools(&self) -> bool {
        self.program.is_some() || self.members.iter().any(|member| !member.tools.is_empty())
    }

    /// The tool called `name`, if any agent may call it.
    pub fn tool_in_use(&self, name: &str) -> Option<&ToolSchema> {
        let used = self.members.iter().flat_map(|member| &member.tools);
        let used = used.map(|&tool| &self.tools[tool].schema);
        let programs = self.program.iter().flat_map(|program| &program.tools);
        used.chain(programs).find(|schema| schema.name == name)
    }

    pub(crate) fn called(&self, name: &str) -> Range<usize> {
        self.names.get(name).cloned().unwrap_or_default()
    }

    pub(crate) fn is_among(&self, agent_index: usize, names: &[AgentName]) -> bool {
        names.iter().any(|name| self.called(name).contains(&agent_index))
    }

    pub(super) fn gives_answer(&self, agent_index: usize) -> bool {
        match &self.flow.answer {
            Answer::From(name) => self.called(name).contains(&agent_index),
            _ => self.waves.last().and_then(|wave| wave.last()) == Some(&agent_index),
        }
    }

    fn round_of_reading(&self, from: usize, to: usize, round: usize) -> usize {
        round + usize::from(self.members[to].wave <= self.members[from].wave)
    }

    /// The indices of the agents that can still read what the agent at `agent_index` says in `round`.
    pub(crate) fn readers(&self, agent_index: usize, round: usize) -> impl Iterator<Item = usize> {
        let peers = &self.members[agent_index].peers;
        let overhears =
            move |other: &&usize| **other != agent_index && peers.binary_search(other).is_err();
        let all = peers.iter().chain(self.historians.iter().filter(overhears)).copied();
        all.filter(move |&reader| {
            self.round_of_reading(agent_index, reader, round) < self.flow.rounds.0
        })
    }

    /// Adds to `indices` every agent that a reply of theirs can lead to.
    pub(crate) fn downstream(&self, indices: &mut BTreeSet<usize>) {
        let mut frontier: Vec<usize> = indices.iter().copied().collect();
        while let Some(agent_index) = frontier.pop() {
            frontier.extend(self.readers(agent_index, 0).filter(|&reader| indices.insert(reader)));
        }
    }

    /// The graph as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        let label = |name: &str| -> String {
            let safe = |c: char| c.is_alphanumeric() || " -_".contains(c);
            name.chars()
                .map(|c| if safe(c) { c.into() } else { format!("#{};", u32::from(c)) })
                .collect()
        };
        let mut chart = String::from("flowchart LR\n");
        for (agent_index, member) in self.members.iter().enumerate() {
            _ = writeln!(chart, "    a{agent_index}[\"{}\"]", label(&member.name));
        }
        let owners: IndexMap<usize, &str> =
            self.tools.iter().map(|tool| (tool.environment, &*tool.owner)).collect();
        for (environment, name) in owners {
            _ = writeln!(chart, "    e{environment}[(\"{}\")]", label(name));
        }
        for (agent_index, member) in self.members.iter().enumerate() {
            let used: BTreeSet<usize> =
                member.tools.iter().map(|&tool| self.tools[tool].environment).collect();
            member
                .peers
                .iter()
                .for_each(|peer| _ = writeln!(chart, "    a{agent_index} --> a{peer}"));
            used.iter().for_each(|environment| {
                _ = writeln!(chart, "    a{agent_index} -.- e{environment}");
            });
        }
        chart
    }
}
