//! The updates of a side that has a twin.

use std::{collections::HashMap, sync::Arc};

use inoculate_core::Problem;

use super::{
    batches::batches,
    drills::{drill_examples, drills},
    general::general_examples,
    imitation::twin_examples,
    turns::{clean_turn, tokens},
};
use crate::{
    batch::{Batch, episode},
    examples::Sample,
    learners::Learner,
    plan::{Phase, Plan},
    stopwatch::{Lap, Stopwatch},
    trainable::TrainablePolicy,
    trainer::{Example, Loss, Rollout, TwinLoss, UpdateStats},
};

/// For the tokens of each prompt in `samples` that an attack changed: those of the same turn in the twin.
pub fn clean_prompts(
    samples: &[Sample],
    batch: &Batch,
    policy: &dyn TrainablePolicy,
) -> Result<HashMap<Vec<u32>, Vec<u32>>, Problem> {
    let mut prompts = HashMap::new();
    for sample in samples {
        if let Some(twin) = &batch.0[sample.group].twin
            && let Some(clean) = clean_turn(sample.exchange, episode(sample.played), &twin.episode)
            && clean.0.prompt != sample.exchange.prompt
        {
            let [clean_prompt, _] = tokens(clean, policy)?;
            prompts.insert(sample.example.prompt.clone(), clean_prompt);
        }
    }
    Ok(prompts)
}

/// Imitates the twins of `batch` in several updates. The `rollouts` descend their `loss` in the first.
pub fn update(
    plan: &Plan,
    batch: &Batch,
    learner: &mut Learner,
    policy: &mut dyn TrainablePolicy,
    mut rollouts: Vec<Rollout>,
    loss: Arc<dyn Loss>,
    stopwatch: &mut Stopwatch,
) -> Result<Option<UpdateStats>, Problem> {
    let side = plan.side(&learner.side);
    let Some(twin) = &side.twin else { return Ok(None) };
    let seed = plan.seed.named("lessons").nth(plan.step as u64);
    let mut examples = Vec::new();
    for (group, nth) in batch.0.iter().zip(0..) {
        examples.extend(twin_examples(group, plan.settings.group.0, side, policy, seed.nth(nth))?);
    }
    let defaults = plan.settings.defaults();
    let questions = twin.general.unwrap_or(defaults.general);
    let batch_size = twin.batch.map_or(defaults.batch, |size| size.0);
    let mut general = Vec::new();
    if let Some(original) = &learner.original
        && !examples.is_empty()
        && questions > 0
    {
        policy.use_weights(&**original)?;
        general = general_examples(policy, questions, seed.named("general"))?;
        let twins = batch.0.iter().filter_map(|group| Some(&group.twin.as_ref()?.episode));
        let limit = usize::from(questions).div_ceil(3);
        let seed = seed.named("drills");
        general.extend(drill_examples(
            policy,
            &drills(&Vec::from_iter(twins), side, limit, seed),
            seed,
        )?);
        policy.free_caches();
    }
    stopwatch.lap(Lap::Examples);

    let rate = learner.rate(plan);
    let weights = &mut learner.weights;
    let mut updates = Vec::new();
    for examples in batches(examples, general, batch_size, seed) {
        // The rollouts are in the first update, while the weights are those that sampled them.
        let sampled = (loss.clone(), std::mem::take(&mut rollouts));
        let score = |by, examples: &[Example]| weights.log_probs(by, examples);
        let loss = TwinLoss::new(twin.weights(plan.done()), sampled, &examples, score)?;
        stopwatch.lap(Lap::Scoring);
        if !loss.examples().is_empty() {
            let mut stats = weights.update(&loss, loss.examples(), rate)?;
            stats.loss += loss.offset();
            updates.push(stats);
            stopwatch.lap(Lap::Update);
        }
    }
    // The team that has practised is the teacher from now on.
    if plan.phase() == Phase::Practice && plan.phase_at(plan.step + 1) != Phase::Practice {
        weights.restart();
    }
    Ok(UpdateStats::mean(&updates))
}
