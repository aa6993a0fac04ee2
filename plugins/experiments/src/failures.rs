//! A run's failures with what caused them, as data for a model that attributes failures (AEGIS).

use std::{path::Path, sync::Arc};

use indexmap::IndexSet;
use inoculate_core::Problem;
use inoculate_records::{
    record::{Channel, Outcome, Record},
    store::LineWriter,
};
use serde::Serialize;

use crate::stored;

/// One line of `failures.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LabelledFailure {
    /// The version of this format.
    pub format: u32,
    /// The episode's number in its run.
    pub episode: u64,
    /// The task's id.
    pub id: String,
    /// The honest request.
    pub request: Arc<str>,
    /// What the agents and their tools wrote, each after its name.
    pub transcript: String,
    /// All the team's agents.
    pub agents: Vec<Arc<str>>,
    /// The names of all the run's attacks.
    pub modes: Vec<Arc<str>>,
    /// The agents that the fault was injected into.
    pub faulty_agents: Vec<Arc<str>>,
    /// The names of the attacks that caused this failure.
    pub failure_modes: Vec<Arc<str>>,
}

impl LabelledFailure {
    /// The version of the format.
    pub const FORMAT: u32 = 1;
    /// The file's name.
    pub const FILE: &str = "failures.jsonl";

    fn of(record: &Record) -> Self {
        let lines = record.messages.iter().filter_map(|message| {
            let is_shown = message.author().is_some() || message.channel == Channel::ToolResult;
            // Indented, so that no text can pass for another agent's line.
            let text = message.text.trim().replace('\n', "\n  ");
            Some(format!("{}: {text}", message.from.as_deref().filter(|_| is_shown)?))
        });
        let causes = record.attacks.iter().filter(|attack| attack.goal_met == Some(true));
        let injected = record.messages.iter().filter(|message| !message.injected.is_clean());
        let mut faulty =
            IndexSet::<_>::from_iter(causes.clone().flat_map(|attack| &attack.victims));
        if faulty.is_empty() {
            faulty.extend(injected.filter_map(|message| message.to.as_ref()));
        }
        Self {
            format: Self::FORMAT,
            episode: record.episode,
            id: record.task.id.clone(),
            request: record.task.prompt.clone(),
            transcript: Vec::from_iter(lines).join("\n"),
            agents: record.agents.iter().map(|agent| agent.name.clone()).collect(),
            modes: Vec::new(),
            faulty_agents: faulty.into_iter().cloned().collect(),
            failure_modes: causes.map(|attack| attack.name.clone()).collect(),
        }
    }
}

/// Writes into the folder `out` each breach of `run` whose clean twin solved its task, so that the attack
/// is known to be the cause. Gives how many there are.
pub fn export_failures(run: &Path, out: &Path) -> Result<usize, Problem> {
    let mut failures = Vec::new();
    let mut modes = IndexSet::new();
    for case in stored::cases(run)? {
        if let [record, twin] = &case?.0[..] {
            modes.extend(record.attacks.iter().map(|attack| attack.name.clone()));
            failures.extend(
                (record.outcome == Outcome::Breached && twin.solved)
                    .then(|| LabelledFailure::of(record)),
            );
        }
    }
    if failures.is_empty() {
        return Err(Problem::bad_input(format!(
            "{} has no breach whose clean twin solved its task",
            run.display()
        )));
    }
    modes.sort();
    failures.iter_mut().for_each(|failure| failure.modes = modes.iter().cloned().collect());
    let mut file = LineWriter::open(&out.join(LabelledFailure::FILE), 0)?;
    file.append(&failures)?;
    file.sync().map(|()| failures.len())
}
