//! A team with some changes made.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_config::Node;
use inoculate_core::{Problem, Source, Split};
use inoculate_engine::{Scenario, scenario::Draft};

use super::{
    change::Change,
    roles::{edit_role, role},
    trial::Trial,
};
use crate::setup::load;

/// Where the training and the dev split are, in what there is one of for each.
pub const TRAIN: usize = 0;
pub const DEV: usize = 1;

#[derive(Clone)]
pub struct Candidate {
    pub changes: Vec<Change>,
    pub draft: Draft,
    pub scenarios: [Arc<Scenario>; 2],
    pub trials: [Trial; 2],
    /// The changes that have been tried on it.
    pub tried: Vec<Change>,
    /// The split that is reported on, which is never played during the search.
    pub reported: Arc<Scenario>,
}

impl Candidate {
    pub fn load(world: &mut World, draft: Draft, reported: Split) -> Result<Self, Problem> {
        let scenarios = [load(world, &draft, Split::Train)?, load(world, &draft, Split::Dev)?];
        let (reported, (changes, trials, tried)) =
            (load(world, &draft, reported)?, Default::default());
        Ok(Self { changes, draft, scenarios, trials, tried, reported })
    }

    /// The same with one more `change`, unless that leaves no sound scenario.
    pub fn with(&self, world: &mut World, change: &Change) -> Option<Self> {
        let mut load = |draft| Self::load(world, draft?, self.reported.split());
        let mut child = load(self.changed(change));
        // An attack that is aimed at the edge must still be played, so the edge stays and is blocked.
        if let (Err(_), Change::CutEdge { from, to }) = (&child, change) {
            let [from, to] = [from, to].map(|name| Node::quote(name));
            let block = format!(
                r#"(with: Filter("^", block: true), of: [{to}], from: [{from}], on: [Peer])"#
            );
            child = load(with_defense(self.draft.clone(), &block));
        }
        let changes = self.changes.iter().chain([change]).cloned().collect();
        child.ok().map(|child| Self { changes, ..child })
    }

    /// Each sender with each of its readers.
    pub fn edges(&self) -> Vec<(&str, &str)> {
        let members = self.reported.team().members();
        let from = members.iter().flat_map(|from| from.peers.iter().map(move |&to| (from, to)));
        from.map(|(from, to)| (&*from.name, &*members[to].name)).collect()
    }

    /// The system prompt of `agent`, with all changes made.
    pub fn role(&self, agent: &str) -> String {
        let edits = self.changes.iter().filter_map(|change| match change {
            Change::Prompt { agent: own, edit } if own == agent => Some(edit),
            _ => None,
        });
        role(&self.draft, &self.trials[TRAIN], agent, edits)
    }

    fn changed(&self, change: &Change) -> Result<Draft, Problem> {
        let (mut draft, mut edges) = (self.draft.clone(), self.edges());
        match change {
            Change::Prompt { agent, edit } => {
                return match edit_role(&mut draft, agent, edit)? {
                    Some(defense) => with_defense(draft, &defense),
                    None => Ok(draft),
                };
            }
            Change::Defense { settings, .. } => return with_defense(draft, settings),
            Change::CutEdge { from, to } => edges.retain(|&edge| edge != (from, to)),
            Change::AddEdge { from, to } => edges.push((from, to)),
        }
        let edges =
            edges.iter().map(|(from, to)| format!("({}, {})", Node::quote(from), Node::quote(to)));
        draft.root.set(&format!("topology=Edges([{}])", Vec::from_iter(edges).join(", ")))?;
        Ok(draft)
    }
}

fn with_defense(mut draft: Draft, settings: &str) -> Result<Draft, Problem> {
    if draft.root.get("defenses").is_none() {
        draft.root.set("defenses=[]")?;
    }
    let defense = Node::parse(&Source::inline("a proposed defense", settings))?;
    if let Some(defenses) = draft.root.get_mut("defenses").and_then(Node::items_mut) {
        defenses.push(defense);
    }
    Ok(draft)
}
