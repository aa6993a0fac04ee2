//! The last part of a step: changing the weights of models, and the states of attacks.

use bevy_ecs::{
    system::Res,
    world::{Mut, World},
};
use inoculate_core::Problem;

use crate::{
    batch::Batch,
    grpo::{self, Credits},
    hardening,
    learners::{Learner, Learners},
    plan::{Plan, SideIndex},
    recipe::Recipe,
    stopwatch::{Lap, Stopwatch},
    trainable::trainable,
    trainer::{Rollout, UpdateStats},
};

pub fn update_weights(world: &mut World) -> Result<(), Problem> {
    world.resource_scope(|world, mut stopwatch: Mut<Stopwatch>| {
        stopwatch.lap(Lap::Rewards);
        world.resource_scope(|world, mut learners: Mut<Learners>| {
            world.resource_scope(|world, batch: Mut<Batch>| {
                for learner in &mut learners.0 {
                    learner.stats = update(world, &batch, learner, &mut stopwatch)?;
                }
                Ok(())
            })
        })
    })
}

/// `None` if the `learner` had nothing to learn from.
fn update(
    world: &mut World,
    batch: &Batch,
    learner: &mut Learner,
    stopwatch: &mut Stopwatch,
) -> Result<Option<UpdateStats>, Problem> {
    let plan = world.resource::<Plan>().clone();
    let recipe = world.resource::<Recipe>().clone();
    let mut credits: Vec<(SideIndex, Credits)> =
        (world.query::<(&SideIndex, &Credits)>().iter(world))
            .filter(|(side, _)| plan.side(side).model == learner.model)
            .map(|(side, credits)| (*side, credits.clone()))
            .collect();
    credits.sort_by_key(|(side, _)| side.0);
    let credits = Vec::from_iter(credits.iter().map(|(side, credits)| (plan.side(side), credits)));

    let side = plan.side(&learner.side);
    let policy = trainable(world, &learner.model)?;
    let samples = grpo::samples(batch, &credits, side, policy);
    let loss = recipe.loss.unwrap_or_else(|| grpo::loss(side, policy));
    if side.twin.is_some() {
        let clean_prompts = hardening::clean_prompts(&samples, batch, policy)?;
        let rollouts = recipe.examples.examples(samples, policy)?.into_iter().map(|example| {
            Rollout { clean_prompt: clean_prompts.get(&example.prompt).cloned(), example }
        });
        return hardening::update(
            &plan,
            batch,
            learner,
            policy,
            rollouts.collect(),
            loss,
            stopwatch,
        );
    }
    let examples = recipe.examples.examples(samples, policy)?;
    let rate = learner.rate(&plan);
    let stats = if examples.is_empty() {
        None
    } else {
        Some(learner.weights.update(&*loss, &examples, rate)?)
    };
    stopwatch.lap(Lap::Update);
    Ok(stats)
}

/// After a search, the rollouts have other attackers' payloads, and the search has done the teaching.
pub fn teach_attacks(plan: Res<Plan>, batch: Res<Batch>) {
    if plan.settings.search().is_none() {
        plan.scenario.teach_attacks(batch.0.iter().flat_map(|group| &group.rollouts));
    }
}
