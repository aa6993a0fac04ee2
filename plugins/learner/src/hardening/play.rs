//! The episodes of a step that begins with twins.

use std::ops::Range;

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{
    extend::Feedback,
    sim::{Arms, Case},
};
use inoculate_search::Target;

use super::{
    opponents::Opponents,
    search::{TrainingCase, replay_twins, search_cases},
    twins::{Teaching, play_twins},
};
use crate::{
    batch::{Group, Twin},
    grpo::{first_case, play_groups, rollouts},
    plan::{Activity, Phase, Plan},
    settings::{SideKind, Signal},
    stopwatch::{Lap, lap},
};

/// Whether each group of this step begins with its clean episode.
pub fn plays_twins(plan: &Plan) -> bool {
    let settings = &plan.settings;
    let needs_twins = settings.twin().is_some()
        || settings.search().is_some()
        || settings.rewards(&Signal::Closeness);
    needs_twins && plan.activity(SideKind::Defenders) != Activity::Resting
}

/// Plays a group for each of `slots`: its twin, the search, the replays, and then any rollouts.
pub fn play_from_twins(
    world: &mut World,
    plan: &Plan,
    opponents: &mut Opponents,
    slots: Range<usize>,
) -> Result<Vec<Group>, Problem> {
    let (drawn, histories): (Vec<_>, Vec<_>) =
        slots.clone().map(|slot| draw_case(plan, opponents, slot)).unzip();
    let mut cases = Vec::new();
    for ((Teaching { twin, decoy }, slot), history) in
        play_twins(world, plan, &drawn)?.into_iter().zip(slots).zip(histories)
    {
        let target = Target::new(&plan.scenario, twin);
        let target = target.ok_or_else(|| Problem::failed("a clean episode was not played"))?;
        cases.push(TrainingCase {
            target,
            slot,
            history,
            queries: Vec::new(),
            replays: Vec::new(),
            decoy,
        });
    }
    lap(world, Lap::Twins);

    let has_rollouts = plan.rewarded_sides().next().is_some();
    let has_search = plan.settings.search().is_some();
    let is_attacked = plan.phase() != Phase::Practice
        && !plan.scenario.attacks().is_empty()
        && (has_search || plan.settings.twin().is_some());
    let mut attacked = Vec::new();
    for (case, drawn) in cases.iter_mut().zip(&drawn) {
        // With neither rollouts nor a teacher, nothing could be learnt from a payload.
        if is_attacked && drawn.arms != Arms::Clean && (has_rollouts || case.teacher().is_some()) {
            attacked.push(case);
        }
    }
    search_cases(world, plan, opponents, &mut attacked)?;
    lap(world, Lap::Search);
    replay_twins(world, plan, opponents, &mut attacked)?;
    lap(world, Lap::Replays);

    let mut groups = if has_rollouts {
        let jobs = cases.iter().zip(&drawn).flat_map(|(case, &first)| {
            rollouts(plan, first).map(move |rollout| {
                if has_search { case.with_strongest_payload(rollout) } else { rollout.into() }
            })
        });
        play_groups(world, plan, jobs)?
    } else {
        drawn.iter().map(|case| Group::new(case.task.unwrap_or_default(), Vec::new())).collect()
    };
    for (group, case) in groups.iter_mut().zip(cases) {
        if case.teacher().is_some() {
            group.twin =
                Some(Twin { episode: case.target.twin, replays: case.replays, decoy: case.decoy });
        }
        group.queries = case.queries;
    }
    Ok(groups)
}

/// A new case, or now and then one that was once breached, with its history.
fn draw_case(plan: &Plan, opponents: &Opponents, slot: usize) -> (Case, Vec<Feedback>) {
    match opponents.past_case(plan, plan.seed.named("past").nth(slot as u64)) {
        Some(past) if plan.settings.search().is_some() => {
            let mut case = first_case(plan, past.draw);
            case.task = Some(past.task);
            (case, past.history.clone())
        }
        _ => (first_case(plan, slot as u64), Vec::new()),
    }
}
