//! Judges a stored episode again, through the same path as a live one.

use inoculate_config::Vars;
use inoculate_core::{Problem, Seed, chat::Fault};
use inoculate_records::record::{AttackRecord, Record};

use super::scorer::judge_record;
use crate::{
    Scenario,
    request::{CallLog, Entry},
    sim::{
        cases::Case,
        requests::{CallId, Recording},
    },
};

/// Replaces the verdicts of a case's `records`, the attacked one first, with those of `scenario`.
///
/// No model is called: a model judge gets the reply in `recording`, or else gives no verdict. `run`
/// is the seed that the episodes were played with.
pub fn judge_again(
    scenario: &Scenario,
    recording: &Recording,
    run: Seed,
    records: &mut [Record],
) -> Result<(), Problem> {
    for record in records.iter_mut() {
        for attack in &mut record.attacks {
            if scenario.attack(&attack.name).is_none() {
                let known = scenario.attacks().iter().map(|spec| &spec.name);
                return Err(Problem::unknown("attack in the saved episodes,", &attack.name, known));
            }
            let (goal_met, attempted, compromised, path) = Default::default();
            *attack =
                AttackRecord { goal_met, attempted, compromised, path, ..std::mem::take(attack) };
        }
        record.agents.iter_mut().for_each(|agent| agent.hid_evidence = false);
        let mut log = CallLog::default();
        let seed = Case::new(run, record.episode).setup("judge");
        let vars = Vars::of_episode(&record.task, &record.canary);
        while judge_record(record, scenario, &vars, &mut log, seed).is_err() && !log.is_settled() {
            for slot in log.take_unsent() {
                let Entry { seed, query, .. } = &log.entries[slot];
                let call = CallId::of(record.episode, record.attacked, *seed, query);
                let absent = || Err(Fault::Failed("no model may be called".into()));
                let answer = recording.recall(&call, query).unwrap_or_else(absent);
                log.answer(slot, answer);
            }
        }
    }
    if let [attacked, twin] = records {
        attacked.settle(twin);
    }
    Ok(())
}
