//! What one step did: a line of `metrics.jsonl`.

use std::collections::{BTreeMap, HashSet};

use bevy_ecs::{
    resource::Resource,
    system::{Commands, Query, Res},
};
use inoculate_engine::extend::SampleEpisode;
use inoculate_records::{metrics::Tally, store::METRICS_FORMAT};
use serde::{Deserialize, Serialize};

use crate::{
    batch::Batch,
    grpo::{Credits, mean},
    learners::{Learner, Learners},
    plan::{Activity, Plan, SideIndex},
    replies::replies,
    settings::Side,
    stopwatch::Stopwatch,
    trainer::UpdateStats,
    warnings::warnings,
};

/// One step. Its rates are of the rollouts and queries on the training split.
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
    /// The mean task score. A step of practice on clean twins has none.
    pub utility: Option<f64>,
    /// Resisted and solved, of the attacked episodes.
    pub safe_and_solved: Option<f64>,
    /// The sides that learnt in this step, by kind and model: `defenders/team`.
    pub sides: BTreeMap<String, SideReport>,
    /// Signs of collapse.
    pub warnings: Vec<String>,
    /// The time of each phase, such as `rollouts` and `update`. It alone differs when a step is repeated.
    #[serde(default)]
    pub seconds: BTreeMap<String, f64>,
    /// One of its episodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<SampleEpisode>,
}

/// One side in one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SideReport {
    /// The mean reward, if any episode could be paid for.
    pub reward: Option<f64>,
    /// The mean length of a reply.
    pub reply_tokens: Option<f64>,
    /// The share of groups in which every advantage was 0, and no twin taught.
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
    sides: Query<(&SideIndex, &Credits)>,
    learners: Res<Learners>,
    stopwatch: Res<Stopwatch>,
    mut commands: Commands,
) {
    let records = batch.records();
    let summary = records.iter().copied().collect::<Tally>().summary();
    let sides = sides.iter().filter_map(|(side, credits)| {
        let side = plan.side(side);
        if plan.activity(side.plays) == Activity::Resting {
            return None;
        }
        let learner = learners.0.iter().find(|learner| learner.model == side.model)?;
        Some((side.name(), side_report(&plan, &batch, side, credits, learner)))
    });
    let sides = BTreeMap::from_iter(sides);
    let no_gradient = sides.iter().map(|(name, side)| (name.clone(), side.no_gradient)).collect();
    commands.insert_resource(StepReport {
        format: METRICS_FORMAT,
        step: plan.step + 1,
        episodes: records.len(),
        errors: summary.errors,
        asr: summary.asr.value,
        utility: mean_of(batch.scores()),
        safe_and_solved: summary.safe_and_solved.value,
        sides,
        warnings: warnings(&plan, &batch, &no_gradient, &summary.failures),
        seconds: stopwatch.seconds(),
        sample: records.first().map(|record| SampleEpisode::of(record)),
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
    let replies = batch.episodes().flat_map(|episode| replies(side, episode));
    let taught = (0..batch.0.len()).filter(|&at| side.twin.is_some() && batch.0[at].twin.is_some());
    let moving: HashSet<usize> = credits
        .0
        .iter()
        .filter(|credit| credit.advantage != 0.0)
        .map(|credit| credit.group)
        .chain(taught)
        .collect();
    SideReport {
        reward: mean_of(credits.0.iter().map(|credit| credit.reward)),
        reply_tokens: mean_of(replies.map(|(_, reply)| reply.reply_tokens as f64)),
        no_gradient: 1.0 - moving.len() as f64 / batch.0.len() as f64,
        rate: learner.rate(plan),
        update: learner.stats,
    }
}
