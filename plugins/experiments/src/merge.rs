//! Joins shards.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use inoculate_core::Problem;
use inoculate_engine::sim::Recording;
use inoculate_records::{
    metrics::{Summary, Tally},
    store::{self, EPISODES, LineWriter, Manifest, RunFolder, SUMMARY},
};

use crate::{grid::Grid, shard::Shard, stored};

/// Joins the `shards` of a run or a sweep, given in any order, into what one machine would have
/// written. [`Summary::read`] or [`Grid::read`] reads the result from `out`.
pub fn merge(shards: &[PathBuf], out: &Path) -> Result<(), Problem> {
    RunFolder::check(out, false)?;
    let (manifest, shards) = in_order(shards)?;
    store::write_folder(out, |folder| match manifest.option("command") {
        "sweep" => merge_sweep(&manifest, &shards, folder),
        _ => merge_run(&manifest, &shards, folder).map(drop),
    })
}

fn refuse<T>(why: String) -> Result<T, Problem> {
    Err(Problem::bad_input(format!("these shards cannot be merged: {why}")))
}

/// The manifest of the whole, and each shard's folder by its number.
fn in_order(folders: &[PathBuf]) -> Result<(Manifest, Vec<PathBuf>), Problem> {
    let mut shards: Vec<(Shard, Manifest, &PathBuf)> = Vec::new();
    for folder in folders {
        let mut manifest = Manifest::read(folder)?;
        let Some(Ok(shard)) = manifest.options.remove("shard").map(|text| text.parse::<Shard>())
        else {
            return refuse(format!("{} was not run with --shard", folder.display()));
        };
        if let Some((first, expected, first_folder)) = shards.first_mut() {
            forget_unlike_devices(expected, &manifest);
            let mut changes = manifest.changes_since(expected);
            changes.extend(
                (shard.count != first.count)
                    .then(|| format!("one is {first} and the other {shard}")),
            );
            changes.extend(
                (manifest.version != expected.version)
                    .then(|| "their versions of inoculate differ".into()),
            );
            let [old, new] =
                [&*expected, &manifest].map(|manifest| manifest.option(Manifest::EPISODES));
            changes.extend((old != new).then(|| format!("--episodes was {old} and is {new}")));
            if !changes.is_empty() {
                let [one, other] = [*first_folder, folder].map(|folder| folder.display());
                return refuse(format!("from {one} to {other}, {}", changes.join("; ")));
            }
        }
        if shards.iter().any(|(other, ..)| *other == shard) {
            return refuse(format!("shard {shard} is given twice"));
        }
        shards.push((shard, manifest, folder));
    }
    let details = shards.first().map(|(_, first, _)| first.model_details.clone());
    shards.sort_by_key(|(shard, ..)| shard.number);
    let Some((details, count)) = details.zip(shards.first().map(|(shard, ..)| shard.count)) else {
        return refuse("there are none".into());
    };
    match (1..=count)
        .find(|&number| shards.get(number as usize - 1).is_none_or(|own| own.0.number != number))
    {
        Some(number) => refuse(format!("shard {} is missing", Shard { number, count })),
        None => {
            shards[0].1.model_details = details;
            Ok((shards[0].1.clone(), shards.into_iter().map(|shard| shard.2.clone()).collect()))
        }
    }
}

/// Machines that share a run may have different devices. The whole then has none.
fn forget_unlike_devices(whole: &mut Manifest, shard: &Manifest) {
    for (model, details) in &mut whole.model_details {
        let device = shard.model_details.get(model).and_then(|own| own.get(Manifest::DEVICE));
        details.retain(|name, value| name != Manifest::DEVICE || device == Some(value));
    }
}

fn merge_run(manifest: &Manifest, shards: &[PathBuf], out: &Path) -> Result<Summary, Problem> {
    let parts = shards.iter().map(|shard| Summary::read(shard)).collect::<Result<Vec<_>, _>>()?;
    let episodes: u64 = parts.iter().map(|part| part.episodes).sum();
    let attacks = parts.iter().flat_map(|part| part.outcomes_by_attack.keys().cloned());
    let mut readers =
        shards.iter().map(|shard| stored::cases(shard)).collect::<Result<Vec<_>, _>>()?;
    fs::create_dir_all(out).map_err(Problem::writing(out))?;
    let mut file = LineWriter::open(&out.join(EPISODES), 0)?;
    let mut tally = Tally::of_attacks(attacks);
    for (id, turn) in (0..episodes).zip((0..shards.len()).cycle()) {
        match readers[turn].next().transpose()? {
            Some((records, _)) if records[0].episode == id => {
                records.iter().for_each(|record| tally.add(record));
                file.append(&records)?;
            }
            _ => return refuse(format!("{} lacks episode {id}", shards[turn].display())),
        }
    }
    file.sync()?;

    let path = out.join(Recording::FILE);
    let mut calls = File::create(&path).map_err(Problem::writing(&path))?;
    for own in shards.iter().map(|shard| shard.join(Recording::FILE)) {
        let mut own = File::open(&own).map_err(Problem::reading(&own))?;
        io::copy(&mut own, &mut calls).map_err(Problem::writing(&path))?;
    }
    let mut summary = tally.summary();
    summary.tasks_met.extend(parts.iter().flat_map(|part| part.tasks_met.clone()));
    store::write_json(&out.join(Manifest::FILE), manifest)?;
    store::write_json(&out.join(SUMMARY), &summary).map(|()| summary)
}

fn merge_sweep(manifest: &Manifest, shards: &[PathBuf], out: &Path) -> Result<(), Problem> {
    let mut grid = Grid::read(&shards[0])?;
    for shard in shards {
        let other = Grid::read(shard)?;
        if !other
            .cells
            .iter()
            .map(|cell| &cell.folder)
            .eq(grid.cells.iter().map(|cell| &cell.folder))
        {
            return refuse(format!(
                "{} has other cells than {}",
                shard.display(),
                shards[0].display()
            ));
        }
    }
    for cell in &mut grid.cells {
        // The name comes from a file, and must not lead out of the folder.
        let name = Path::new("cells").join(Path::new(&cell.folder).file_name().unwrap_or_default());
        let (manifest, parts) =
            in_order(&Vec::from_iter(shards.iter().map(|shard| shard.join(&name))))?;
        cell.summary = Some(merge_run(&manifest, &parts, &out.join(&name))?);
    }
    store::write_json(&out.join(Manifest::FILE), manifest)?;
    grid.write(out)
}
