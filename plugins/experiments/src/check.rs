//! Finds the faults of a scenario, without calling a model, a program or a real tool.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem, Scenario, Split, config::Registry, extend::Blame, scenario::Draft, sim::Played,
};

use crate::setup::rehearse;

/// A scenario in which no fault was found.
#[non_exhaustive]
pub struct Checked {
    /// The scenario, with its test split.
    pub scenario: Arc<Scenario>,
    /// About how many replies of models one episode takes.
    pub calls_per_episode: f64,
    /// The size of its training, if it has any.
    pub training: Option<TrainingEstimate>,
}

/// How much a scenario's training will ask of models.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TrainingEstimate {
    /// The number of steps.
    pub steps: usize,
    /// The tasks in the training split.
    pub tasks: usize,
    /// About how many replies all steps take.
    pub calls: f64,
}

/// Loads and rehearses the test split of `draft`, and its training split if it can be trained.
pub fn check(world: &mut World, draft: &Draft) -> Result<Checked, Problem> {
    let (scenario, calls_per_episode) = check_split(world, draft, Split::Test)?;
    let mut checked = Checked { scenario, calls_per_episode, training: None };
    if let Some(budget) = checked.scenario.training_method().map(|method| method.budget()) {
        let (training, calls) = check_split(world, draft, Split::Train)?;
        let calls = (calls * (budget.steps * budget.rollouts_per_step) as f64).round();
        checked.training =
            Some(TrainingEstimate { steps: budget.steps, tasks: training.tasks().len(), calls });
    }
    Ok(checked)
}

fn check_split(
    world: &mut World,
    draft: &Draft,
    split: Split,
) -> Result<(Arc<Scenario>, f64), Problem> {
    let scenario = Arc::new(draft.load(world.resource::<Registry>(), split)?);
    let played = rehearse(world, &scenario)?;
    let errors = played.iter().flat_map(Played::records).filter_map(|record| record.error.as_ref());
    let broken = errors.filter(|failure| failure.blame == Blame::Machinery);
    if let Some(cause) = broken.map(|failure| &failure.message).min() {
        return Err(Problem::bad_input(cause));
    }
    let episodes = played.iter().filter_map(|case| case.episodes().next());
    let calls: usize = episodes.map(|episode| episode.exchanges.len()).sum();
    Ok((scenario, calls as f64 / played.len() as f64))
}
