//! Plays pairs of twins into `episodes.jsonl`, going on from where that file ends.

use std::{path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem, Scenario, Seed,
    metrics::{Summary, Tally},
    record::{FORMAT, Record},
    sim::{Case, Played, rollout},
    store::{self, LineWriter},
};

use super::{table::percent, terminal::Progress};

pub struct Evaluation<'a> {
    pub label: &'a str,
    pub scenario: &'a Arc<Scenario>,
    pub seed: Seed,
    pub episodes: u64,
    pub folder: &'a Path,
}

impl Evaluation<'_> {
    pub fn play(&self, world: &mut World) -> Result<Summary, Problem> {
        std::fs::create_dir_all(self.folder).map_err(Problem::writing(self.folder))?;
        let path = self.folder.join("episodes.jsonl");
        let (mut tally, done, bytes) = recover(&path)?;
        if done > self.episodes {
            let message = format!(
                "{} already holds {done} episodes, more than were asked for",
                path.display()
            );
            return Err(Problem::bad_input(message));
        }
        let mut file = LineWriter::open(&path, bytes)?;
        let mut progress = Progress::new(self.label, done, self.episodes);
        let cases = (done..self.episodes).map(|id| Case::new(self.seed, id));
        rollout(world, self.scenario, cases, |played| {
            let records: Vec<&Record> = played.iter().flat_map(Played::records).collect();
            file.append(&records)?;
            records.iter().for_each(|record| tally.add(record));
            progress.advance(played.len() as u64, &format!("ASR {}", percent(tally.asr_so_far())));
            Ok(())
        })?;
        file.sync()?;
        Ok(tally.summary())
    }
}

/// The tally of the whole cases in the file, their number, and where the last of them ends.
fn recover(path: &Path) -> Result<(Tally, u64, u64), Problem> {
    let (mut tally, mut done, mut bytes, mut open) = (Tally::default(), 0, 0, Vec::new());
    let lines = path.exists().then(|| store::read_lines::<Record>(path, FORMAT)).transpose()?;
    for line in lines.into_iter().flatten() {
        let (record, end) = line?;
        if record.episode != done {
            return Err(Problem::bad_input(format!("{} lacks episode {done}", path.display())));
        }
        // The clean twin is written last.
        let closes = !record.attacked;
        open.push(record);
        if closes {
            open.drain(..).for_each(|record| tally.add(&record));
            (done, bytes) = (done + 1, end);
        }
    }
    Ok((tally, done, bytes))
}

/// A run in which nothing could be played has failed, whatever was written.
pub fn require_results(summary: &Summary) -> Result<(), Problem> {
    let scored = summary.asr.n + summary.utility_clean.n + summary.utility_attacked.n;
    match summary.failures.keys().next() {
        Some(cause) if scored == 0 || summary.outcomes.error == summary.episodes => {
            Err(Problem::failed(format!("no episode could be scored: {cause}")))
        }
        _ => Ok(()),
    }
}
