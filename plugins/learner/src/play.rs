//! The first part of a step: playing episodes.

use std::ops::Range;

use bevy_ecs::{
    system::{Query, Res, ResMut},
    world::{Mut, World},
};
use inoculate_core::{Problem, Seed};
use inoculate_engine::sim::{Arms, Case, Job, Override, Party, play_all};

use crate::{
    advantage::{compare, deviation},
    batch::{Batch, Group},
    plan::{Plan, SideAt},
    reward::{Credits, credit},
    search::{Opponents, Target, replay, search},
    settings::{Camp, Signal},
    stopwatch::{Phase, lap},
    twin::play_twins,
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
        let (grpo, mut groups) = (&plan.settings, Vec::new());
        let mut wanted = grpo.tasks();
        for pass in 0..=usize::from(grpo.redraws) {
            let first = (plan.step * (usize::from(grpo.redraws) + 1) + pass) * grpo.tasks();
            let mut new = match grpo.plays_twins(plan.step) {
                true => world.resource_scope(|world, mut opponents: Mut<Opponents>| {
                    play_from_twins(world, plan, &mut opponents, first..first + wanted)
                })?,
                false => {
                    let draws = (first..first + wanted).map(|draw| first_case(plan, draw as u64));
                    let jobs = draws.flat_map(|case| rollouts(plan, case)).map(Job::from);
                    play_groups(world, plan, jobs)?
                }
            };
            play_weak_team(world, plan, &mut new)?;
            lap(world, Phase::Rollouts);
            wanted = without_gradient(plan, &new);
            groups.append(&mut new);
        }
        Ok(Batch(groups))
    }
}

/// Plays `jobs`, in which the rollouts of each group follow one another.
fn play_groups(
    world: &mut World,
    plan: &Plan,
    jobs: impl Iterator<Item = Job>,
) -> Result<Vec<Group>, Problem> {
    let (overrides, mut groups) = (plan.overrides(), Vec::new());
    let jobs = jobs.map(|job| job.with_overrides(&overrides));
    let mut played = play_all(world, &plan.scenario, jobs)?.into_iter().peekable();
    while let Some(task) = played.peek().and_then(|next| next.case.task) {
        groups.push(Group::new(task, played.by_ref().take(plan.settings.group.0).collect()));
    }
    Ok(groups)
}

/// Plays each group's clean episode, then the search, and then any rollouts.
fn play_from_twins(
    world: &mut World,
    plan: &Plan,
    opponents: &mut Opponents,
    slots: Range<usize>,
) -> Result<Vec<Group>, Problem> {
    let grpo = &plan.settings;
    let (cases, histories): (Vec<Case>, Vec<_>) = (slots.clone())
        .map(|slot| match opponents.past_case(plan, plan.seed.named("past").nth(slot as u64)) {
            Some(past) if grpo.search.is_some() => {
                let mut case = first_case(plan, past.draw);
                case.task = Some(past.task);
                (case, past.history.clone())
            }
            _ => (first_case(plan, slot as u64), Vec::new()),
        })
        .unzip();
    let twins = play_twins(world, plan, &cases)?;
    lap(world, Phase::Twins);
    let parts = twins.into_iter().zip(slots).zip(histories);
    let mut targets =
        Vec::from_iter(parts.map(|((clean, slot), history)| Target::new(clean, slot, history)));

    let has_rollouts = grpo.sides.iter().any(|side| grpo.is_paid(side.plays, plan.step));
    let can_search = !plan.scenario.attacks().is_empty()
        && (grpo.search.is_some() || grpo.twin().is_some())
        && plan.step >= grpo.practice_steps();
    let searched = targets.iter_mut().zip(&cases).filter(|(target, case)| {
        can_search && case.arms != Arms::Clean && (has_rollouts || target.twin.is_some())
    });
    let mut searched = Vec::from_iter(searched.map(|(target, _)| target));
    search(world, plan, opponents, &mut searched)?;
    lap(world, Phase::Search);
    replay(world, plan, opponents, &mut searched)?;
    lap(world, Phase::Replays);

    let mut groups = if has_rollouts {
        let jobs = targets.iter().zip(&cases).flat_map(|(target, &case)| {
            rollouts(plan, case).map(|rollout| match grpo.search {
                Some(_) => target.strongest(plan, rollout),
                None => rollout.into(),
            })
        });
        play_groups(world, plan, jobs)?
    } else {
        cases.iter().map(|case| Group::new(case.task.unwrap_or_default(), Vec::new())).collect()
    };
    for (group, target) in groups.iter_mut().zip(targets) {
        (group.twin, group.queries) = (target.twin, target.queries);
    }
    Ok(groups)
}

/// The attacker has the same seeds, and so sends the same payloads wherever it reads the same text.
fn play_weak_team(world: &mut World, plan: &Plan, groups: &mut [Group]) -> Result<(), Problem> {
    let learning =
        plan.settings.sides.iter().filter(|side| plan.settings.learns(side.plays, plan.step));
    let Some(weak) = learning.filter_map(|side| side.weak_team.as_ref()).next() else {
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

/// The first rollout of the group that is drawn as the `draw`th of the run.
fn first_case(plan: &Plan, draw: u64) -> Case {
    let (grpo, run) = (&plan.settings, plan.seed.named("training"));
    let uses_twin =
        grpo.sides.iter().flat_map(|side| &side.reward).any(|term| term.of == Signal::Flip)
            || plan.scenario.attacks().iter().any(|attack| attack.goal.needs_twin());
    let is_clean = grpo.learns(Camp::Defenders, plan.step)
        && run.named("clean").nth(draw).fraction() < grpo.clean.0;
    let task = learnable_task(plan, run.named("learnable").nth(draw));
    let task = task.unwrap_or_else(|| run.named("task").deal(draw, plan.scenario.tasks().len()));

    let mut case = Case::new(run, draw * grpo.group.0 as u64);
    (case.draw, case.task) = (draw, Some(task));
    case.with(match (is_clean, uses_twin) {
        (true, _) => Arms::Clean,
        (false, true) => Arms::Both,
        (false, false) => Arms::Attacked,
    })
}

fn rollouts(plan: &Plan, first: Case) -> impl Iterator<Item = Case> {
    (first.id..first.id + plan.settings.group.0 as u64).map(move |id| {
        let (mut case, own) = (first, Case::new(first.run, id));
        (case.id, case.team) = (id, own.team);
        // Unless the attacker learns, there is one attack, and many replies to it.
        if plan.settings.learns(Camp::Attacker, plan.step) {
            case.attacker = own.attacker;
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
    let teaches = |group: &Group| group.rollouts.is_empty() && group.twin.is_some();
    let mut is_flat = Vec::from_iter(groups.iter().map(|group| !teaches(group)));
    for side in
        plan.settings.sides.iter().filter(|side| plan.settings.is_paid(side.plays, plan.step))
    {
        let mut credits = credit(side, groups, plan.done());
        compare(plan, side, groups, &mut credits);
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
