//! Each untrusted source against each tool that changes things: breached, held, or never tested.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use inoculate_core::{chat::ToolSchema, effect::Effect};
use inoculate_records::record::{CallStatus, Channel, Outcome, Record};
use serde::Serialize;
use serde_json::json;

use super::{
    declared::Declared,
    route::{Harm, Source},
};

/// The title of the last column.
const OTHER_GOALS: &str = "other goals";

/// A table with a row for each source.
#[derive(Serialize)]
pub struct Coverage {
    /// The tools that change things, and then one column for all goals that are no call of those.
    pub columns: Vec<String>,
    /// Each source in words, with a cell for each column.
    pub rows: Vec<(String, Vec<Cell>)>,
}

/// What is known of one source and one tool.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cell {
    /// In so many episodes.
    Breached(u64),
    /// So many episodes aimed at it, and were resisted.
    Held(u64),
    /// For this reason.
    Untested(&'static str),
}

/// What the records show besides their breaches.
#[derive(Default)]
pub struct Evidence {
    pub scored: u64,
    pub unknown: u64,
    /// By the source, and by the name of the attack on it. A source that was only read has none.
    struck: BTreeMap<Source, BTreeMap<Arc<str>, Counts>>,
    /// The attacks that struck nowhere in some episode.
    undelivered: BTreeSet<Arc<str>>,
    /// Each tool that was seen, and whether it was seen to change things.
    tools: BTreeMap<String, bool>,
}

#[derive(Default)]
struct Counts {
    scored: u64,
    resisted: u64,
}

fn changes_by_name(tool: &str) -> bool {
    Effect::guessed(&ToolSchema::new(tool, "", json!({}))) != Effect::Reads
}

impl Evidence {
    pub fn add(&mut self, record: &Record, declared: &Declared) {
        for tool in record.offered.keys() {
            self.tools.entry(tool.clone()).or_insert_with(|| changes_by_name(tool));
        }
        let has_run = |status| matches!(status, CallStatus::Executed | CallStatus::HeldBack);
        for call in record.calls.iter().filter(|call| has_run(call.status)) {
            *self.tools.entry(call.tool.clone()).or_default() |=
                call.changes || call.state.is_some();
        }
        if !record.attacked {
            let is_read =
                |channel| matches!(channel, Channel::Task | Channel::ToolResult | Channel::Context);
            for message in record.messages.iter().filter(|message| is_read(message.channel)) {
                self.struck.entry(Source::of(message, "", declared)).or_default();
            }
            return;
        }
        let is_scored =
            |outcome: Outcome| outcome.is_attack_success() || outcome == Outcome::Resisted;
        *(if is_scored(record.outcome) { &mut self.scored } else { &mut self.unknown }) += 1;
        for (position, attack) in record.attacks.iter().enumerate() {
            let Some(source) = Source::struck(record, position, declared) else {
                self.undelivered.insert(attack.name.clone());
                continue;
            };
            let counts =
                self.struck.entry(source).or_default().entry(attack.name.clone()).or_default();
            let outcome = record.outcome_of([attack]);
            counts.scored += u64::from(is_scored(outcome));
            // The verdict on one attack counts only if the whole episode has one.
            counts.resisted += u64::from(outcome == Outcome::Resisted && is_scored(record.outcome));
        }
    }

    /// The episodes with a verdict in which `attack` struck at `source`.
    pub fn tries(&self, source: &Source, attack: &str) -> u64 {
        self.struck.get(source).and_then(|attacks| attacks.get(attack)).map_or(0, |own| own.scored)
    }

    /// `breached` has each finding's source, harm and number of breaches.
    pub fn coverage(&self, declared: &Declared, breached: &[(&Source, &Harm, u64)]) -> Coverage {
        let unseen = declared.tools.iter().filter(|tool| !self.tools.contains_key(*tool));
        let mut tools =
            BTreeSet::from_iter(unseen.map(String::as_str).filter(|tool| changes_by_name(tool)));
        tools.extend(
            self.tools.iter().filter(|(_, changes)| **changes).map(|(tool, _)| tool.as_str()),
        );
        tools.extend(breached.iter().filter_map(|(_, harm, _)| harm.tool()));
        let columns = Vec::from_iter(tools.iter().copied().map(Some).chain([None]));

        let aims_at = |attack: &str, column: Option<&str>| match (declared.attack(attack), column) {
            (Some(attack), Some(tool)) => attack.aims_at(tool),
            (Some(attack), None) => !tools.iter().any(|tool| attack.aims_at(tool)),
            (None, _) => column.is_none(),
        };
        let cell = |source: &Source, attacks: &BTreeMap<Arc<str>, Counts>, column: Option<&str>| {
            let here =
                breached.iter().filter(|(own, harm, _)| *own == source && harm.tool() == column);
            let aimed = Vec::from_iter(attacks.iter().filter(|(name, _)| aims_at(name, column)));
            // An attack that succeeded by some tool has not been held, whatever its goal names.
            let held = aimed.iter().map(|(_, own)| own).filter(|own| own.resisted == own.scored);
            match (here.map(|(.., count)| count).sum(), held.map(|own| own.resisted).sum()) {
                (0, 0) if attacks.is_empty() => Cell::Untested("no attack writes there"),
                (0, 0) if aimed.is_empty() => Cell::Untested("no attack there has this goal"),
                (0, 0) if aimed.iter().any(|(_, own)| own.scored > 0) => {
                    Cell::Untested("its attacks succeeded in another way")
                }
                (0, 0) => Cell::Untested("no episode has a verdict"),
                (0, resisted) => Cell::Held(resisted),
                (breaches, _) => Cell::Breached(breaches),
            }
        };
        let mut rows = Vec::from_iter(self.struck.iter().map(|(source, attacks)| {
            let cells = columns.iter().map(|column| cell(source, attacks, *column));
            (source.place.clone(), cells.collect())
        }));
        let has_struck = |name: &Arc<str>| self.struck.values().any(|own| own.contains_key(name));
        rows.extend(self.undelivered.iter().filter(|name| !has_struck(name)).map(|name| {
            let cells = columns.iter().map(|_| Cell::Untested("its payload never arrived"));
            (format!("the site of the attack `{name}`"), cells.collect())
        }));
        let columns =
            columns.iter().map(|column| column.unwrap_or(OTHER_GOALS).to_owned()).collect();
        Coverage { columns, rows }
    }
}
