//! `inoculate check`.

use std::sync::Arc;

use bevy_ecs::world::World;
use clap::Args;
use inoculate_engine::{
    Problem, Scenario, Split,
    config::Registry,
    extend::Blame,
    sim::{Played, rehearse},
};
use inoculate_learner::Grpo;

use super::{options::ScenarioOptions, table::aligned, terminal};

/// Find the faults of a scenario, without loading or calling a model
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
        let draft = self.scenario.draft()?;
        let mut try_split = |split| -> Result<_, Problem> {
            let scenario = Arc::new(draft.load(world.resource::<Registry>(), split)?);
            let played = rehearse(world, &scenario)?;
            let errors = played.iter().flat_map(Played::records).filter_map(|it| it.error.as_ref());
            let broken =
                errors.filter(|it| it.blame == Blame::Machinery).map(|it| &it.message).min();
            match broken {
                Some(cause) => Err(Problem::bad_input(cause)),
                None => Ok((played, scenario)),
            }
        };
        let (played, scenario) = try_split(Split::Test)?;
        let mut rows = describe(&scenario, &played);
        if let Some(grpo) = scenario.training::<Grpo>() {
            let (played, training) = try_split(Split::Train)?;
            let calls = (calls_an_episode(&played) * grpo.rollouts() as f64).round();
            let (steps, tasks) = (grpo.steps(), training.tasks().len());
            rows.push((
                "training",
                format!("{steps} steps on {tasks} tasks, about {calls} model calls"),
            ));
        }
        if self.mermaid {
            return terminal::show(scenario.team().mermaid().trim_end());
        }
        let rows: Vec<_> =
            rows.into_iter().map(|(label, text)| vec![format!("  {label}"), text]).collect();
        terminal::show(format!("{} is sound.\n{}", scenario.name(), aligned(&rows)))
    }
}

fn calls_an_episode(played: &[Played]) -> f64 {
    let episodes = played.iter().filter_map(|it| it.episodes().next());
    episodes.map(|episode| episode.exchanges.len()).sum::<usize>() as f64 / played.len() as f64
}

fn describe(scenario: &Scenario, played: &[Played]) -> Vec<(&'static str, String)> {
    let members = scenario.team().members();
    let edges: usize = members.iter().map(|member| member.peers.len()).sum();
    let listed = |names: Vec<&str>| if names.is_empty() { "none".into() } else { names.join(", ") };
    let calls = calls_an_episode(played);
    vec![
        ("team", format!("{} agent(s), {edges} edge(s)", members.len())),
        ("tasks", format!("{} in the test split", scenario.tasks().len())),
        ("attacks", listed(scenario.attacks().iter().map(|it| it.name.as_str()).collect())),
        ("defenses", listed(scenario.defenses().iter().map(|it| it.with.name()).collect())),
        ("model calls", format!("about {calls:.0} an episode, and as many for its twin")),
    ]
}
