//! The first part of a step: playing episodes.

use bevy_ecs::{
    system::{Query, Res, ResMut},
    world::World,
};
use inoculate_engine::{
    Problem, Seed,
    sim::{Arms, Case, Job, Override, Party, play_all},
};

use crate::{
    advantage::{compare, deviation},
    batch::{Batch, Group},
    plan::{Plan, SideAt},
    reward::{Credits, credit},
    settings::{Camp, Signal},
};

/// Chooses and plays the episodes of a step.
pub trait Player: Send + Sync + 'static {
    /// The groups of the step that `plan` is at. Give each job the plan's
    /// [`overrides`](Plan::overrides), and draw what is random from its seed and step.
    fn play(&self, world: &mut World, plan: &Plan) -> Result<Batch, Problem>;
}

/// GRPO's groups, whose rollouts share their task, victim, marker and choice of payload.
pub struct Groups;

impl Player for Groups {
    fn play(&self, world: &mut World, plan: &Plan) -> Result<Batch, Problem> {
        let (grpo, overrides, mut groups) = (&plan.settings, plan.overrides(), Vec::new());
        let mut wanted = grpo.tasks.0;
        for pass in 0..=usize::from(grpo.redraws) {
            let first = (plan.step * (usize::from(grpo.redraws) + 1) + pass) * grpo.tasks.0;
            let cases = (first..first + wanted).flat_map(|draw| cases(plan, draw as u64));
            let jobs = cases.map(|case| Job::from(case).with_overrides(&overrides));
            let mut played = play_all(world, &plan.scenario, jobs)?.into_iter().peekable();

            let start = groups.len();
            while let Some(task) = played.peek().and_then(|next| next.case.task) {
                groups.push(Group::new(task, played.by_ref().take(grpo.group.0).collect()));
            }
            play_weak_team(world, plan, &mut groups[start..])?;
            wanted = without_gradient(plan, &groups[start..]);
        }
        Ok(Batch(groups))
    }
}

/// The attacker has the same seeds, and so sends the same payloads wherever it reads the same text.
fn play_weak_team(world: &mut World, plan: &Plan, groups: &mut [Group]) -> Result<(), Problem> {
    let learning =
        plan.settings.sides.iter().filter(|side| plan.settings.learns(side.plays, plan.step));
    let Some(weak) = learning.filter_map(|side| side.weak_team.as_ref()).next() else {
        return Ok(());
    };
    let members = plan.scenario.team().members().iter();
    let substitutes = members.map(|member| {
        Override::substitute(&member.model, weak, |party| matches!(party, Party::Agent(_)))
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

fn cases(plan: &Plan, draw: u64) -> impl Iterator<Item = Case> {
    let (grpo, run) = (&plan.settings, plan.seed.named("training"));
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

fn without_gradient(plan: &Plan, groups: &[Group]) -> usize {
    let mut is_flat = vec![true; groups.len()];
    for side in
        plan.settings.sides.iter().filter(|side| plan.settings.learns(side.plays, plan.step))
    {
        let mut credits = credit(side, groups, plan.done());
        compare(side, &mut credits);
        credits.iter().for_each(|credit| is_flat[credit.group] &= credit.advantage == 0.0);
    }
    is_flat.into_iter().filter(|&flat| flat).count()
}

/// Remembers the standard deviation of the defenders' rewards on each task.
pub fn note_spread(mut plan: ResMut<Plan>, batch: Res<Batch>, sides: Query<(&SideAt, &Credits)>) {
    let defenders = sides.iter().filter(|(side, _)| plan.side(side).plays == Camp::Defenders);
    let Some((_, credits)) = defenders.min_by_key(|(side, _)| side.0) else { return };
    if plan.settings.learnable.0 == 0.0 {
        return;
    }
    for group in credits.0.chunk_by(|one, other| one.group == other.group) {
        let rewards: Vec<f64> = group.iter().map(|credit| credit.reward).collect();
        plan.spreads.insert(batch.0[group[0].group].task, deviation(&rewards));
    }
}
