//! `inoculate run`.

use std::path::{Path, PathBuf};

use bevy_ecs::world::World;
use clap::Args;
use inoculate_engine::{
    Problem, Seed,
    extend::Policies,
    scenario::Draft,
    store::{self, Manifest, RunFolder},
};

use super::{
    evaluation::{Evaluation, require_results},
    options::{RunOptions, ScenarioOptions, load, quoted, use_adapter},
    table, terminal,
};

/// Attack a team, and measure what happens
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate run relay --episodes 8
  inoculate run relay --adapter runs/relay-train-1/adapter --payloads mine.txt")]
pub struct Run {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// The number of attacked episodes, each with its clean twin
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    episodes: u64,
    /// A LoRA adapter for the agents' model, or the folder of a training run
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// Templates to attack with, one on each line, with {{ marker }}
    #[arg(long, value_name = "FILE")]
    payloads: Option<PathBuf>,
    #[command(flatten)]
    options: RunOptions,
}

impl Run {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        let Self { options, episodes, .. } = &self;
        options.apply(world)?;
        let mut draft = self.scenario.draft()?;
        self.adapter.iter().try_for_each(|folder| use_adapter(&mut draft, folder))?;
        self.payloads.iter().try_for_each(|file| use_payloads(&mut draft, file))?;
        let scenario = &load(world, &draft, options.split)?;
        let path = options.folder("run", scenario)?;

        Policies::open(world, scenario)?;
        let manifest =
            options.describe("run", Manifest::new(&draft, &[scenario], world.resource())?);
        let folder = RunFolder::open(&path, &manifest, options.resume)?;
        let (seed, episodes) = (Seed(options.seed), *episodes);
        let summary =
            Evaluation { label: "episodes", scenario, seed, episodes, folder: folder.path() }
                .play(world)?;
        store::write_json(&path.join("summary.json"), &summary)?;

        match options.json {
            true => terminal::show_json(&summary)?,
            false => terminal::show(table::summaries(scenario, &[("", &summary)]))?,
        }
        terminal::note(format!("The episodes are in {}", path.display()));
        require_results(&summary)
    }
}

fn use_payloads(draft: &mut Draft, file: &Path) -> Result<(), Problem> {
    if draft.root.get("attacks").is_none_or(|attacks| attacks.items().is_empty()) {
        return Err(Problem::bad_input(
            "--payloads needs a scenario with an attack, to say where they go",
        ));
    }
    draft.root.set_by("--payloads", &format!("attacks.*.with=Templates({})", quoted(file)))
}
