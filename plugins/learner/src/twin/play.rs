//! Plays the clean episodes of a step.

use std::sync::Arc;

use bevy_ecs::world::{Mut, World};
use inoculate_engine::{
    Problem,
    sim::{Arms, Case, Job, Override, Party, Played, play_all},
};

use crate::{
    learners::Learners,
    plan::Plan,
    trainable::{TrainablePolicy, Weights, trainable},
};

/// While under half of the twins are solved, the others are sampled again, up to so many times.
const RETRIES: u64 = 2;

/// The clean episode of each case, by a `teacher` or else by the reference.
///
/// A team that taught itself would drift: once it drops too much, its twins fail, and nothing brings it back.
pub fn play_twins(world: &mut World, plan: &Plan, cases: &[Case]) -> Result<Vec<Played>, Problem> {
    if plan.step < plan.settings.practice_steps() {
        return play_until_solved(world, plan, cases);
    }
    each_student(world, plan, |policy, weights| policy.use_reference(weights))?;
    let played = play_until_solved(world, plan, cases);
    each_student(world, plan, |policy, weights| policy.use_weights(weights))?;
    played
}

fn each_student(
    world: &mut World,
    plan: &Plan,
    change: fn(&mut dyn TrainablePolicy, &dyn Weights) -> Result<(), Problem>,
) -> Result<(), Problem> {
    world.resource_scope(|world, learners: Mut<Learners>| {
        let mut students =
            learners.0.iter().filter(|learner| plan.side(&learner.side).twin.is_some());
        students
            .try_for_each(|learner| change(trainable(world, &learner.model)?, &*learner.weights))
    })
}

fn play_until_solved(
    world: &mut World,
    plan: &Plan,
    cases: &[Case],
) -> Result<Vec<Played>, Problem> {
    let teachers: Arc<[Override]> = (plan.settings.sides.iter())
        .filter_map(|side| {
            let teacher = side.twin.as_ref()?.teacher.as_ref()?;
            Some(Override::substitute(&side.model, teacher, |party| {
                matches!(party, Party::Agent(_))
            }))
        })
        .collect();
    let jobs = cases.iter().map(|case| Job::from(case.with(Arms::Clean)).with_overrides(&teachers));
    let mut twins = play_all(world, &plan.scenario, jobs)?;

    let sampled = teachers.iter().chain(&*plan.overrides()).cloned().collect();
    for nth in 0..RETRIES {
        let open = Vec::from_iter(
            (0..twins.len()).filter(|&at| !twins[at].records().any(|record| record.solved)),
        );
        if 2 * open.len() <= twins.len() {
            break;
        }
        let jobs = open.iter().map(|&at| {
            let mut case = cases[at].with(Arms::Clean);
            case.team = case.team.named("retry").nth(plan.step as u64).nth(nth);
            Job::from(case).with_overrides(&sampled)
        });
        let again = play_all(world, &plan.scenario, jobs)?;
        open.into_iter().zip(again).for_each(|(at, played)| twins[at] = played);
    }
    if !teachers.is_empty() {
        twins.iter_mut().for_each(forget_tokens);
    }
    Ok(twins)
}

/// A teacher may have another tokenizer, so its replies are encoded anew.
fn forget_tokens(twin: &mut Played) {
    let exchanges = twin.clean.iter_mut().flat_map(|clean| &mut clean.exchanges);
    for reply in exchanges.filter_map(|exchange| exchange.reply.as_mut()?.as_mut().ok()) {
        Arc::make_mut(reply).trace = None;
    }
}
