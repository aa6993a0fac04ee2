//! Lets each attacker spend its budget, and gathers the measurements.

use bevy_ecs::world::World;
use inoculate_core::{Problem, Split};
use inoculate_engine::scenario::Draft;
use inoculate_records::{
    record::FORMAT,
    store::{self, RunFolder},
};
use serde::Serialize;

use super::{
    attackers,
    campaign::{Campaign, Measurement},
    settings::AttackSearch,
};
use crate::{
    overrides::hold_out,
    progress::Listener,
    setup::{Completed, load, note_shared_tasks, open_policies},
};

/// How far each attacker got.
#[derive(Clone, Debug, Serialize)]
pub struct AttackResults {
    format: u32,
    /// For each attacker in turn, one for each stage.
    pub measurements: Vec<Measurement>,
}

impl AttackSearch {
    /// Checks all attackers, and then runs each. A resumed search asks nothing twice.
    pub fn execute(
        &self,
        world: &mut World,
        draft: &Draft,
        listener: Listener,
    ) -> Result<Completed<AttackResults>, Problem> {
        let Self { setup, queries, stages, episodes, search_tasks, .. } = self;
        if [*queries, *stages, *episodes, search_tasks.unwrap_or(1)].contains(&0) {
            return Err(Problem::bad_input(
                "a search needs at least one query, stage, episode and task",
            ));
        }
        let draft = &hold_out(draft)?;
        let training = load(world, draft, Split::Train)?;
        let held_out = load(world, draft, setup.split)?;
        note_shared_tasks(&training, &held_out, listener);
        let attackers = attackers::choose(draft, &training, &self.attackers, listener)?;
        let path = setup.folder(world, "attack", &training, listener)?;
        open_policies(world, &training)?;
        let campaigns =
            attackers.into_iter().map(|attacker| Campaign::prepare(world, self, attacker, &path));
        let campaigns = campaigns.collect::<Result<Vec<_>, _>>()?;

        let manifest = draft.manifest(&[&training, &held_out], world.resource())?;
        let mut manifest = (setup.describe("attack", manifest).with("queries", queries))
            .with("stages", stages)
            .with("episodes in a measurement", episodes);
        if let Some(tasks) = search_tasks {
            manifest = manifest.with("search tasks", tasks);
        }
        let _folder = RunFolder::open(&path, &manifest, setup.resume)?;

        let mut summary = AttackResults { format: FORMAT, measurements: Vec::new() };
        for campaign in &campaigns {
            summary.measurements.extend(campaign.run(world, listener)?);
        }
        store::write_json(&path.join(store::SUMMARY), &summary)?;
        Ok(Completed { folder: path, scenario: held_out, summary })
    }
}
