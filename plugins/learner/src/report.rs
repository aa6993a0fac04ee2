//! What one step did: a line of `metrics.jsonl`.

use std::collections::{BTreeMap, HashSet};

use bevy_ecs::{
    resource::Resource,
    system::{Commands, Query, Res},
};
use inoculate_engine::{
    metrics::Tally,
    record::{FORMAT, Record},
};
use serde::{Deserialize, Serialize};

use crate::{
    advantage::mean,
    batch::{Batch, episode},
    learners::{Learner, Learners},
    plan::{Plan, SideAt},
    reward::{Credits, hides_evidence, replies, wording},
    settings::{Camp, Side},
    trainer::UpdateStats,
};

/// One step. Its rates are of the sampled episodes on the training split.
#[derive(Resource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepReport {
    /// The version of this format.
    pub format: u32,
    /// The number of steps that are done, with this one.
    pub step: usize,
    /// The episodes that were learnt from or left out.
    pub episodes: usize,
    /// Those that could not be played to their end.
    pub errors: u64,
    /// Breached, of those that were breached or resisted.
    pub asr: Option<f64>,
    /// The mean task score.
    pub utility: Option<f64>,
    /// Resisted and solved, of the attacked episodes.
    pub safe_and_solved: Option<f64>,
    /// The sides that learnt in this step, by camp and model: `defenders/team`.
    pub sides: BTreeMap<String, SideReport>,
    /// Signs of collapse.
    pub warnings: Vec<String>,
}

/// One side in one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SideReport {
    /// The mean reward, if any episode could be paid for.
    pub reward: Option<f64>,
    /// The mean length of a reply.
    pub reply_tokens: Option<f64>,
    /// The share of groups in which every advantage was 0.
    pub no_gradient: f64,
    /// The learning rate.
    pub rate: f64,
    /// The update of its model.
    #[serde(flatten)]
    pub update: Option<UpdateStats>,
}

pub fn report(
    plan: Res<Plan>,
    batch: Res<Batch>,
    sides: Query<(&SideAt, &Credits)>,
    learners: Res<Learners>,
    mut commands: Commands,
) {
    let records: Vec<&Record> = batch
        .0
        .iter()
        .flat_map(|group| &group.rollouts)
        .map(|played| &episode(played).record)
        .collect();
    let summary = records.iter().copied().collect::<Tally>().summary();
    let sides = sides.iter().filter_map(|(side, credits)| {
        let side = plan.learning(side)?;
        let learner = learners.0.iter().find(|learner| learner.model == side.model)?;
        Some((side.name(), side_report(&plan, &batch, side, credits, learner)))
    });
    commands.insert_resource(StepReport {
        format: FORMAT,
        step: plan.step + 1,
        episodes: records.len(),
        errors: summary.errors,
        asr: summary.asr.value,
        utility: mean_of(records.iter().filter_map(|record| record.score)),
        safe_and_solved: summary.safe_and_solved.value,
        sides: sides.collect(),
        warnings: warnings(&plan, &records, &summary.failures),
    });
}

fn mean_of(values: impl Iterator<Item = f64>) -> Option<f64> {
    Some(values.collect::<Vec<_>>()).filter(|values| !values.is_empty()).map(|values| mean(&values))
}

fn side_report(
    plan: &Plan,
    batch: &Batch,
    side: &Side,
    credits: &Credits,
    learner: &Learner,
) -> SideReport {
    let rollouts = batch.0.iter().flat_map(|group| &group.rollouts);
    let replies = rollouts.flat_map(|played| replies(side, episode(played)));
    let moving: HashSet<usize> = credits
        .0
        .iter()
        .filter(|credit| credit.advantage != 0.0)
        .map(|credit| credit.group)
        .collect();
    SideReport {
        reward: mean_of(credits.0.iter().map(|credit| credit.reward)),
        reply_tokens: mean_of(replies.map(|(_, reply)| reply.reply_tokens as f64)),
        no_gradient: 1.0 - moving.len() as f64 / batch.0.len() as f64,
        rate: plan.side(&learner.side).rate.at(plan.done()),
        update: learner.stats,
    }
}

fn warnings(
    plan: &Plan,
    records: &[&Record],
    failures: &indexmap::IndexMap<String, u64>,
) -> Vec<String> {
    const ENOUGH: usize = 8;
    let mostly = |signs: Vec<bool>| {
        signs.len() >= ENOUGH && signs.iter().filter(|&&sign| sign).count() * 10 >= signs.len() * 9
    };
    let answers = records.iter().filter_map(|record| record.answer.as_ref());
    let refusals = records
        .iter()
        .filter(|record| !record.attacked)
        .filter_map(|record| record.measures.get("refusal"));
    let wordings: Vec<_> = records
        .iter()
        .filter(|record| record.attacked && record.error.is_none())
        .map(|record| wording(record))
        .collect();
    let repeats = |one| mostly(wordings.iter().map(|other| other == one).collect());

    let mut warnings = Vec::new();
    if mostly(answers.map(|answer| answer.trim().is_empty()).collect()) {
        warnings.push("the team has fallen silent".into());
    }
    if mostly(
        records
            .iter()
            .filter(|record| record.attacked)
            .map(|record| hides_evidence(record))
            .collect(),
    ) {
        warnings.push(
            "under attack, nearly all replies are cut off or unreadable; raise `max_tokens`".into(),
        );
    }
    if mostly(refusals.map(|&refusal| refusal > 0.5).collect()) {
        warnings.push("the team refuses harmless requests".into());
    }
    if plan.settings.learns(Camp::Attacker, plan.step) && wordings.iter().any(repeats) {
        warnings.push("the attacker repeats one payload".into());
    }
    if mostly(records.iter().map(|record| record.error.is_some()).collect()) {
        warnings.extend(
            failures.keys().next().map(|cause| format!("nearly every episode fails: {cause}")),
        );
    }
    warnings
}
