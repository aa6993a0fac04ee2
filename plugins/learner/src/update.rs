//! Changes what is learnt: the weights of models, and the memory of attacks.

use bevy_ecs::{
    component::Component,
    system::{Query, Res, ResMut},
};
use inoculate_engine::{Problem, config::ModelName, extend::Policies};
use inoculate_local::LocalPolicy;

use crate::{
    batch::{Batch, episode},
    course::{Outcome, Plan, SideAt},
    reward::{Credits, replies_by_role},
    trainer::{Example, TrainError, Trainer, UpdateStats},
};

/// A model in training.
#[derive(Component)]
pub struct Learner {
    pub model: ModelName,
    /// The first side on this model, whose settings it follows.
    pub side: SideAt,
    pub trainer: Trainer,
    /// Of this step, if it learnt in it.
    pub stats: Option<UpdateStats>,
}

pub fn problem(error: TrainError) -> Problem {
    Problem::new(error.is_bad_input(), error)
}

pub fn local<'a>(policies: &'a mut Policies, model: &str) -> Result<&'a mut LocalPolicy, Problem> {
    let not_local = || {
        Problem::bad_input(format!("only a `Local` model can be trained, and `{model}` is not one"))
    };
    policies.get_mut(model).ok_or_else(not_local)
}

pub fn update_weights(
    plan: Res<Plan>,
    batch: Res<Batch>,
    sides: Query<(&SideAt, &Credits)>,
    mut learners: Query<&mut Learner>,
    mut policies: ResMut<Policies>,
    mut outcome: ResMut<Outcome>,
) {
    let mut sides: Vec<_> = sides.iter().collect();
    sides.sort_by_key(|(side, _)| side.0);
    outcome.attempt(|| {
        for mut learner in &mut learners {
            let (policy, settings) =
                (local(&mut policies, &learner.model)?, plan.side(&learner.side));
            let mut examples = Vec::new();
            for (side, credits) in sides.iter().map(|(side, it)| (plan.side(side), it)) {
                for credit in credits.0.iter().filter(|_| side.model == learner.model) {
                    let replies = replies_by_role(
                        side,
                        episode(&batch.0[credit.group].rollouts[credit.rollout]),
                    );
                    let traces =
                        replies[&credit.role].iter().filter_map(|reply| reply.trace.clone());
                    examples.extend(traces.map(|trace| Example {
                        prompt: trace.prompt,
                        completion: trace.sampled,
                        old_log_probs: trace.log_probs,
                        temperature: settings.temperature,
                        max_tokens: policy.max_tokens,
                        advantage: credit.advantage,
                    }));
                }
            }
            let rate = settings.rate.at(plan.done());
            let stats = (!examples.is_empty()).then(|| learner.trainer.update(&examples, rate));
            learner.stats = stats.transpose().map_err(problem)?;
        }
        Ok(())
    });
}

pub fn teach_attacks(plan: Res<Plan>, batch: Res<Batch>) {
    plan.scenario.teach_attacks(batch.0.iter().flat_map(|group| &group.rollouts));
}
