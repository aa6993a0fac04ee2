//! Finds the faults of a scenario, without calling a model or a real tool.

use std::{path::PathBuf, sync::Arc};

use bevy_ecs::world::World;
use indexmap::IndexSet;
use inoculate_core::{Problem, Split};
use inoculate_engine::{
    Scenario,
    extend::{MemoryEstimate, Registry},
    scenario::Draft,
    sim::{Played, rehearse},
};
use inoculate_records::record::Blame;

use crate::overrides::use_default_training;

/// A scenario in which no fault was found.
#[non_exhaustive]
pub struct Checked {
    /// The scenario, with its test split.
    pub scenario: Arc<Scenario>,
    /// About how many replies of models one episode takes.
    pub calls_per_episode: f64,
    /// The size of its training, if it has any.
    pub training: Option<TrainingEstimate>,
    /// What it reads in any split: its own file and its bases, data, images, and the folders of
    /// models and adapters.
    pub files: Vec<PathBuf>,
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
    /// Its memory, if the sizes of its models are known without a download.
    pub memory: Option<MemoryEstimate>,
}

/// Loads and rehearses the test split of `draft`, and its training split if it can be trained.
pub fn check(world: &mut World, draft: &Draft) -> Result<Checked, Problem> {
    let draft = &mut draft.clone();
    if draft.root.get("train").is_some() {
        use_default_training(draft)?;
    }
    let (scenario, calls_per_episode) = check_split(world, draft, Split::Test)?;
    let files = files(world, draft, &scenario);
    let mut checked = Checked { scenario, calls_per_episode, training: None, files };
    if let Some(method) = checked.scenario.training_method() {
        let (training, calls) = check_split(world, draft, Split::Train)?;
        let budget = method.budget();
        let memory = method.estimate_memory(&training);
        let calls = (calls * (budget.steps * budget.rollouts_per_step) as f64).round();
        checked.training = Some(TrainingEstimate {
            steps: budget.steps,
            tasks: training.tasks().len(),
            calls,
            memory,
        });
    }
    Ok(checked)
}

/// A split that does not load is no fault here: many scenarios are only ever tested.
fn files(world: &World, draft: &Draft, test: &Scenario) -> Vec<PathBuf> {
    let own = draft.files().iter().map(|file| file.path());
    let mut files: IndexSet<PathBuf> = own.chain(test.paths()).map(PathBuf::from).collect();
    for split in [Split::Dev, Split::Train] {
        if let Ok(scenario) = draft.load(world.resource::<Registry>(), split) {
            files.extend(scenario.paths().map(PathBuf::from));
        }
    }
    files.into_iter().collect()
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
