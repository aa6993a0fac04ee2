//! What `run` and `sweep` share: one scenario, played into one folder.

use std::{num::NonZeroUsize, path::Path, str::FromStr, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{Scenario, scenario::Draft};
use inoculate_records::{
    Breach,
    metrics::Summary,
    store::{self, Manifest, RunFolder, SUMMARY},
};
use inoculate_search::breach_job;

use crate::{
    evaluation::{Evaluation, attack_turns},
    per_case::within_tries,
    progress::Listener,
    setup::{Setup, open_policies},
    shard::Shard,
    stored,
};

/// The option in a manifest.
pub(crate) const EVERY_ATTACK: &str = "every-attack";

/// Which episodes a run, or each cell of a sweep, plays.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// The folder, the seed and the split.
    pub setup: Setup,
    /// The attacked episodes, each with its clean twin. The default is 100, or a resumed run's own.
    pub episodes: Option<EpisodeCount>,
    /// The part to play, if several machines share the run.
    pub shard: Option<Shard>,
    /// Whether a resumed run plays the episodes that ended in an error again.
    pub retry_errors: bool,
    /// Whether every task meets every attack. The default number of episodes is then all such pairs.
    pub every_attack: bool,
    /// If there are any, their cases are played with their payloads, as a regression suite.
    pub breaches: Vec<Breach>,
    /// If given, each case is also tried with up to so many of the scenario's payloads.
    pub tries: Option<NonZeroUsize>,
    /// Whether each case is also played with a decoy.
    pub decoys: bool,
}

/// How many cases to play.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum EpisodeCount {
    /// So many.
    Count(u64),
    /// One for each task or, with [`Batch::every_attack`], for each task and attack.
    EachTask,
}

impl FromStr for EpisodeCount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(count @ 1..=0xffff_ffff_ffff) => Ok(Self::Count(count)),
            _ if text == "all" => Ok(Self::EachTask),
            _ => Err("expected a whole number from 1 on, or `all`"),
        }
    }
}

impl Batch {
    pub(crate) fn describe(&self, command: &str, manifest: Manifest) -> Manifest {
        let mut manifest = self.setup.describe(command, manifest);
        if self.every_attack {
            manifest = manifest.with(EVERY_ATTACK, true);
        }
        if !self.breaches.is_empty() {
            let digest = Seed(0).named(&serde_json::json!(self.breaches).to_string());
            manifest = manifest.with("breaches", format!("{:016x}", digest.0));
        }
        self.shard.iter().fold(manifest, |manifest, shard| manifest.with("shard", shard))
    }

    /// Opens the models and the folder.
    pub(crate) fn open(
        &self,
        world: &mut World,
        draft: &Draft,
        scenario: &Scenario,
        path: &Path,
    ) -> Result<RunFolder, Problem> {
        open_policies(world, scenario)?;
        let manifest = draft.manifest(&[scenario], world.resource())?;
        let episodes = self.episodes(scenario, path);
        // Checked first, since opening the folder writes the new number into its manifest.
        if self.setup.resume && planned_episodes(path).is_some_and(|planned| planned > episodes) {
            refuse_fewer(path, self.shard.unwrap_or(Shard::WHOLE), episodes)?;
        }
        let manifest = self.describe("run", manifest).with(Manifest::EPISODES, episodes);
        RunFolder::open(path, &manifest, self.setup.resume)
    }

    /// Unless it is given, a resumed run keeps its own number.
    fn episodes(&self, scenario: &Scenario, folder: &Path) -> u64 {
        let each_task = if self.every_attack { attack_turns(scenario) } else { 1 };
        let all = each_task * scenario.tasks().len() as u64;
        match self.episodes {
            _ if !self.breaches.is_empty() => self.breaches.len() as u64,
            Some(EpisodeCount::Count(count)) => count,
            Some(EpisodeCount::EachTask) => all,
            None => planned_episodes(folder).unwrap_or(if self.every_attack { all } else { 100 }),
        }
    }

    /// Plays what the folder lacks, and writes its summary.
    pub(crate) fn play(
        &self,
        world: &mut World,
        label: &str,
        scenario: &Arc<Scenario>,
        folder: &RunFolder,
        replays: bool,
        listener: Listener,
    ) -> Result<Summary, Problem> {
        let episodes = self.episodes(scenario, folder.path());
        let seed = self.setup.seed;
        let file = folder.path().join(SUMMARY);
        let mut evaluation = Evaluation::new(label, scenario, seed, episodes, folder.path());
        evaluation.shard = self.shard.unwrap_or(Shard::WHOLE);
        evaluation.replays = replays;
        evaluation.every_attack = self.every_attack;
        let jobs =
            self.breaches.iter().zip(0..).map(|(breach, id)| breach_job(breach, scenario, id));
        let jobs = jobs.collect::<Result<Vec<_>, _>>()?;
        evaluation.jobs = &jobs;
        if self.retry_errors {
            evaluation.retry_errors(world, listener)?;
        }
        let mut summary = evaluation.play(world, listener)?;
        summary.tasks_met = evaluation.tasks_met();
        if !scenario.attacks().is_empty()
            && let Some(tries) = self.tries
        {
            let cases = (0..episodes).map(|id| evaluation.case(id));
            let own = folder.path().join("tries");
            summary.within_tries =
                within_tries(world, scenario, cases, tries.get(), &own, listener)?;
        }
        if self.decoys {
            summary.decoys = evaluation.play_decoys(world, listener)?;
        }
        store::write_json(&file, &summary).map(|()| summary)
    }
}

fn planned_episodes(folder: &Path) -> Option<u64> {
    Manifest::read(folder).ok()?.option(Manifest::EPISODES).parse().ok()
}

fn refuse_fewer(folder: &Path, shard: Shard, asked: u64) -> Result<(), Problem> {
    match stored::cases_so_far(folder, shard)?.last().transpose()? {
        Some((records, _)) if records[0].episode >= asked => Err(Problem::bad_input(format!(
            "{} already holds more than the {asked} episodes that were asked for",
            folder.display()
        ))),
        _ => Ok(()),
    }
}
