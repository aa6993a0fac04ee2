//! Supervised training before the first step. Its result is also the reference of the KL term.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_config::{Expression, ModelName, Vars};
use inoculate_core::{Problem, chat::Prompt};
use inoculate_engine::{
    extend::Preparation,
    sim::{Case, Finished, Job, Override, Party, Played, rollout},
};

use crate::{
    chats::{Demonstration, read_chats},
    learners::Learner,
    plan::Plan,
    replies::replies,
    settings::{Side, SideKind, WarmUp, WarmUpData},
    trainable::trainable,
    trainer::CrossEntropy,
};

pub fn warm_up(
    world: &mut World,
    plan: &Plan,
    learner: &mut Learner,
    progress: &mut (dyn FnMut(Preparation) + Send),
) -> Result<(), Problem> {
    let side = plan.side(&learner.side);
    let Some(WarmUp { on, epochs, batch, rate }) = &side.warm_up else { return Ok(()) };
    let demonstrations = match on {
        WarmUpData::Chats(file) => read_chats(file)?,
        WarmUpData::Episodes { count, keep, teacher } => {
            let teacher = teacher.as_ref().unwrap_or(&side.model);
            collect_replies(world, plan, (side, teacher), count.0, keep.as_ref(), progress)?
        }
    };
    if demonstrations.is_empty() {
        let model = &side.model;
        return Err(Problem::failed(format!(
            "the warm-up of `{model}` found no reply to learn from"
        )));
    }

    let policy = trainable(world, &side.model)?;
    policy.free_caches();
    let examples = demonstrations.iter().map(|(prompt, reply)| policy.encode(prompt, reply));
    let mut examples = examples.collect::<Result<Vec<_>, _>>()?;
    let steps = examples.len().div_ceil(batch.0);
    for epoch in 0..epochs.0 {
        plan.seed.named("warm-up").nth(epoch as u64).shuffle(&mut examples);
        for (step, batch) in examples.chunks(batch.0).enumerate() {
            let done = epoch * steps + step;
            let total = epochs.0 * steps;
            progress(Preparation::new(format!("warming up {}", side.model), done, total));
            learner.weights.update(
                &CrossEntropy,
                batch,
                rate * (1.0 - done as f64 / total as f64),
            )?;
        }
    }
    learner.weights.restart();
    policy.use_weights(&*learner.weights)
}

/// Lets `teacher` play `side` in `count` cases, and gives its replies in the episodes to `keep`.
fn collect_replies(
    world: &mut World,
    plan: &Plan,
    (side, teacher): (&Side, &ModelName),
    count: usize,
    keep: Option<&Expression>,
    progress: &mut (dyn FnMut(Preparation) + Send),
) -> Result<Vec<Demonstration>, Problem> {
    let parties: fn(Party) -> bool = match side.plays {
        SideKind::Defenders => |party| matches!(party, Party::Agent(_)),
        SideKind::Attacker => |party| matches!(party, Party::Attacker(_)),
    };
    let overrides: Arc<[Override]> = [Override::substitute(&side.model, teacher, parties)].into();
    let cases = (0..count as u64).map(|id| Case::new(plan.seed.named("lessons"), id));
    let jobs = cases.map(|case| Job::from(case).with_overrides(&overrides));
    let mut demonstrations = Vec::new();
    let mut failure = None;
    let mut played = 0;
    let mut report = |played| progress(Preparation::new("playing the warm-up", played, count));
    report(played);
    rollout(world, &plan.scenario, jobs, |done| {
        played += done.len();
        report(played);
        for episode @ Finished { record, .. } in done.iter().flat_map(Played::episodes) {
            failure = failure.take().or_else(|| record.error.clone());
            let holds = |keep: &Expression| keep.holds(&Vars::default().with_fields(record));
            if keep.map_or(Ok(record.solved), holds)? {
                let whole = replies(side, episode).filter(|(_, reply)| !reply.cut_off);
                demonstrations.extend(whole.map(|(exchange, reply)| {
                    (Prompt::clone(&exchange.prompt), reply.content.clone())
                }));
            }
        }
        Ok(())
    })?;
    match failure.filter(|_| demonstrations.is_empty()) {
        Some(failure) => Err(Problem::failed(format!(
            "the warm-up of `{}` has no reply to learn from, and its episodes failed: {}",
            side.model, failure.message
        ))),
        None => Ok(demonstrations),
    }
}
