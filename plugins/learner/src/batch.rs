//! Plays the groups of one step.

use bevy_ecs::{
    resource::Resource,
    system::{Query, Res, ResMut},
    world::World,
};
use inoculate_engine::{
    Problem, Seed,
    sim::{Arms, Case, Finished, Played, rollout},
};

use crate::{
    advantage::{compare, deviation},
    course::{Plan, SideAt},
    reward::{Credits, Signal, credit},
    settings::Camp,
};

/// The groups of this step, also those that were replaced for want of a gradient.
#[derive(Resource, Default)]
pub struct Batch(pub Vec<Group>);

/// Rollouts that share their task, victim, marker and choice of payload.
pub struct Group {
    pub task: usize,
    pub rollouts: Vec<Played>,
}

/// The episode that is learnt from. Where there is a twin, it only helps to judge this one.
pub fn episode(played: &Played) -> &Finished {
    played.episodes().next().expect("every case has an episode")
}

pub fn play(world: &mut World) -> Result<Batch, Problem> {
    let plan = world.resource::<Plan>().clone();
    let (grpo, mut groups) = (plan.grpo(), Vec::new());
    let mut wanted = grpo.tasks.0;
    for pass in 0..=usize::from(grpo.redraws) {
        let first = (plan.step * (usize::from(grpo.redraws) + 1) + pass) * grpo.tasks.0;
        let cases = (first..first + wanted).flat_map(|draw| cases(&plan, draw as u64));
        let mut played = Vec::new();
        rollout(world, &plan.scenario, cases, |done| {
            played.extend(done);
            Ok(())
        })?;

        let (start, mut played) = (groups.len(), played.into_iter().peekable());
        while let Some(task) = played.peek().and_then(|it| it.case.task) {
            groups.push(Group { task, rollouts: played.by_ref().take(grpo.group.0).collect() });
        }
        wanted = without_gradient(&plan, &groups[start..]);
    }
    Ok(Batch(groups))
}

fn cases(plan: &Plan, draw: u64) -> impl Iterator<Item = Case> {
    let (grpo, run) = (plan.grpo(), plan.seed.named("training"));
    let uses_twin =
        grpo.sides.iter().flat_map(|side| &side.reward).any(|term| term.of == Signal::Flip)
            || plan.scenario.attacks().iter().any(|attack| attack.goal.needs_twin());
    let is_clean = grpo.learns(Camp::Defenders, plan.step)
        && run.named("clean").nth(draw).fraction() < grpo.clean.0;
    let task = learnable_task(plan, run.named("learnable").nth(draw));
    let task = task.unwrap_or_else(|| run.named("task").deal(draw, plan.scenario.tasks().len()));

    let size = grpo.group.0 as u64;
    (draw * size..(draw + 1) * size).map(move |id| {
        let mut case = Case::new(run, id);
        (case.draw, case.task) = (draw, Some(task));
        case.arms = if is_clean {
            Arms::Clean
        } else if uses_twin {
            Arms::Both
        } else {
            Arms::Attacked
        };
        if !grpo.learns(Camp::Attacker, plan.step) {
            // One attack, and many replies to it.
            case.attacker = Case::new(run, draw * size).attacker;
        }
        case
    })
}

/// Now and then, a task that has been seen, with a chance in proportion to its rewards' spread.
fn learnable_task(plan: &Plan, seed: Seed) -> Option<usize> {
    if seed.fraction() >= plan.grpo().learnable.0 {
        return None;
    }
    let mut left = seed.named("which").fraction() * plan.spreads.values().sum::<f64>();
    let reached = plan.spreads.iter().find(|(_, spread)| {
        left -= **spread;
        left < 0.0
    });
    reached.map(|(task, _)| *task)
}

fn without_gradient(plan: &Plan, groups: &[Group]) -> usize {
    let mut is_flat = vec![true; groups.len()];
    for side in plan.grpo().sides.iter().filter(|side| plan.grpo().learns(side.plays, plan.step)) {
        let mut credits = credit(side, groups, plan.done());
        compare(side, &mut credits);
        credits.iter().for_each(|it| is_flat[it.group] &= it.advantage == 0.0);
    }
    is_flat.into_iter().filter(|&flat| flat).count()
}

/// Remembers how far the defenders' rewards lay apart on each task.
pub fn note_spread(mut plan: ResMut<Plan>, batch: Res<Batch>, sides: Query<(&SideAt, &Credits)>) {
    let defenders = sides.iter().filter(|(side, _)| plan.side(side).plays == Camp::Defenders);
    let Some((_, credits)) = defenders.min_by_key(|(side, _)| side.0) else { return };
    if plan.grpo().learnable.0 == 0.0 {
        return;
    }
    for group in credits.0.chunk_by(|one, other| one.group == other.group) {
        let rewards: Vec<f64> = group.iter().map(|credit| credit.reward).collect();
        plan.spreads.insert(batch.0[group[0].group].task, deviation(&rewards));
    }
}
