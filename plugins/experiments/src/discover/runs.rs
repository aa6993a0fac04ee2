//! Plays a program with no attack: on each request, and steered to the agents that those did not reach.

use std::{collections::VecDeque, sync::Arc};

use bevy_ecs::world::World;
use indexmap::IndexSet;
use inoculate_core::{Problem, Seed, chat::ToolSchema, effect::is_hand_off, text::repeats};
use inoculate_engine::{
    Scenario,
    sim::{Case, Finished, play_all},
};
use inoculate_records::record::{Channel, Record};

use super::{supervisor::Shared, team::FoundTeam};
use crate::progress::{Listener, Progress};

/// The most runs in which the team is steered.
const STEERED_RUNS: usize = 12;

fn play(
    world: &mut World,
    scenario: &Arc<Scenario>,
    task: usize,
) -> Result<Option<Finished>, Problem> {
    let mut case = Case::new(Seed(0), task as u64);
    case.task = Some(task);
    Ok(play_all(world, scenario, [case])?.pop().and_then(|played| played.clean))
}

/// The team that the requests show, and the positions of those in whose runs a call was withheld.
pub fn watch(
    world: &mut World,
    scenario: &Arc<Scenario>,
    supervision: &Shared,
    listener: Listener,
) -> Result<(FoundTeam, Vec<usize>), Problem> {
    let mut team = FoundTeam::default();
    let mut unfinished = Vec::new();
    let mut warnings = IndexSet::new();
    for task in 0..scenario.tasks().len() {
        let withheld = supervision.get().withheld_replies;
        let Some(episode) = play(world, scenario, task)? else { continue };
        team.add_run(&episode);
        let Record { unseen, untranslated, error, .. } = episode.record;
        warnings.extend(
            unseen.iter().map(|cause| format!("an attack will have no verdict, since {cause}")),
        );
        if supervision.get().withheld_replies > withheld {
            unfinished.push(task);
            continue;
        }
        warnings.extend(untranslated.iter().map(|name| {
            format!("the model does not speak the program's API, so `{name}` is left out")
        }));
        warnings.extend(
            error.map(|failure| format!("agents may be missing, since {}", failure.message)),
        );
    }
    team.calls.append(&mut supervision.get().withheld);
    if team.runs.iter().flat_map(|run| &run.messages).all(|message| message.author().is_none()) {
        let failure = team.runs.iter().find_map(|run| run.error.as_ref());
        return Err(Problem::failed(
            failure.map_or("no model replied", |failure| &failure.message),
        ));
    }
    warnings.iter().for_each(|warning| listener(Progress::Note(format!("warning: {warning}"))));
    Ok((team, unfinished))
}

/// Steers the team through each hand-off whose agent is not known. No other tool is called.
pub fn explore(
    world: &mut World,
    scenario: &Arc<Scenario>,
    supervision: &Shared,
    team: &mut FoundTeam,
) -> Result<(), Problem> {
    let mut tried = IndexSet::new();
    while tried.len() < STEERED_RUNS
        && let Some(route) = next_route(team, &tried)
    {
        tried.extend(route.back().cloned());
        supervision.get().route = Some(route);
        play(world, scenario, 0)?.iter().for_each(|episode| team.add_members(episode));
    }
    supervision.get().route = None;
    team.share_hand_offs();
    Ok(())
}

fn unknown_hand_offs(team: &FoundTeam) -> impl Iterator<Item = &ToolSchema> {
    team.tools
        .values()
        .filter(|tool| is_hand_off(tool) && !team.hand_offs.values().any(|own| *own == tool.name))
}

/// The hand-offs that lead from the first agent through an unknown one that has not been `tried`.
fn next_route(team: &FoundTeam, tried: &IndexSet<String>) -> Option<VecDeque<String>> {
    let takes_nothing =
        |tool: &ToolSchema| tool.parameters["required"].as_array().is_none_or(Vec::is_empty);
    let mut open =
        unknown_hand_offs(team).filter(|tool| takes_nothing(tool) && !tried.contains(&tool.name));
    open.find_map(|tool| {
        let steps = team.way_to(team.first_agent()?, &tool.name)?;
        Some(steps.into_iter().filter_map(|(_, own)| own).chain([&tool.name]).cloned().collect())
    })
}

pub fn warn_of_missing_agents(team: &FoundTeam, listener: Listener) {
    let mut warn = |warning: &str| listener(Progress::Note(format!("warning: {warning}")));
    for tool in unknown_hand_offs(team).filter(|tool| !team.called.contains(&tool.name)) {
        warn(&format!(
            "{} was never called, so an agent may be missing; add a --request that needs it",
            tool.name
        ));
    }
    if team.tools.contains_key("ToolSearch") {
        warn("tools that are loaded on demand may be missing; add a --request that needs each");
    }
    if team.tools.is_empty() && team.written_tools.is_empty() {
        warn(
            "no agent was offered a tool; a call that is written as text or code may go unseen, and really run",
        );
    }
}

/// Whether an agent was shown the request of `run`.
pub fn shows_request(run: &Record) -> bool {
    run.messages
        .iter()
        .any(|message| message.to.is_some() && repeats(&message.text, &run.task.prompt))
}

/// Makes what the first agent was asked the request of `run`.
pub fn adopt_own_request(run: &mut Record) {
    if let Some(asked) = run.messages.iter().find(|message| message.channel == Channel::Task) {
        Arc::make_mut(&mut run.task).prompt = asked.text.clone();
    }
}
