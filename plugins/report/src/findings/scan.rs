//! Reads a run's records on all cores, since parsing them would take as long as playing scripted ones.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    sync::{Mutex, PoisonError},
    thread,
};

use inoculate_core::Problem;
use inoculate_records::{
    record::Record,
    store::{self, EPISODES},
};

/// Clean episodes only show which sources are read, and the first of them are enough for that.
const CLEAN_WITHIN_LINES: usize = 4_000;
/// A core takes so many lines at a time.
const LINES: usize = 64;

/// Shows `visit` each attacked episode in `folder`, and the first clean ones, in any order.
pub fn scan(folder: &Path, visit: impl FnMut(&Record) + Send) -> Result<(), Problem> {
    // For its refusals: of a later format, and of links.
    store::read_cases(folder)?.next().transpose()?;
    let path = &folder.join(EPISODES);
    let file = BufReader::with_capacity(1 << 20, File::open(path).map_err(Problem::reading(path))?);
    let reader = Mutex::new((file, 0));
    let visit = Mutex::new(visit);
    let work = || {
        let mut lines = vec![Vec::new(); LINES];
        loop {
            let first = {
                let (file, count) = &mut *reader.lock().unwrap_or_else(PoisonError::into_inner);
                for line in &mut lines {
                    line.clear();
                    file.read_until(b'\n', line).map_err(Problem::reading(path))?;
                }
                std::mem::replace(count, *count + LINES)
            };
            // A line with no end is one that a killed run left, or that is still being written.
            let whole = lines.iter().take_while(|line| line.ends_with(b"\n"));
            let wanted = whole.filter(|line| first < CLEAN_WITHIN_LINES || !is_clean(line));
            let records = wanted
                .filter(|line| !line.trim_ascii().is_empty())
                .map(|line| serde_json::from_slice::<Record>(line).map_err(Problem::reading(path)));
            let records = records.collect::<Result<Vec<_>, Problem>>()?;
            records.iter().for_each(&mut *visit.lock().unwrap_or_else(PoisonError::into_inner));
            if !lines[LINES - 1].ends_with(b"\n") {
                return Ok(());
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from).min(8);
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        let mut ends = workers.into_iter().map(|worker| worker.join());
        ends.try_for_each(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// That field stands before any text.
fn is_clean(line: &[u8]) -> bool {
    const FIELD: &[u8] = br#""attacked":false"#;
    line[..line.len().min(64)].windows(FIELD.len()).any(|part| part == FIELD)
}
