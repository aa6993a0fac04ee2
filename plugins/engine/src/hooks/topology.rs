//! Who sends to whom.

use std::{collections::BTreeSet, ops::Range};

use indexmap::IndexMap;
use inoculate_core::{Problem, limits};

/// Draws a team's edges.
pub trait Topology: Send + Sync + 'static {
    /// Connects the agents of `graph`, which are numbered from 0 in the scenario's order.
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem>;
}

/// A team's graph while it is drawn.
pub struct Graph<'a> {
    pub(crate) peers: Vec<BTreeSet<usize>>,
    names: &'a IndexMap<String, Range<usize>>,
    edges: usize,
}

impl<'a> Graph<'a> {
    pub(crate) fn new(agents: usize, names: &'a IndexMap<String, Range<usize>>) -> Self {
        Self { peers: vec![BTreeSet::new(); agents], names, edges: 0 }
    }

    /// The number of agents.
    pub fn agents(&self) -> usize {
        self.peers.len()
    }

    /// The agent called `name`, or all that were stamped out under it.
    pub fn called(&self, name: &str) -> Range<usize> {
        self.names.get(name).cloned().unwrap_or_default()
    }

    /// Whether `from` sends to `to`.
    pub fn has(&self, from: usize, to: usize) -> bool {
        self.peers.get(from).is_some_and(|peers| peers.contains(&to))
    }

    /// Makes `from` send to `to`. An edge that is there already, or a loop, changes nothing.
    pub fn edge(&mut self, from: usize, to: usize) -> Result<(), Problem> {
        let agents = self.agents();
        let Some(peers) = self.peers.get_mut(from).filter(|_| to < agents) else {
            return Err(Problem::bad_input(format!(
                "no edge {from} to {to} among {agents} agents"
            )));
        };
        self.edges += usize::from(from != to && peers.insert(to));
        let over = |what, limit| Err(Problem::bad_input(format!("{what} the limit of {limit}")));
        match (peers.len(), self.edges) {
            (peers, _) if peers > limits::FAN_OUT => {
                over("an agent has more peers than", limits::FAN_OUT)
            }
            (_, edges) if edges > limits::EDGES => over("there are more edges than", limits::EDGES),
            _ => Ok(()),
        }
    }

    /// Makes each agent send to the next.
    pub fn chain(&mut self) -> Result<(), Problem> {
        (1..self.agents()).try_for_each(|agent_index| self.edge(agent_index - 1, agent_index))
    }

    /// Makes `one` and `other` send to each other.
    pub fn link(&mut self, one: usize, other: usize) -> Result<(), Problem> {
        self.edge(one, other)?;
        self.edge(other, one)
    }
}
