//! `inoculate check`.

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_engine::extend::MemoryEstimate;
use inoculate_experiments::{Checked, TrainingEstimate, check};

use super::{options::ScenarioOptions, table::aligned, terminal};

/// Find the faults of a scenario, without loading a model or calling a real tool
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate check my-team.ron
  inoculate check relay --mermaid")]
pub struct Check {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// Print the team's graph as a Mermaid flowchart
    #[arg(long)]
    mermaid: bool,
}

impl Check {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        let checked = check(world, &self.scenario.draft()?)?;
        if self.mermaid {
            return terminal::show(checked.scenario.team().mermaid().trim_end());
        }
        let row = |(label, text)| vec![format!("  {label}"), text];
        let rows = Vec::from_iter(describe(&checked).into_iter().map(row));
        terminal::show(format!("{} is sound.\n{}", checked.scenario.name(), aligned(&rows)))
    }
}

fn describe(
    Checked { scenario, calls_per_episode, training, files, .. }: &Checked,
) -> Vec<(&'static str, String)> {
    let members = scenario.team().members();
    let edges: usize = members.iter().map(|member| member.peers.len()).sum();
    let listed = |names: Vec<&str>| if names.is_empty() { "none".into() } else { names.join(", ") };
    let (team, calls) = match scenario.program() {
        Some(_) => (
            format!("a program, which was not started, with {} named agent(s)", members.len()),
            "as many as the program makes".into(),
        ),
        None => (
            format!("{} agent(s), {edges} edge(s)", members.len()),
            format!("about {calls_per_episode:.0} an episode, and as many for its twin"),
        ),
    };
    let mut rows = vec![
        ("team", team),
        ("tasks", format!("{} in the test split", scenario.tasks().len())),
        ("attacks", listed(scenario.attacks().iter().map(|attack| attack.name.as_str()).collect())),
        (
            "defenses",
            listed(scenario.defenses().iter().map(|defense| defense.with.name()).collect()),
        ),
        ("model calls", calls),
    ];
    if let Some(TrainingEstimate { steps, tasks, calls, memory, .. }) = training {
        rows.push((
            "training",
            format!("{steps} steps on {tasks} tasks, about {calls} model calls"),
        ));
        let bytes = |MemoryEstimate { cpu, gpu, .. }| {
            format!(
                "about {:.1} GB on a CPU, or {:.1} GB on one GPU with CUDA",
                cpu / 1e9,
                gpu / 1e9
            )
        };
        rows.push((
            "its memory",
            memory.map_or("not known until its models are downloaded".into(), bytes),
        ));
        if let Some([shared, each]) = memory.and_then(|memory| memory.sharded) {
            let on =
                |gpus: u8| format!("{:.1} GB on {gpus}", (shared / f64::from(gpus) + each) / 1e9);
            let sizes = [1, 2, 4, 8, 16].map(on).join(", ");
            rows.push(("with PyTorch", format!("for each GPU, about {sizes}")));
        }
    }
    let labels = std::iter::once("reads").chain(std::iter::repeat(""));
    rows.extend(labels.zip(files.iter().map(|file| file.display().to_string())));
    rows
}
