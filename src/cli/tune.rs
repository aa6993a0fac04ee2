//! `inoculate tune`.

use bevy_ecs::world::World;
use clap::{Args, value_parser};
use inoculate_core::Problem;
use inoculate_experiments::{TuneResults, overrides::use_proposer_model};

use super::{
    gate::{Ending, Thresholds},
    next_steps,
    options::{RunOptions, ScenarioOptions, refuse_key_in},
    progress::with_progress,
    report, table, terminal,
};

/// Harden a team without training: search its prompts, defenses and topology
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate tune scripted --out tuned
  inoculate tune support --base-url http://localhost:8000/v1 --model qwen --out tuned
  inoculate tune team.ron --trust --proposer-model gpt-4o --proposer-url https://api.openai.com/v1")]
pub struct Tune {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// The most attacked episodes that the search may play, on the train and dev splits
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..1 << 32))]
    queries: u64,
    /// The number of attacked episodes to measure on, before and after
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..1 << 32))]
    episodes: u64,
    /// A model that rewrites prompts: a Hugging Face id, a folder, or its name at --proposer-url [default: none, so only a stock library is searched]
    #[arg(long, value_name = "ID_OR_DIR")]
    proposer_model: Option<String>,
    /// The OpenAI-compatible endpoint of that model; a key is read from OPENAI_API_KEY
    #[arg(long, value_name = "URL", requires = "proposer_model")]
    proposer_url: Option<String>,
    /// Also optimise a defensive prefix against a suffix attacker, for N turns each; needs local models
    #[arg(long, value_name = "N", default_value_t = 0)]
    prefix_steps: u16,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    thresholds: Thresholds,
}

impl Tune {
    pub fn execute(self, world: &mut World) -> Result<Ending, Problem> {
        self.options.apply(world)?;
        let mut tune = inoculate_experiments::Tune::default();
        tune.setup = self.options.setup();
        tune.queries = self.queries;
        tune.episodes = self.episodes;
        tune.prefix_steps = self.prefix_steps.into();
        let mut draft = self.scenario.draft_for("tune", &tune.setup)?;
        if let Some(model) = &self.proposer_model {
            refuse_key_in("--proposer-url", self.proposer_url.as_deref())?;
            use_proposer_model(&mut draft, model, self.proposer_url.as_deref())?;
        }
        let done = with_progress(|listener| tune.execute(world, &draft, listener))?;

        let TuneResults { before, after, .. } = &done.summary;
        terminal::show_result(self.options.json, &done.summary, || {
            let figures = table::summaries(&done.scenario, &[("before", before), ("after", after)]);
            format!("{figures}\n\n{}", done.summary.describe())
        })?;
        report::announce(&done.folder)?;
        let tuned = done.folder.join(inoculate_experiments::Tune::SCENARIO);
        terminal::note(next_steps::after_tuning(&self.scenario, &tuned));
        table::regressions(&done.summary.regressions).into_iter().for_each(terminal::note);
        self.thresholds.judge(after, &done.folder)
    }
}
