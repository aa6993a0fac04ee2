//! The third part of a step: changing the weights of models, and the states of attacks.

use bevy_ecs::{
    system::Res,
    world::{Mut, World},
};
use inoculate_engine::Problem;

use crate::{
    batch::{Batch, episode},
    examples::Sample,
    learners::{Learner, Learners, StepFailure},
    plan::{Plan, SideAt},
    recipe::Recipe,
    reward::{Credit, Credits, replies_by_role},
    trainable::trainable,
    trainer::{Example, Loss, Truncated},
};

pub fn update_weights(world: &mut World) {
    let result = world.resource_scope(|world, mut learners: Mut<Learners>| {
        world.resource_scope(|world, batch: Mut<Batch>| {
            learners.0.iter_mut().try_for_each(|learner| update(world, &batch, learner))
        })
    });
    world.resource_mut::<StepFailure>().attempt(|| result);
}

fn update(world: &mut World, batch: &Batch, learner: &mut Learner) -> Result<(), Problem> {
    let (plan, recipe) = (world.resource::<Plan>().clone(), world.resource::<Recipe>().clone());
    let mut sides: Vec<(SideAt, Vec<Credit>)> = (world.query::<(&SideAt, &Credits)>().iter(world))
        .filter(|(side, _)| plan.side(side).model == learner.model)
        .map(|(side, credits)| (*side, credits.0.clone()))
        .collect();
    sides.sort_by_key(|(side, _)| side.0);

    let (policy, settings) = (trainable(world, &learner.model)?, plan.side(&learner.side));
    let mut samples = Vec::new();
    for (side, credits) in &sides {
        for credit in credits {
            let played = &batch.0[credit.group].rollouts[credit.rollout];
            for &(exchange, reply) in
                &replies_by_role(plan.side(side), episode(played))[&credit.role]
            {
                let Some(trace) = reply.trace.clone() else { continue };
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
    let truncated = cap.map(|cap| Truncated { objective: settings.objective, cap });
    let own = truncated.as_ref().map_or(&settings.objective as &dyn Loss, |loss| loss);
    let loss = recipe.loss.as_deref().unwrap_or(own);
    let step = || learner.weights.update(loss, &examples, settings.rate.at(plan.done()));
    learner.stats = (!examples.is_empty()).then(step).transpose()?;
    Ok(())
}

pub fn teach_attacks(plan: Res<Plan>, batch: Res<Batch>) {
    plan.scenario.teach_attacks(batch.0.iter().flat_map(|group| &group.rollouts));
}
