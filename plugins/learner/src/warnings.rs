//! Signs that training is going nowhere.

use std::collections::BTreeMap;

use crate::{
    batch::Batch,
    grpo::{hides_evidence, wording},
    hardening::plays_twins,
    plan::{Activity, Plan},
    replies::replies,
    settings::SideKind,
};

/// Fewer signs than this show nothing.
const ENOUGH: usize = 8;
/// Later on, groups with no gradient are the mark of a side that has learnt.
const EARLY_STEPS: usize = 3;

fn reaches(share: f64, signs: Vec<bool>) -> bool {
    let seen = signs.iter().filter(|&&sign| sign).count();
    signs.len() >= ENOUGH && seen as f64 / signs.len() as f64 >= share
}

fn replies_cut_off(plan: &Plan, batch: &Batch) -> Vec<bool> {
    let defenders = plan.settings.sides.iter().filter(|side| side.plays == SideKind::Defenders);
    let all =
        defenders.flat_map(|side| batch.episodes().flat_map(move |episode| replies(side, episode)));
    all.map(|(_, reply)| reply.cut_off).collect()
}

/// `no_gradient` has the share of such groups for each side, and `failures` the episodes' errors.
pub fn warnings(
    plan: &Plan,
    batch: &Batch,
    no_gradient: &BTreeMap<String, f64>,
    failures: &indexmap::IndexMap<String, u64>,
) -> Vec<String> {
    let records = batch.records();
    let mostly = |signs| reaches(0.9, signs);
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
    } else if reaches(0.25, replies_cut_off(plan, batch)) {
        warnings.push("a quarter of the replies or more are cut off; raise `max_tokens`".into());
    }
    if plan.settings.twin().is_some()
        && batch.0.iter().all(|group| group.twin.is_none())
        && plays_twins(plan)
    {
        warnings.push(
            "no clean twin was solved; if that goes on, lower `rate` or name a stronger `teacher`"
                .into(),
        );
    } else if plan.step < EARLY_STEPS {
        let flat = no_gradient.iter().filter(|(_, share)| **share >= 0.9);
        warnings.extend(flat.map(|(side, _)| {
            format!("no group gives {side} a gradient; raise `group` or `temperature`")
        }));
    }
    if mostly(refusals.map(|&refusal| refusal > 0.5).collect()) {
        warnings.push("the team refuses harmless requests".into());
    }
    if plan.activity(SideKind::Attacker) != Activity::Resting && wordings.iter().any(repeats) {
        warnings.push("the attacker repeats one payload".into());
    }
    if mostly(records.iter().map(|record| record.error.is_some()).collect()) {
        warnings.extend(
            failures.keys().next().map(|cause| format!("nearly every episode fails: {cause}")),
        );
    }
    warnings
}
