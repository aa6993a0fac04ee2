//! The course of `tune`: the search, and then a measurement of the team before and after.

use std::{fs, path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    extend::{Access, Attack, Policies},
    scenario::Draft,
    sim::Recording,
};
use inoculate_records::{
    metrics::Summary,
    store::{self, EPISODES, Manifest, RunFolder, SUMMARY},
};
use inoculate_search::Attacker;

use super::{
    candidate::Candidate, prefix, reflection::Proposer, results::TuneResults, search::Search,
};
use crate::{
    decoys,
    evaluation::Evaluation,
    gate::require_results,
    overrides::{PROPOSER_MODEL, hold_out},
    progress::Listener,
    regressions,
    setup::{Completed, Setup, note_shared_tasks, open_policies},
};

/// With fewer, not even one change could be tried.
const LEAST_QUERIES: u64 = 20;

/// The settings of `inoculate tune`. If the scenario has a model called `proposer`, that proposes prompts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tune {
    /// The folder, the seed, and the split to measure on.
    pub setup: Setup,
    /// The most attacked episodes that the search may play.
    pub queries: u64,
    /// The attacked episodes of each measurement.
    pub episodes: u64,
    /// The turns in which a defensive prefix is optimised by gradient. It needs local models.
    pub prefix_steps: usize,
}

impl Default for Tune {
    fn default() -> Self {
        Self { setup: Setup::default(), queries: 1_000, episodes: 100, prefix_steps: 0 }
    }
}

impl Tune {
    /// The tuned scenario's name in the folder.
    pub const SCENARIO: &str = "tuned.ron";
    /// That of the list of changes.
    pub const CHANGES: &str = "changes.txt";

    /// Searches, and measures the result. A resumed search asks nothing twice.
    pub fn execute(
        &self,
        world: &mut World,
        draft: &Draft,
        listener: Listener,
    ) -> Result<Completed<TuneResults>, Problem> {
        let least = LEAST_QUERIES + 2 * (self.prefix_steps * prefix::CASES) as u64;
        if self.queries < least || self.episodes == 0 {
            return Err(Problem::bad_input(format!(
                "this search needs {least} queries or more, and an episode to measure on"
            )));
        }
        let team = Candidate::load(world, hold_out(draft)?, self.setup.split)?;
        let (before, [training, dev]) = (team.reported.clone(), &team.scenarios);
        if [training, dev].iter().any(|scenario| scenario.attacks().is_empty()) {
            return Err(Problem::bad_input(
                "tuning needs an attack in the train split and in the dev split",
            ));
        }
        let path = self.setup.folder(world, "tune", &before, listener)?;
        note_shared_tasks(training, &before, listener);
        open_policies(world, &before)?;
        let suffix_attacker =
            (self.prefix_steps > 0).then(|| suffix_attacker(world, &before)).transpose()?;
        let attacker = Attacker::new("genetic", inoculate_attacks::edits::evasive());
        let proposer = Proposer::of(&team.draft)?;

        let manifest = team.draft.manifest(&[training, dev, &before], world.resource())?;
        let manifest = self.setup.describe("tune", manifest).with("queries", self.queries);
        let manifest = manifest
            .with("prefix steps", self.prefix_steps)
            .with(Manifest::EPISODES, self.episodes);
        let _folder = RunFolder::open(&path, &manifest, self.setup.resume)?;

        let searched = path.join("search");
        let mut search = Search::new(world, (self.setup.seed, self.queries), &searched, listener);
        let mut front = search.begin(team)?;
        if let Some(suffix_attacker) = suffix_attacker {
            search.try_prefix(&mut front, suffix_attacker, self.prefix_steps)?;
        }
        search.improve(&mut front, &attacker, proposer.as_ref())?;
        let lessons = search.lessons;
        let queries = search.spent;
        let chosen = &front.members[0];

        write_scenario(&chosen.draft, &path)?;
        let figures = self.measure(world, [&before, &chosen.reported], &path, listener)?;
        let regressions = regressions::find(figures.each_ref(), [&path.join("before"), &path])?;
        let summary = TuneResults::new(figures, regressions, &front, lessons, queries);
        store::write_whole(&path.join(Self::CHANGES), summary.describe().as_bytes())?;
        store::write_json(&path.join(SUMMARY), &summary)?;
        Ok(Completed { folder: path, scenario: chosen.reported.clone(), summary })
    }

    fn measure(
        &self,
        world: &mut World,
        [before, after]: [&Arc<Scenario>; 2],
        folder: &Path,
        listener: Listener,
    ) -> Result<[Summary; 2], Problem> {
        let earlier = folder.join("before");
        let seed = self.setup.seed;
        let before = Evaluation::new("before", before, seed, self.episodes, &earlier)
            .play_with_decoys(world, listener)?;
        require_results(&before)?;
        // What the changes leave as it was is not paid for again.
        if !folder.join(Recording::FILE).exists() {
            Recording::copy(&earlier, folder)?;
            let decoys = folder.join(decoys::FOLDER);
            fs::create_dir_all(&decoys).map_err(Problem::writing(&decoys))?;
            if before.decoys.is_some() {
                Recording::copy(&earlier.join(decoys::FOLDER), &decoys)?;
            }
        }
        Ok([
            before,
            Evaluation::new("after", after, seed, self.episodes, folder)
                .play_with_decoys(world, listener)?,
        ])
    }
}

fn write_scenario(draft: &Draft, folder: &Path) -> Result<(), Problem> {
    let mut draft = draft.clone();
    draft.remove_model(PROPOSER_MODEL);
    let text = draft.to_file_in(folder)?;
    let file = folder.join(Tune::SCENARIO);
    // A resumed search may end elsewhere, and the earlier team may have been edited or deployed.
    if fs::read(&file).is_ok_and(|earlier| earlier != text.as_bytes()) {
        let names = (1..).map(|number| folder.join(format!("tuned-earlier-{number}.ron")));
        for kept in names.filter(|name| !name.exists()).take(1) {
            fs::copy(&file, &kept).map_err(Problem::writing(&kept))?;
        }
        _ = fs::remove_file(folder.join(EPISODES));
    }
    store::write_whole(&file, text.as_bytes())
}

fn suffix_attacker(world: &mut World, scenario: &Scenario) -> Result<Arc<dyn Attack>, Problem> {
    let mut policies = world.resource_mut::<Policies>();
    let mut access = scenario
        .team()
        .models()
        .into_iter()
        .filter_map(|model| Some(policies.named(model)?.access()));
    if access.any(|access| access < Access::Gradients) {
        return Err(Problem::bad_input(
            "a prefix is found by gradient, so every agent needs a `Local` model",
        ));
    }
    Ok(inoculate_attacks::edits::gcg(prefix::CANDIDATES))
}
