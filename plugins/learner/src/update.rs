//! The third part of a step: changing the weights of models, and the states of attacks.

use std::{collections::HashMap, sync::Arc};

use bevy_ecs::{
    system::Res,
    world::{Mut, World},
};
use inoculate_core::Problem;

use crate::{
    batch::{Batch, episode},
    examples::Sample,
    learners::{Learner, Learners, StepFailure},
    plan::{Plan, SideAt},
    recipe::Recipe,
    replies::replies_by_role,
    reward::{Credit, Credits},
    stopwatch::{Phase, Stopwatch},
    trainable::trainable,
    trainer::{Example, Loss, Rollout, Truncated, TwinLoss, UpdateStats},
    twin::{batches, clean_turn, drill_lessons, drills, general_lessons, lessons, tokens},
};

pub fn update_weights(world: &mut World) {
    let mut stopwatch = world.remove_resource::<Stopwatch>().unwrap_or_default();
    stopwatch.lap(Phase::Rewards);
    let result = world.resource_scope(|world, mut learners: Mut<Learners>| {
        world.resource_scope(|world, batch: Mut<Batch>| {
            learners
                .0
                .iter_mut()
                .try_for_each(|learner| update(world, &batch, learner, &mut stopwatch))
        })
    });
    world.insert_resource(stopwatch);
    world.resource_mut::<StepFailure>().attempt(|| result);
}

fn update(
    world: &mut World,
    batch: &Batch,
    learner: &mut Learner,
    stopwatch: &mut Stopwatch,
) -> Result<(), Problem> {
    let (plan, recipe) = (world.resource::<Plan>().clone(), world.resource::<Recipe>().clone());
    let mut sides: Vec<(SideAt, Vec<Credit>)> = (world.query::<(&SideAt, &Credits)>().iter(world))
        .filter(|(side, _)| plan.side(side).model == learner.model)
        .map(|(side, credits)| (*side, credits.0.clone()))
        .collect();
    sides.sort_by_key(|(side, _)| side.0);

    let (policy, settings) = (trainable(world, &learner.model)?, plan.side(&learner.side));
    let (mut samples, mut clean_prompts) = (Vec::new(), HashMap::new());
    for (side, credits) in &sides {
        for credit in credits {
            let played = &batch.0[credit.group].rollouts[credit.rollout];
            for &(exchange, reply) in
                &replies_by_role(plan.side(side), episode(played))[&credit.role]
            {
                let Some(trace) = reply.trace.clone() else { continue };
                let twin = batch.0[credit.group].twin.as_ref().filter(|_| settings.twin.is_some());
                let clean =
                    twin.and_then(|twin| clean_turn(exchange, episode(played), &twin.episode));
                if let Some(clean) = clean.filter(|(clean, _)| clean.prompt != exchange.prompt) {
                    let [clean_prompt, _] = tokens(clean, policy)?;
                    clean_prompts.insert(trace.prompt.clone(), clean_prompt);
                }
                let example = Example {
                    prompt: trace.prompt,
                    completion: trace.sampled,
                    old_log_probs: trace.log_probs,
                    temperature: settings.temperature,
                    max_tokens: exchange.sampling.max_tokens.unwrap_or(policy.token_limit()),
                    advantage: credit.advantage,
                };
                let (group, reward) = (credit.group, credit.reward);
                samples.push(Sample { played, exchange, group, reward, example });
            }
        }
    }
    let examples = recipe.examples.examples(samples, policy)?;
    let cap = settings.importance_cap.or(policy.samples_elsewhere().then_some(Truncated::CAP));
    let objective = settings.objective;
    let loss: Arc<dyn Loss> = match (recipe.loss, cap) {
        (Some(own), _) => own,
        (None, Some(cap)) => Arc::new(Truncated { objective, cap }),
        (None, None) => Arc::new(objective),
    };
    let (rate, weights) = (learner.rate(&plan), &mut learner.weights);
    let Some(twin) = settings.twin.as_ref() else {
        learner.stats =
            (!examples.is_empty()).then(|| weights.update(&*loss, &examples, rate)).transpose()?;
        stopwatch.lap(Phase::Update);
        return Ok(());
    };

    let (seed, mut taught) = (plan.seed.named("lessons").nth(plan.step as u64), Vec::new());
    for (group, nth) in batch.0.iter().zip(0..) {
        taught.extend(lessons((group, plan.settings.group.0), settings, policy, seed.nth(nth))?);
    }
    let mut general = Vec::new();
    if let Some(original) = &learner.original
        && !taught.is_empty()
        && twin.general > 0
    {
        policy.use_weights(&**original)?;
        general = general_lessons(policy, twin.general, seed.named("general"))?;
        let twins = batch.0.iter().filter_map(|group| Some(&group.twin.as_ref()?.episode));
        let (limit, seed) = (usize::from(twin.general).div_ceil(3), seed.named("drills"));
        let drills = drills(&Vec::from_iter(twins), settings, limit, seed);
        general.extend(drill_lessons(policy, &drills, seed)?);
        policy.free_caches();
    }
    stopwatch.lap(Phase::Lessons);
    let with_twin = |example: Example| Rollout {
        clean_prompt: clean_prompts.get(&example.prompt).cloned(),
        example,
    };
    let (mut rollouts, mut updates) = (examples.into_iter().map(with_twin).collect(), Vec::new());
    for lessons in batches(taught, general, twin.batch.0, seed) {
        // The rollouts are in the first update, while the weights are those that sampled them.
        let sampled = (loss.clone(), std::mem::take(&mut rollouts));
        let score = |by, examples: &[Example]| weights.log_probs(by, examples);
        let loss = TwinLoss::new(twin.weights(plan.done()), sampled, &lessons, score)?;
        stopwatch.lap(Phase::Scoring);
        if !loss.examples().is_empty() {
            let mut stats = weights.update(&loss, loss.examples(), rate)?;
            stats.loss += loss.offset();
            updates.push(stats);
            stopwatch.lap(Phase::Update);
        }
    }
    learner.stats = UpdateStats::mean(&updates);
    // The team that has practised is the teacher from now on.
    if plan.step + 1 == plan.settings.practice_steps() {
        weights.restart();
    }
    Ok(())
}

/// After a search, the rollouts have other attackers' payloads, and the search has done the teaching.
pub fn teach_attacks(plan: Res<Plan>, batch: Res<Batch>) {
    if plan.settings.search.is_none() {
        plan.scenario.teach_attacks(batch.0.iter().flat_map(|group| &group.rollouts));
    }
}
