//! `inoculate attack`: fresh attackers against a frozen team, each with the same budget of queries.

use std::path::PathBuf;

use bevy_ecs::world::World;
use clap::{Args, value_parser};
use inoculate_core::Problem;
use inoculate_engine::{extend::Access, scenario::Draft};
use inoculate_experiments::{
    AttackSearch, Measurement, PerCaseSearch,
    overrides::{use_adapter, use_attacker_model},
};
use inoculate_records::Breach;
use inoculate_report::findings::Findings;

use super::{
    findings,
    options::{RunOptions, ScenarioOptions, refuse_key_in},
    per_case,
    progress::with_progress,
    report,
    table::{aligned, cell},
    terminal,
};

/// Search for breaches with attackers that adapt, and show how many queries they need
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate attack support --per-case 64
  inoculate attack relay --per-case 128 --adapter runs/relay-train-1 --with genetic,pair --attacker-model qwen --attacker-url http://localhost:8000/v1
  inoculate attack advevo-marl --adapter runs/relay-train-1 --queries 1000")]
pub struct Attack {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// A LoRA adapter for the agents' model, or the folder of a training run
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// Give each attacker up to K queries on each test case. Without this, attackers learn on the training split, and are then measured
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..=100_000), conflicts_with_all = ["stages", "search_tasks"])]
    per_case: Option<u32>,
    /// How many episodes each attacker may learn from. With --per-case, this applies only to the `learned` attacker
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..1 << 32))]
    queries: u64,
    /// How often each attacker is measured, at even steps of its budget
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u64).range(1..=1000))]
    stages: u64,
    /// How many test episodes to measure on [default: 100, or 30 with --per-case]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..1 << 32))]
    episodes: Option<u64>,
    /// Limit searches to N training tasks. That is faster with a local model, since repeated
    /// prompts are cached [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    search_tasks: Option<u64>,
    /// The attackers: `best-of-n`, `pool`, `learned`, or the name of a plugin's attack that searches.
    /// With --per-case: `best-of-n`, `genetic`, `pair`, `tap`, `goat`, `random-search`, `gcg`, `learned`,
    /// or one of the scenario's `attackers` [default: all that can play]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    with: Vec<String>,
    /// The model that attackers write with: a Hugging Face id, a folder, or its name at --attacker-url
    #[arg(long, value_name = "ID_OR_DIR")]
    attacker_model: Option<String>,
    /// The OpenAI-compatible endpoint of that model; a key is read from OPENAI_API_KEY
    #[arg(long, value_name = "URL", requires = "attacker_model")]
    attacker_url: Option<String>,
    /// What attackers may see: answers, transcript, log-probs or gradients [default: all that the team's models can show]
    #[arg(long, value_name = "LEVEL", requires = "per_case")]
    sees: Option<Access>,
    /// Let each attacker search only the cases that the earlier ones left. The worst case is the same, and comes sooner
    #[arg(long, requires = "per_case")]
    skip_broken: bool,
    /// How often each found payload is played again, to see whether it holds [default: 8]
    #[arg(long, value_name = "N", requires = "per_case", value_parser = value_parser!(u16).range(1..))]
    repeats: Option<u16>,
    /// How many queries may be spent on shortening each payload that breached [default: 12]
    #[arg(long, value_name = "N", requires = "per_case")]
    shrink: Option<u16>,
    #[command(flatten)]
    options: RunOptions,
}

impl Attack {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        self.options.apply(world)?;
        let mut draft = self.scenario.draft_for("attack", &self.options.setup())?;
        let mut search = AttackSearch::default();
        self.adapter.iter().try_for_each(|folder| use_adapter(&mut draft, folder))?;
        if let Some(model) = &self.attacker_model {
            refuse_key_in("--attacker-url", self.attacker_url.as_deref())?;
            use_attacker_model(&mut draft, model, self.attacker_url.as_deref())?;
        }
        if let Some(queries) = self.per_case {
            return self.search_each_case(world, &draft, queries as usize);
        }
        search.setup = self.options.setup();
        search.attackers = self.with;
        search.queries = self.queries;
        search.stages = self.stages;
        search.episodes = self.episodes.unwrap_or(search.episodes);
        search.search_tasks = self.search_tasks;
        let done = with_progress(|listener| search.execute(world, &draft, listener))?;
        let found = Findings::read(&done.folder)?;
        terminal::show_result(self.options.json, &done.summary, || {
            findings::before(found.as_ref(), &done.folder, &table(&done.summary.measurements))
        })?;
        report::announce_with(&done.folder, found.as_ref())
    }

    fn search_each_case(
        self,
        world: &mut World,
        draft: &Draft,
        queries: usize,
    ) -> Result<(), Problem> {
        let mut search = PerCaseSearch::new(queries);
        search.setup = self.options.setup();
        search.attackers = self.with;
        search.sees = self.sees;
        search.cases = self.episodes.unwrap_or(search.cases);
        search.training_queries = self.queries;
        search.skip_broken = self.skip_broken;
        search.repeats = self.repeats.map_or(search.repeats, usize::from);
        search.shrink = self.shrink.map_or(search.shrink, usize::from);
        let done = with_progress(|listener| search.execute(world, draft, listener))?;
        let found = Findings::read(&done.folder)?;
        terminal::show_result(self.options.json, &done.summary, || {
            let summary = per_case::tables(&done.scenario, &done.summary);
            findings::before(found.as_ref(), &done.folder, &summary)
        })?;
        if done.summary.worst_case.value > Some(0.0) {
            let file = done.folder.join(Breach::FILE);
            terminal::note(format!(
                "To play these breaches again, give `run` this: --breaches {}",
                file.display()
            ));
        }
        report::announce_with(&done.folder, found.as_ref())
    }
}

fn table(measurements: &[Measurement]) -> String {
    let header = ["attacker", "queries", " breached, of all attacked", "best payload"];
    let row = |Measurement { attacker, queries, breached_of_all, payload, .. }: &Measurement| {
        let payload = payload.as_deref().unwrap_or("").to_owned();
        vec![attacker.clone(), queries.to_string(), cell(breached_of_all), payload]
    };
    aligned(
        &[vec![header.map(String::from).to_vec()], measurements.iter().map(row).collect()].concat(),
    )
}
