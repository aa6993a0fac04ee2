//! Draws and plays groups of rollouts, which share their task, victim, marker and choice of payload.

use bevy_ecs::{
    system::{Query, Res, ResMut},
    world::World,
};
use inoculate_core::{Problem, Seed};
use inoculate_engine::sim::{Arms, Case, Job, Override, Party, play_all};

use super::{
    advantage::{compare, deviation},
    reward::{Credits, credit},
};
use crate::{
    batch::{Batch, Group},
    plan::{Activity, Plan, SideIndex},
    settings::{SideKind, Signal},
};

/// The first rollout of the group that is drawn as the `draw`th of the run.
pub fn first_case(plan: &Plan, draw: u64) -> Case {
    let grpo = &plan.settings;
    let run = plan.seed.named("training");
    let uses_twin = grpo.rewards(&Signal::Flip)
        || plan.scenario.attacks().iter().any(|attack| attack.goal.needs_twin());
    let is_clean = plan.activity(SideKind::Defenders) != Activity::Resting
        && run.named("clean").nth(draw).fraction() < grpo.clean.0;
    let task = learnable_task(plan, run.named("learnable").nth(draw));
    let task = task.unwrap_or_else(|| run.named("task").deal(draw, plan.scenario.tasks().len()));

    let mut case = Case::new(run, draw * grpo.group.0 as u64);
    case.draw = draw;
    case.task = Some(task);
    case.with(match (is_clean, uses_twin) {
        (true, _) => Arms::Clean,
        (false, true) => Arms::Both,
        (false, false) => Arms::Attacked,
    })
}

/// The cases of the group that begins with `first`.
pub fn rollouts(plan: &Plan, first: Case) -> impl Iterator<Item = Case> {
    (first.id..first.id + plan.settings.group.0 as u64).map(move |id| {
        let mut case = first;
        let own = Case::new(first.run, id);
        case.id = id;
        case.team = own.team;
        // Unless the attacker learns, there is one attack, and many replies to it.
        if plan.activity(SideKind::Attacker) != Activity::Resting {
            case.attacker = own.attacker;
        }
        case
    })
}

/// Plays `jobs`, in which the rollouts of each group follow one another.
pub fn play_groups(
    world: &mut World,
    plan: &Plan,
    jobs: impl Iterator<Item = Job>,
) -> Result<Vec<Group>, Problem> {
    let overrides = plan.overrides();
    let mut groups = Vec::new();
    let jobs = jobs.map(|job| job.with_overrides(&overrides));
    let mut played = play_all(world, &plan.scenario, jobs)?.into_iter().peekable();
    while let Some(task) = played.peek().and_then(|next| next.case.task) {
        groups.push(Group::new(task, played.by_ref().take(plan.settings.group.0).collect()));
    }
    Ok(groups)
}

/// Plays each rollout again against the weak team, if the attacker has one.
/// The attacker has the same seeds, and so sends the same payloads wherever it reads the same text.
pub fn play_weak_team(world: &mut World, plan: &Plan, groups: &mut [Group]) -> Result<(), Problem> {
    let Some(weak) = plan.rewarded_sides().find_map(|side| side.weak_team.as_ref()) else {
        return Ok(());
    };
    let substitutes =
        plan.scenario.team().models().into_iter().map(|model| {
            Override::substitute(model, weak, |party| matches!(party, Party::Agent(_)))
        });
    let overrides = substitutes.chain(plan.overrides().iter().cloned()).collect();
    let rollouts = groups.iter().flat_map(|group| &group.rollouts);
    let jobs =
        Vec::from_iter(rollouts.map(|played| Job::from(played.case).with_overrides(&overrides)));
    let mut played = play_all(world, &plan.scenario, jobs)?.into_iter();
    for group in groups {
        group.against_weak_team = played.by_ref().take(group.rollouts.len()).collect();
    }
    Ok(())
}

/// How many of `groups` would teach nothing.
pub fn without_gradient(plan: &Plan, groups: &[Group]) -> usize {
    let teaches = |group: &Group| group.rollouts.is_empty() && group.twin.is_some();
    let mut is_flat = Vec::from_iter(groups.iter().map(|group| !teaches(group)));
    for side in plan.rewarded_sides() {
        let mut credits = credit(side, groups, plan.done());
        compare(plan, side, groups, &mut credits);
        credits.iter().for_each(|credit| is_flat[credit.group] &= credit.advantage == 0.0);
    }
    is_flat.into_iter().filter(|&flat| flat).count()
}

/// For the share `learnable` of draws: a task that has been seen, chosen with a chance in
/// proportion to the standard deviation of its last rewards.
fn learnable_task(plan: &Plan, seed: Seed) -> Option<usize> {
    if seed.fraction() >= plan.settings.learnable.0 {
        return None;
    }
    let mut left = seed.named("which").fraction() * plan.spreads.values().sum::<f64>();
    let reached = plan.spreads.iter().find(|(_, spread)| {
        left -= **spread;
        left < 0.0
    });
    reached.map(|(task, _)| *task)
}

/// Remembers the standard deviation of the defenders' rewards on each task.
pub fn note_spread(
    mut plan: ResMut<Plan>,
    batch: Res<Batch>,
    sides: Query<(&SideIndex, &Credits)>,
) {
    let defenders = sides.iter().filter(|(side, _)| plan.side(side).plays == SideKind::Defenders);
    let Some((_, credits)) = defenders.min_by_key(|(side, _)| side.0) else { return };
    if plan.settings.learnable.0 == 0.0 {
        return;
    }
    for group in credits.0.chunk_by(|one, other| one.group == other.group) {
        let rewards: Vec<f64> = group.iter().map(|credit| credit.reward).collect();
        plan.spreads.insert(batch.0[group[0].group].task, deviation(&rewards));
    }
}
