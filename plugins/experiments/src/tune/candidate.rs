//! A team with some changes made.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_core::{Problem, Split};
use inoculate_defenses::edits::StockDefense;
use inoculate_engine::{Scenario, scenario::Draft};

use super::{
    change::{Change, ORIGIN, ProposedDefense},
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
            let mut block = ProposedDefense::of_agent(StockDefense::BlockAll, to);
            block.guarding.from_peer = Some(from.clone());
            let mut draft = self.draft.clone();
            child = load(draft.add_defense(ORIGIN, block.entry()).map(|()| draft));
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
        let mut draft = self.draft.clone();
        let edges = self.edges().into_iter();
        match change {
            Change::Prompt { agent, edit } => edit_role(&mut draft, agent, edit)?,
            Change::Defense { settings, .. } => draft.add_defense(ORIGIN, settings.entry())?,
            Change::CutEdge { from, to } => {
                draft.set_topology(
                    ORIGIN,
                    inoculate_topologies::edges(edges.filter(|&edge| edge != (from, to))),
                )?;
            }
            Change::AddEdge { from, to } => {
                draft.set_topology(
                    ORIGIN,
                    inoculate_topologies::edges(edges.chain([(&**from, &**to)])),
                )?;
            }
        }
        Ok(draft)
    }
}
