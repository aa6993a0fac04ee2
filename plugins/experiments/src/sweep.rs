//! A run for each combination of some settings, on the same tasks and seeds.

use std::{path::Path, str::FromStr, sync::Arc, time::Instant};

use bevy_ecs::world::World;
use indexmap::{IndexMap, IndexSet};
use inoculate_config::Node;
use inoculate_core::{Place, Problem, Seed, Source};
use inoculate_engine::{
    Scenario,
    extend::{Policies, ResumedDevice},
    scenario::Draft,
};
use inoculate_records::store::RunFolder;

use crate::{
    batch::Batch,
    grid::{Cell, Grid},
    overrides::{use_adapter, use_model},
    progress::{Listener, Progress},
    setup::{Completed, load, resumed_device},
};

const MAX_CELLS: usize = 10_000;
/// Cells are played for at least so many times as long as it takes to write the grid.
const PLAY_PER_WRITE: u32 = 20;

/// The settings of `inoculate sweep`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sweep {
    /// Which episodes each cell plays, and where the sweep is written.
    pub batch: Batch,
    /// What is varied.
    pub axes: Vec<Axis>,
}

/// A setting and its values, parsed from `path=[value, ...]`.
///
/// The path is one that [`Node::set`] takes, or `model` or `adapter`.
#[derive(Clone, Debug)]
pub struct Axis {
    path: String,
    values: Vec<Node>,
    place: Place,
}

const NAMED_TWICE: &str = "this names a setting or a value twice";

impl FromStr for Axis {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let place = Source::inline("--over", text).place(0);
        let wrong = |why: &str| Problem::bad_input(why).at(&place);
        let (path, list) =
            text.split_once('=').ok_or_else(|| wrong("expected path=[value, ...]"))?;
        let values = Node::parse(&Source::inline("--over", list))?.items().to_vec();
        if values.is_empty() {
            return Err(wrong("expected a list of values in square brackets"));
        } else if values.iter().map(shown).collect::<IndexSet<_>>().len() < values.len() {
            return Err(wrong(NAMED_TWICE));
        }
        Ok(Self { path: path.trim().to_owned(), values, place })
    }
}

/// A value for each path.
type Settings = IndexMap<String, Node>;

impl Sweep {
    /// Checks every cell, and then plays those that the folder lacks. The scenario in the result is
    /// the first cell's.
    pub fn execute(
        &self,
        world: &mut World,
        base: &Draft,
        listener: Listener,
    ) -> Result<Completed<Grid>, Problem> {
        let batch = &self.batch;
        let split = self.batch.setup.split;
        let drafts =
            self.combinations()?.into_iter().map(|settings| Ok((vary(base, &settings)?, settings)));
        let drafts: Vec<(Draft, Settings)> = drafts.collect::<Result<_, Problem>>()?;
        let mut first: Option<Arc<Scenario>> = None;
        for (draft, settings) in &drafts {
            let name_cell =
                |_: &Problem| listener(Progress::Note(format!("In the cell {}:", label(settings))));
            first.get_or_insert(load(world, draft, split).inspect_err(name_cell)?);
        }
        let first = first.ok_or_else(|| Problem::bad_input("there are no cells"))?;
        let path = batch.setup.folder(world, "sweep", &first, listener)?;
        let manifest = batch.describe("sweep", base.manifest(&[], &Policies::default())?);
        let _folder = RunFolder::open(&path, &manifest, batch.setup.resume)?;

        let cell = |(_, settings): &(Draft, Settings)| Cell {
            folder: folder_name(settings),
            settings: settings.iter().map(|(path, value)| (path.clone(), shown(value))).collect(),
            summary: None,
        };
        let mut grid = Grid::new(drafts.iter().map(cell).collect());
        let mut next_write = Instant::now();
        let played = drafts.iter().enumerate().try_for_each(|(at, (draft, settings))| {
            // The grid grows with the cells, so writing it after each would take their square.
            let start = Instant::now();
            if start >= next_write {
                grid.write(&path)?;
                next_write = Instant::now() + start.elapsed() * PLAY_PER_WRITE;
            }
            let scenario = load(world, draft, split)?;
            let cell = path.join(&grid.cells[at].folder);
            // Each cell has its own manifest. One that has not begun follows those before it.
            if let device @ ResumedDevice(Some(_)) = resumed_device(&cell) {
                world.insert_resource(device);
            }
            let folder = batch.open(world, draft, &scenario, &cell)?;
            grid.cells[at].summary =
                Some(batch.play(world, &label(settings), &scenario, &folder, false, listener)?);
            Ok(())
        });
        played.and(grid.write(&path))?;
        Ok(Completed { folder: path, scenario: first, summary: grid })
    }

    fn combinations(&self) -> Result<Vec<Settings>, Problem> {
        self.axes.iter().try_fold(vec![Settings::new()], |so_far, Axis { path, values, place }| {
            if so_far[0].contains_key(path) {
                return Err(Problem::bad_input(NAMED_TWICE).at(place));
            } else if so_far.len() * values.len() > MAX_CELLS {
                let message = format!("the sweep is over the limit of {MAX_CELLS} cells");
                return Err(Problem::bad_input(message).at(place));
            }
            let extend = |settings: &Settings, value: &Node| {
                settings.clone().into_iter().chain([(path.clone(), value.clone())]).collect()
            };
            let extended = so_far
                .iter()
                .flat_map(|settings| values.iter().map(move |value| extend(settings, value)));
            Ok(extended.collect())
        })
    }
}

fn vary(base: &Draft, settings: &Settings) -> Result<Draft, Problem> {
    let mut draft = base.clone();
    for (path, value) in settings {
        match path.as_str() {
            "model" => use_model(&mut draft, &shown(value))?,
            "adapter" if value.name() == Some("None") => {}
            "adapter" => use_adapter(&mut draft, Path::new(&shown(value)))?,
            _ => draft.root.set_by("--over", &format!("{path}={value}"))?,
        }
    }
    Ok(draft)
}

fn shown(value: &Node) -> String {
    value.text().map_or_else(|| value.to_string(), str::to_owned)
}

fn label(settings: &Settings) -> String {
    settings.iter().map(|(path, value)| format!("{path}={value}")).collect::<Vec<_>>().join(" ")
}

/// A cell's folder is named after its settings, so that a sweep with more values finds it again.
fn folder_name(settings: &Settings) -> String {
    let values = settings.values().map(shown).collect::<Vec<_>>().join(" ").to_lowercase();
    let words = values.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words: String = words.collect::<Vec<_>>().join("-").chars().take(48).collect();
    format!("cells/{words}-{:012x}", Seed(0).named(&label(settings)).0 >> 16)
}
