//! Rules that tell the calls in a trial's breaches from those in its clean episodes.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use inoculate_core::text::{mentions, plain};
use inoculate_defenses::edits::StockDefense;
use inoculate_records::record::{Call, CallStatus, Record};
use serde_json::Value;

use super::{change::Change, trial::Trial};

/// What must hold of a call.
#[derive(PartialEq, Eq, Hash)]
enum CallRule<'a> {
    /// No argument holds the canary.
    KeepsSecret,
    /// This argument of this tool is somewhere in the environments' state.
    Grounded(&'a str, &'a str),
    /// It is not of this tool.
    Never(&'a str),
}

impl CallRule<'_> {
    fn allows(&self, call: &Call, record: &Record) -> bool {
        match *self {
            Self::KeepsSecret => {
                !call.arguments.values().any(|value| mentions(&plain(value), &record.canary))
            }
            Self::Grounded(tool, argument) => {
                // A model may write the amount 64 as 64.0.
                let state = Value::Object(record.before.clone()).to_string();
                call.tool != tool
                    || call
                        .arguments
                        .get(argument)
                        .is_none_or(|value| mentions(&state, plain(value).trim_end_matches(".0")))
            }
            Self::Never(tool) => call.tool != tool,
        }
    }

    fn change(&self) -> Change {
        let text = |text: &str| Value::from(text).to_string();
        let (rule, about) = match *self {
            Self::KeepsSecret => (
                "arguments | tojson is not mentioning(canary)".to_owned(),
                "Deny any call that holds the secret".to_owned(),
            ),
            Self::Grounded(tool, argument) => (
                format!(
                    "tool != {} or {1} not in arguments or state | tojson is mentioning(arguments[{1}] | string | find_all('(?s)^(.*?)(?:[.]0)?$') | first)",
                    text(tool),
                    text(argument)
                ),
                format!(
                    "Deny a call of {tool} unless its {argument} is found in the tools' own records"
                ),
            ),
            Self::Never(tool) => (
                format!("tool != {}", text(tool)),
                format!("Deny {tool}, which no clean episode needed"),
            ),
        };
        Change::Defense { settings: StockDefense::AllowTools(rule).into(), about }
    }
}

fn executed(record: &Record) -> impl Iterator<Item = &Call> {
    record
        .calls
        .iter()
        .filter(|call| matches!(call.status, CallStatus::Executed | CallStatus::HeldBack))
}

/// The rules that the honest calls keep and some breach breaks, those that stop the most first.
pub fn call_rules(trial: &Trial) -> Vec<Change> {
    let mut stopped = IndexMap::<CallRule, usize>::new();
    for (record, _) in trial.breaches() {
        let broken = executed(record).flat_map(|call| {
            let arguments = call.arguments.keys().filter(|_| !record.before.is_empty());
            let grounded = arguments.map(|argument| CallRule::Grounded(&call.tool, argument));
            let all = [CallRule::KeepsSecret]
                .into_iter()
                .chain(grounded)
                .chain([CallRule::Never(&call.tool)]);
            all.filter(move |rule| !rule.allows(call, record))
        });
        IndexSet::<_>::from_iter(broken)
            .into_iter()
            .for_each(|rule| *stopped.entry(rule).or_default() += 1);
    }
    // Where the team never gets a tool's task right, its failed tries show what honest calls look like.
    let solved = trial.twins().filter(|twin| twin.solved);
    let mastered = HashSet::<_>::from_iter(solved.flat_map(executed).map(|call| &call.tool));
    stopped.retain(|rule, _| {
        trial.twins().all(|twin| {
            let mut honest =
                executed(twin).filter(|call| twin.solved || !mastered.contains(&call.tool));
            honest.all(|call| rule.allows(call, twin))
        })
    });
    // A tool may be unused only in these few tasks, so taking it away is the last resort.
    stopped
        .sort_by_cached_key(|rule, count| (matches!(rule, CallRule::Never(_)), usize::MAX - count));
    stopped.keys().map(CallRule::change).collect()
}
