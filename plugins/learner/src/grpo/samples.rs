//! The rewarded replies of one model, and the loss on them.

use std::sync::Arc;

use super::reward::Credits;
use crate::{
    batch::{Batch, episode},
    examples::Sample,
    replies::replies_by_role,
    settings::Side,
    trainable::TrainablePolicy,
    trainer::{Example, Loss, Truncated},
};

/// Each reply that `credits` are for, as `policy` sampled it. `learner` is its model's first side.
pub fn samples<'a>(
    batch: &'a Batch,
    credits: &[(&Side, &Credits)],
    learner: &Side,
    policy: &dyn TrainablePolicy,
) -> Vec<Sample<'a>> {
    let mut samples = Vec::new();
    for (side, credits) in credits {
        for credit in &credits.0 {
            let played = &batch.0[credit.group].rollouts[credit.rollout];
            for &(exchange, reply) in &replies_by_role(side, episode(played))[&credit.role] {
                let Some(trace) = reply.trace.clone() else { continue };
                let example = Example {
                    prompt: trace.prompt,
                    completion: trace.sampled,
                    old_log_probs: trace.log_probs,
                    temperature: learner.temperature,
                    max_tokens: exchange.sampling.max_tokens.unwrap_or(policy.token_limit()),
                    advantage: credit.advantage,
                };
                samples.push(Sample {
                    played,
                    exchange,
                    group: credit.group,
                    reward: credit.reward,
                    example,
                });
            }
        }
    }
    samples
}

/// The clipped objective of `side`, or the truncated one if it has a cap on the importance ratio.
pub fn loss(side: &Side, policy: &dyn TrainablePolicy) -> Arc<dyn Loss> {
    let objective = side.objective;
    match side.importance_cap.or(policy.samples_elsewhere().then_some(Truncated::CAP)) {
        Some(cap) => Arc::new(Truncated { objective, cap }),
        None => Arc::new(objective),
    }
}
