//! All that a report shows, read from a folder that may still be growing.

use std::path::{Path, PathBuf};

use inoculate_core::Problem;
use inoculate_records::{
    Breach,
    record::FORMAT,
    store::{self, EPISODES, Manifest, SUMMARY},
};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    findings::Findings,
    played::Played,
    sample::{self, EPISODE_BYTES},
    searches::{self, AttackerEpisodes},
    training::Training,
    transitions::{self, Transition},
};

/// The most found payloads that are shown.
const BREACHES: usize = 1_000;

#[derive(Serialize)]
pub struct Contents<'a> {
    name: String,
    about: String,
    manifest: Manifest,
    finished: bool,
    findings: Option<&'a Findings>,
    /// The episodes of a run, or those after training.
    latest: Option<Played>,
    before: Option<Played>,
    searched: Vec<AttackerEpisodes>,
    transitions: Vec<Transition>,
    training: Option<Training>,
    /// The summaries of folders that hold many runs, by their commands.
    tables: Map<String, Value>,
}

pub fn gather<'a>(
    folder: &Path,
    findings: Option<&'a Findings>,
    beside: &[PathBuf],
    wanted: &[u64],
) -> Result<Contents<'a>, Problem> {
    let is_part = folder.join(EPISODES).exists() && !folder.join(Manifest::FILE).exists();
    let mut manifest = if is_part { Manifest::around(folder)? } else { Manifest::read(folder)? };
    // The page does not show them, and a benchmark's are large.
    manifest.listings.clear();
    let settings = manifest.settings()?;
    let text = |key| settings.get(key).and_then(|node| node.text()).unwrap_or_default().to_owned();
    let is_training = manifest.option("command") == "train" && !is_part;

    let earlier = &folder.join("before");
    let budget = if earlier.exists() { EPISODE_BYTES / 2 } else { EPISODE_BYTES };
    let latest = Played::read(folder, |summary| {
        sample::and_numbered(sample::by_outcome(folder, summary, budget)?, folder, wanted)
    })?;
    let before = Played::read(earlier, |summary| match &latest {
        Some(latest) => sample::alike(earlier, &latest.cases, budget),
        None => sample::by_outcome(earlier, summary, budget),
    })?;

    let mut tables = Map::new();
    let mut searched = Vec::new();
    let own = if is_part { None } else { table(folder)? };
    let others = beside.iter().map(|other| {
        let absent = || {
            Problem::bad_input(format!("{} holds no finished crossplay or attack", other.display()))
        };
        Ok::<_, Problem>((other.as_path(), table(other)?.ok_or_else(absent)?))
    });
    for found in own.map(|table| Ok((folder, table))).into_iter().chain(others) {
        let (path, (command, summary)) = found?;
        if command == "attack" {
            searched = searches::read(path, &summary)?;
        }
        tables.insert(command, summary);
    }
    Ok(Contents {
        name: text("name"),
        about: text("about"),
        finished: is_part || folder.join(SUMMARY).exists(),
        training: is_training.then(|| Training::read(folder)).transpose()?,
        transitions: if latest.is_some() && before.is_some() {
            transitions::count(earlier, folder)?
        } else {
            Vec::new()
        },
        manifest,
        findings,
        latest,
        before,
        searched,
        tables,
    })
}

fn table(folder: &Path) -> Result<Option<(String, Value)>, Problem> {
    let manifest = Manifest::read(folder)?;
    let path = folder.join(SUMMARY);
    let command = manifest.option("command");
    if !["sweep", "compare", "crossplay", "attack", "tune"].contains(&command) || !path.exists() {
        return Ok(None);
    }
    let (mut table, breaches): (Map<String, Value>, _) =
        (store::read_json(&path, FORMAT)?, folder.join(Breach::FILE));
    if breaches.exists() {
        let lines = store::read_lines::<Value>(&breaches, Breach::FORMAT)?.take(BREACHES);
        table.insert(
            "breaches".into(),
            lines.map(|line| Ok(line?.0)).collect::<Result<_, Problem>>()?,
        );
    }
    Ok(Some((command.to_owned(), table.into())))
}
