//! Attacks a team, and measures what happens.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{Scenario, extend::Policies, scenario::Draft, sim::Recording};
use inoculate_records::{
    metrics::Summary,
    store::{Manifest, RunFolder},
};

use crate::{
    batch::{Batch, EVERY_ATTACK, EpisodeCount},
    progress::Listener,
    setup::{Completed, load},
};

/// The settings of `inoculate run`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// Which episodes to play, and where.
    pub batch: Batch,
    /// A run to take every answer from. Its models, seed and split are used.
    pub replay: Option<PathBuf>,
}

impl Run {
    /// Plays the episodes that the folder lacks.
    pub fn execute(
        &self,
        world: &mut World,
        draft: &Draft,
        listener: Listener,
    ) -> Result<Completed<Summary>, Problem> {
        let mut batch = self.batch.clone();
        let (scenario, folder) = match &self.replay {
            Some(recorded) => open_replay(&mut batch, world, draft, recorded, listener)?,
            None => {
                let scenario = load(world, draft, batch.setup.split)?;
                let path = batch.setup.folder(world, "run", &scenario, listener)?;
                let folder = batch.open(world, draft, &scenario, &path)?;
                (scenario, folder)
            }
        };
        let summary =
            batch.play(world, "episodes", &scenario, &folder, self.replay.is_some(), listener)?;
        Ok(Completed { folder: folder.path().to_owned(), scenario, summary })
    }
}

fn open_replay(
    batch: &mut Batch,
    world: &mut World,
    draft: &Draft,
    recorded: &Path,
    listener: Listener,
) -> Result<(Arc<Scenario>, RunFolder), Problem> {
    let earlier = Manifest::read(recorded)?;
    let episodes = Summary::read(recorded)?.episodes;
    if !earlier.option("shard").is_empty() {
        return Err(Problem::bad_input("a shard cannot be replayed alone; merge the shards first"));
    }
    let mut draft = draft.with_listings(&earlier.listings);
    if let Some(models) = earlier.settings()?.get("models") {
        draft.root.put("--replay", &["models"], models.clone())?;
    }
    batch.setup.seed = earlier.seed()?;
    batch.setup.split = earlier.split()?;
    batch.every_attack = !earlier.option(EVERY_ATTACK).is_empty();
    batch.episodes.get_or_insert(EpisodeCount::Count(episodes));
    let scenario = load(world, &draft, batch.setup.split)?;
    world.insert_resource(Policies::default());
    Policies::open_free(world, &scenario)?;

    let mut manifest = batch.describe("run", draft.manifest(&[&scenario], world.resource())?);
    manifest.models = earlier.models;
    manifest.model_details = earlier.model_details;
    let path = batch.setup.folder(world, "replay", &scenario, listener)?;
    let folder = RunFolder::open(&path, &manifest.with("replay", true), batch.setup.resume)?;
    Recording::copy(recorded, &path)?;
    Ok((scenario, folder))
}
