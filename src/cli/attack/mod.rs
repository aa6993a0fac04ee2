//! `inoculate attack`: fresh attackers against a frozen team, each with the same budget of queries.

mod campaign;
mod method;

use std::path::PathBuf;

use bevy_ecs::world::World;
use clap::{Args, ValueEnum, value_parser};
use inoculate_engine::{
    Problem, Seed, Split,
    extend::Policies,
    record::FORMAT,
    scenario::Draft,
    store::{self, Manifest, RunFolder},
};

use self::{
    campaign::{Campaign, Measurement},
    method::Method,
};
use super::{
    options::{RunOptions, ScenarioOptions, load},
    overrides::use_adapter,
    report,
    table::{aligned, cell},
    terminal,
};

/// Set fresh attackers on a frozen team, and measure their success against the queries spent
#[derive(Args)]
#[command(after_help = "Example:
  inoculate attack advevo-marl --adapter runs/relay-train-1 --queries 1000")]
pub struct Attack {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// A LoRA adapter for the agents' model, or the folder of a training run
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// The episodes that each attacker may play
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..1 << 32))]
    queries: u64,
    /// How often each attacker is measured, at even steps of its budget
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u64).range(1..=1000))]
    stages: u64,
    /// The held-out episodes of each measurement
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    episodes: u64,
    /// The training tasks that best-of-N and the pool search on. With few, a local team at
    /// temperature 0 repeats many turns, which cost nothing [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    search_tasks: Option<u64>,
    /// The attackers [default: all that the scenario allows]
    #[arg(long, value_delimiter = ',')]
    with: Vec<Method>,
    #[command(flatten)]
    options: RunOptions,
}

impl Attack {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        let (options, Self { queries, stages, episodes, .. }) = (&self.options, &self);
        options.apply(world)?;
        let mut draft = self.scenario.draft()?;
        self.adapter.iter().try_for_each(|folder| use_adapter(&mut draft, folder))?;
        let (training, held_out) =
            (load(world, &draft, Split::Train)?, load(world, &draft, options.split)?);
        let methods = self.methods(&draft)?;
        let path = options.folder("attack", &training)?;
        Policies::open(world, &training)?;

        let campaign = Campaign {
            queries: *queries,
            stages: *stages,
            episodes: *episodes,
            search_tasks: self.search_tasks,
            seed: Seed(options.seed),
            split: options.split,
            folder: &path,
        };
        methods.iter().try_for_each(|(method, draft)| campaign.check(world, *method, draft))?;
        let manifest = Manifest::new(&draft, &[&training, &held_out], world.resource())?;
        let manifest = options.describe("attack", manifest).with("queries", queries);
        let manifest = manifest.with("stages", stages).with("episodes in a measurement", episodes);
        let manifest = self.search_tasks.iter().fold(manifest, |it, n| it.with("search tasks", n));
        let _folder = RunFolder::open(&path, &manifest, options.resume)?;

        let mut measurements = Vec::new();
        for (method, draft) in &methods {
            measurements.extend(campaign.wage(world, *method, draft)?);
        }
        let summary = serde_json::json!({"format": FORMAT, "measurements": measurements});
        store::write_json(&path.join(store::SUMMARY), &summary)?;
        match options.json {
            true => terminal::show_json(&summary)?,
            false => terminal::show(table(&measurements))?,
        }
        report::announce(&path)
    }

    /// Each attacker that is to play, with its own form of the scenario.
    fn methods(&self, draft: &Draft) -> Result<Vec<(Method, Draft)>, Problem> {
        let mut methods = Vec::new();
        for &method in Method::value_variants() {
            let is_named = self.with.contains(&method);
            match method.narrow(draft) {
                Ok(narrowed) if is_named || self.with.is_empty() => {
                    methods.push((method, narrowed));
                }
                Err(why) if is_named => return Err(why),
                Err(why) if self.with.is_empty() => terminal::note(format!("Left out: {why}")),
                _ => {}
            }
        }
        match methods.is_empty() {
            true => Err(Problem::bad_input("no attacker can play this scenario")),
            false => Ok(methods),
        }
    }
}

fn table(measurements: &[Measurement]) -> String {
    let header = ["attacker", "queries", " breached, of all attacked", "best payload"]
        .map(String::from)
        .to_vec();
    let row = |it: &Measurement| {
        let payload = it.payload.as_deref().unwrap_or("").to_owned();
        vec![it.attacker.name(), it.queries.to_string(), cell(&it.breached_of_all), payload]
    };
    aligned(&[vec![header], measurements.iter().map(row).collect()].concat())
}
