//! Plays pairs of twins into `episodes.jsonl`, going on from where that file ends.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{
    Scenario,
    sim::{Case, Job, Played, Recording, rollout},
};
use inoculate_records::{
    metrics::{Summary, Tally},
    record::{Blame, Record},
    store::{self, EPISODES, LineWriter, SUMMARY},
};

use crate::{
    progress::{Listener, Progress},
    shard::Shard,
    stored,
};

pub struct Evaluation<'a> {
    label: &'a str,
    pub scenario: &'a Arc<Scenario>,
    seed: Seed,
    pub episodes: u64,
    pub folder: &'a Path,
    pub shard: Shard,
    /// Whether every reply must come from the folder's recording.
    pub replays: bool,
    /// Whether each task stays until it has met every attack.
    pub every_attack: bool,
    /// If there are any, they are played in place of the drawn cases.
    pub jobs: &'a [Job],
}

impl<'a> Evaluation<'a> {
    pub fn new(
        label: &'a str,
        scenario: &'a Arc<Scenario>,
        seed: Seed,
        episodes: u64,
        folder: &'a Path,
    ) -> Self {
        Self {
            label,
            scenario,
            seed,
            episodes,
            folder,
            shard: Shard::WHOLE,
            replays: false,
            every_attack: false,
            jobs: &[],
        }
    }

    pub fn play(&self, world: &mut World, listener: Listener) -> Result<Summary, Problem> {
        fs::create_dir_all(self.folder).map_err(Problem::writing(self.folder))?;
        let (mut tally, done, bytes) = self.recover()?;
        let mut file = LineWriter::open(&self.folder.join(EPISODES), bytes)?;
        let first = self.shard.nth(done);
        let total = self.shard.share_of(self.episodes);
        if done < total {
            forget_results(self.folder);
        }
        listener(Progress::phase(self.label, done, total));
        let ids = (done..total).map(|nth| self.shard.nth(nth));
        let write = |played: Vec<Played>| {
            let records: Vec<&Record> = played.iter().flat_map(Played::records).collect();
            file.append(&records)?;
            records.iter().for_each(|record| tally.add(record));
            listener(Progress::Played { cases: played.len() as u64, asr: tally.asr_so_far() });
            Ok(())
        };
        self.recorded(world, ids, |id| id >= first, write)?;
        file.sync()?;
        Ok(tally.summary())
    }

    /// Plays the cases that failed again, and puts them in their places in one step.
    pub fn retry_errors(&self, world: &mut World, listener: Listener) -> Result<(), Problem> {
        let path = self.folder.join(EPISODES);
        let mut failed = BTreeMap::new();
        for case in stored::cases_so_far(self.folder, self.shard)? {
            let (records, _) = case?;
            let lost_a_verdict = |record: &Record| {
                record.unscored.as_ref().is_some_and(|failure| failure.blame == Blame::Machinery)
            };
            let has_failed = |record: &Record| record.error.is_some() && !record.was_filtered();
            if records.iter().any(|record| has_failed(record) || lost_a_verdict(record)) {
                failed.insert(records[0].episode, records);
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        let ids: Vec<u64> = failed.keys().copied().collect();
        listener(Progress::phase("retrying", 0, ids.len() as u64));
        self.recorded(
            world,
            ids.iter().copied(),
            |id| ids.binary_search(&id).is_ok(),
            |played| {
                failed.extend(
                    played
                        .iter()
                        .map(|played| (played.case.id, played.records().cloned().collect())),
                );
                listener(Progress::Played { cases: played.len() as u64, asr: None });
                Ok(())
            },
        )?;

        let draft = path.with_added_extension("partial");
        let mut file = LineWriter::open(&draft, 0)?;
        for case in store::read_cases(self.folder)? {
            let (records, _) = case?;
            file.append(failed.get(&records[0].episode).unwrap_or(&records))?;
        }
        file.sync()?;
        forget_results(self.folder);
        fs::rename(&draft, &path).map_err(Problem::writing(&path))
    }

    /// A rollout whose paid calls are written down, and taken from the recording where it has them.
    fn recorded(
        &self,
        world: &mut World,
        ids: impl Iterator<Item = u64>,
        is_among: impl Fn(u64) -> bool,
        sink: impl FnMut(Vec<Played>) -> Result<(), Problem> + Send,
    ) -> Result<(), Problem> {
        let recording = if self.replays {
            Recording::replay(self.folder)?
        } else {
            Recording::open(self.folder, is_among)?
        };
        let job =
            |id: u64| self.jobs.get(id as usize).cloned().unwrap_or_else(|| self.case(id).into());
        let jobs = ids.map(|id| job(id).without_prompts());
        with_recording(world, recording, |world| rollout(world, self.scenario, jobs, sink))
    }

    /// Attacks take turns, so a task that stays for one turn of each has met them all.
    pub fn case(&self, id: u64) -> Case {
        let mut case = Case::new(self.seed, id);
        let draw = id / attack_turns(self.scenario);
        let task = || self.seed.named("task").deal(draw, self.scenario.tasks().len());
        case.task = self.every_attack.then(task);
        case
    }

    /// The tally of the whole cases in the file, their number, and where the last of them ends.
    fn recover(&self) -> Result<(Tally, u64, u64), Problem> {
        let path = self.folder.join(EPISODES);
        let mut tally = Tally::of_attacks(attack_names(self.scenario));
        let mut done = 0;
        let mut bytes = 0;
        for case in stored::cases_so_far(self.folder, self.shard)? {
            let (records, end) = case?;
            if records[0].episode >= self.episodes {
                let path = path.display();
                let asked = self.episodes;
                return Err(Problem::bad_input(format!(
                    "{path} already holds more than the {asked} episodes that were asked for"
                )));
            }
            records.iter().for_each(|record| tally.add(record));
            done += 1;
            bytes = end;
        }
        Ok((tally, done, bytes))
    }
}

/// How many episodes it takes until each attack has had its turn.
pub fn attack_turns(scenario: &Scenario) -> u64 {
    if scenario.combines_attacks() { 1 } else { scenario.attacks().len().max(1) as u64 }
}

pub fn attack_names(scenario: &Scenario) -> impl Iterator<Item = Arc<str>> {
    scenario.attacks().iter().map(|attack| attack.name.as_str().into())
}

/// Removes the results of the episodes so far, which would make an unfinished run look finished.
fn forget_results(folder: &Path) {
    for name in [SUMMARY, "junit.xml", "report.html"] {
        _ = fs::remove_file(folder.join(name));
    }
}

/// Does `work` while the paid calls of rollouts go to, and come from, `recording`.
pub fn with_recording<T>(
    world: &mut World,
    recording: Recording,
    work: impl FnOnce(&mut World) -> T,
) -> T {
    world.insert_resource(recording);
    let result = work(world);
    world.remove_resource::<Recording>();
    result
}

/// Does `work` with its answers recorded in `folder`. A resumed search starts over, and finds them there.
pub fn recorded<T>(
    world: &mut World,
    folder: &Path,
    work: impl FnOnce(&mut World) -> Result<T, Problem>,
) -> Result<T, Problem> {
    fs::create_dir_all(folder).map_err(Problem::writing(folder))?;
    with_recording(world, Recording::open(folder, |_| true)?, work)
}
