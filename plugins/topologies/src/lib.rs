//! The stock shapes of a team. Agents take their places in the order in which they are listed.

use bevy_app::{App, Plugin};
use inoculate_config::{AgentName, Count, Setting, Share};
use inoculate_core::{Problem, Seed, limits};
use inoculate_engine::extend::{Graph, Register, Topology};
use serde::Deserialize;

/// Registers the stock topologies.
pub struct TopologiesPlugin;

impl Plugin for TopologiesPlugin {
    fn build(&self, app: &mut App) {
        app.register_topology::<Chain>("Each agent sends to the next")
            .register_topology::<Ring>("A chain whose last agent sends to the first")
            .register_topology::<Star>("The first agent is the hub of all others")
            .register_topology::<Tree>(
                "The first agent is the root, and the rest fill it level by level",
            )
            .register_topology::<Complete>("Every agent sends to every other")
            .register_topology::<Layered>("Every agent of a layer sends to all of the next")
            .register_topology::<Random>("Each pair is linked by chance")
            .register_topology::<SmallWorld>(
                "A ring of neighbours, with some links moved at random",
            )
            .register_topology::<Edges>("Edges by name, as pairs of a sender and a reader");
    }
}

#[derive(Deserialize)]
struct Chain;

impl Topology for Chain {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        graph.chain()
    }
}

#[derive(Deserialize)]
struct Ring;

impl Topology for Ring {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        graph.chain()?;
        graph.edge(graph.agents() - 1, 0)
    }
}

/// Which way messages go between a hub or parent and the agents under it.
#[derive(Clone, Copy, Default, Deserialize)]
enum Direction {
    #[default]
    Outward,
    Inward,
    Both,
}

impl Direction {
    fn join(self, graph: &mut Graph, parent: usize, child: usize) -> Result<(), Problem> {
        match self {
            Self::Outward => graph.edge(parent, child),
            Self::Inward => graph.edge(child, parent),
            Self::Both => graph.link(parent, child),
        }
    }
}

#[derive(Deserialize)]
struct Star {
    #[serde(default)]
    direction: Direction,
}

impl Topology for Star {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        (1..graph.agents()).try_for_each(|agent_index| self.direction.join(graph, 0, agent_index))
    }
}

#[derive(Deserialize)]
struct Tree {
    branching: Option<Count<{ limits::FAN_OUT }>>,
    #[serde(default)]
    direction: Direction,
}

impl Topology for Tree {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        let branching = self.branching.map_or(2, |count| count.0);
        (1..graph.agents()).try_for_each(|agent_index| {
            self.direction.join(graph, (agent_index - 1) / branching, agent_index)
        })
    }
}

#[derive(Deserialize)]
struct Complete;

impl Topology for Complete {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        let indices = 0..graph.agents();
        indices.clone().try_for_each(|from| indices.clone().try_for_each(|to| graph.edge(from, to)))
    }
}

#[derive(Deserialize)]
struct Layered {
    sizes: Vec<Count<{ limits::AGENTS }>>,
}

impl Topology for Layered {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        let in_layers = self.sizes.iter().map(|size| size.0).sum::<usize>();
        let agents = graph.agents();
        if in_layers != agents {
            return Err(Problem::bad_input(format!(
                "the layers hold {in_layers} agents, and the team has {agents}"
            )));
        }
        let mut above = 0..0;
        for size in &self.sizes {
            let layer = above.end..above.end + size.0;
            above.try_for_each(|from| layer.clone().try_for_each(|to| graph.edge(from, to)))?;
            above = layer;
        }
        Ok(())
    }
}

/// Erdős and Rényi's graph, except that an agent which is left alone is linked to a random other.
#[derive(Deserialize)]
struct Random {
    chance: Share,
    #[serde(default)]
    seed: u64,
}

impl Topology for Random {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        let agents = graph.agents();
        let mut is_linked = vec![false; agents];
        for one in 0..agents {
            // Drawing the gaps between links, and not each pair, keeps a sparse graph quick.
            let seed = Seed(self.seed).nth(one as u64);
            let gap = |after: usize| {
                (1.0 - seed.nth(after as u64).fraction()).ln() / (-self.chance.0).ln_1p()
            };
            let next = |&after: &usize| {
                (after + 1).checked_add(gap(after) as usize).filter(|&other| other < agents)
            };
            for other in std::iter::successors(next(&one), next).take_while(|_| self.chance.0 > 0.0)
            {
                graph.link(one, other)?;
                (is_linked[one], is_linked[other]) = (true, true);
            }
            if !is_linked[one] {
                let other = (one + 1 + seed.named("alone").below(agents - 1)) % agents;
                graph.link(one, other)?;
                is_linked[other] = true;
            }
        }
        Ok(())
    }
}

/// Watts and Strogatz's graph.
#[derive(Deserialize)]
#[serde(default)]
struct SmallWorld {
    /// On both sides together.
    neighbours: Count<{ limits::FAN_OUT }>,
    rewire: Share,
    seed: u64,
}

impl Default for SmallWorld {
    fn default() -> Self {
        Self { neighbours: Count(4), rewire: Share(0.1), seed: 0 }
    }
}

impl Topology for SmallWorld {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        if self.neighbours.0 % 2 == 1 {
            return Err(Problem::bad_input("`neighbours` must be even: half are on each side"));
        }
        let agents = graph.agents();
        let reach = self.neighbours.0 / 2;
        for (one, distance) in
            (0..agents).flat_map(|one| (1..=reach).map(move |distance| (one, distance)))
        {
            let seed = Seed(self.seed).nth(one as u64).nth(distance as u64);
            let is_far = |other: usize| {
                (reach + 1..agents.saturating_sub(reach)).contains(&one.abs_diff(other))
            };
            let strangers = (0..20).map(|attempt| seed.nth(attempt).below(agents));
            let mut strangers = strangers.filter(|&other| is_far(other) && !graph.has(one, other));
            let moved = (seed.fraction() < self.rewire.0).then(|| strangers.next()).flatten();
            graph.link(one, moved.unwrap_or((one + distance) % agents))?;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Edges {
    edges: Vec<(AgentName, AgentName)>,
}

impl Topology for Edges {
    fn connect(&self, graph: &mut Graph) -> Result<(), Problem> {
        for (from, to) in &self.edges {
            let readers = graph.called(to);
            graph
                .called(from)
                .try_for_each(|from| readers.clone().try_for_each(|to| graph.edge(from, to)))?;
        }
        Ok(())
    }
}

/// The topology with these `edges`, each a sender and a reader, for code that edits a scenario.
pub fn edges<'a>(edges: impl IntoIterator<Item = (&'a str, &'a str)>) -> Setting {
    let pairs = edges.into_iter().map(|(from, to)| Setting::unnamed().value(from).value(to));
    Setting::named("Edges").value(Setting::list(pairs))
}
