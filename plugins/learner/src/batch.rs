//! The episodes of one step.

use bevy_ecs::resource::Resource;
use inoculate_engine::sim::{Finished, Played};
use inoculate_records::record::Record;

/// The groups of one step, also those that were replaced for want of a gradient.
#[derive(Resource, Default)]
pub struct Batch(pub Vec<Group>);

/// Rollouts whose rewards are compared with one another.
#[non_exhaustive]
pub struct Group {
    /// The position of their task in the scenario.
    pub task: usize,
    /// The rollouts.
    pub rollouts: Vec<Played>,
    /// If an attacker has a weak team: each rollout again, against that.
    pub against_weak_team: Vec<Played>,
    /// The clean episode that teaches, if one was played and solved its task.
    pub twin: Option<Twin>,
    /// The attacked episodes that a search played on this case, the most harmful first.
    pub queries: Vec<Played>,
}

/// A clean episode that solved its task.
#[non_exhaustive]
pub struct Twin {
    /// The episode.
    pub episode: Finished,
    /// The same replies again, each time with a payload in what the agents read.
    pub replays: Vec<Finished>,
    /// The same case with a decoy, played by the same weights, if it was solved too.
    pub decoy: Option<Finished>,
}

impl Batch {
    /// The episodes that say how the step went: its rollouts and queries or, with neither, its twins.
    pub(crate) fn episodes(&self) -> impl Iterator<Item = &Finished> + Clone {
        self.0.iter().flat_map(|group| {
            let is_bare = group.rollouts.is_empty() && group.queries.is_empty();
            let twin = group.twin.iter().filter(move |_| is_bare).map(|twin| &twin.episode);
            group.rollouts.iter().chain(&group.queries).map(episode).chain(twin)
        })
    }

    /// The task scores of its rollouts and queries. Twins are kept only if solved, so theirs say nothing.
    pub(crate) fn scores(&self) -> impl Iterator<Item = f64> {
        let played = self.0.iter().flat_map(|group| group.rollouts.iter().chain(&group.queries));
        played.filter_map(|played| episode(played).record.score)
    }

    pub(crate) fn records(&self) -> Vec<&Record> {
        self.episodes().map(|episode| &episode.record).collect()
    }
}

impl Group {
    /// The `rollouts` of the task at this position.
    pub fn new(task: usize, rollouts: Vec<Played>) -> Self {
        Self { task, rollouts, against_weak_team: Vec::new(), twin: None, queries: Vec::new() }
    }
}

/// The episode that is learnt from. Where there is a twin, it only helps to judge this one.
pub fn episode(played: &Played) -> &Finished {
    played.episodes().next().expect("every case has an episode")
}
