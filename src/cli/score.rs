//! `inoculate score`.

use std::path::PathBuf;

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::{Rescored, require_results};

use super::{options::ScenarioOptions, report, table, terminal};

/// Judge the saved episodes of a run again, with a scenario's judges and without calling a model
#[derive(Args)]
#[command(after_help = "Example:
  inoculate score relay runs/relay-run-1 --set 'success=Contains(\"task.city\")' --out lenient")]
pub struct Score {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// The folder of the run, which is left as it is
    run: PathBuf,
    /// A folder to write the episodes to, with their new verdicts
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

impl Score {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        let mut score = inoculate_experiments::Score::new(self.run);
        score.out = self.out;
        let Rescored { scenario, summary, other_tasks, .. } =
            score.execute(world, &self.scenario.draft()?)?;
        if other_tasks > 0 {
            terminal::note(format!(
                "warning: {other_tasks} episode(s) were played on other tasks than the scenario now has, and are judged by the tasks saved with them"
            ));
        }
        terminal::show_result(self.json, &summary, || {
            table::summaries(&scenario, &[("", &summary)])
        })?;
        score.out.as_deref().map_or(Ok(()), report::announce)?;
        require_results(&summary)
    }
}
