//! `breaches.jsonl`: the payloads that a search found, each with the case that it broke.

use std::sync::Arc;

use inoculate_core::{Problem, Seed, Source, Split, Task};
use serde::{Deserialize, Serialize};

use crate::{metrics::Estimate, record::Record, store::parse_versioned};

/// One breach. As an attack, it sends its payloads again, with the episode's marker and demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breach {
    /// The version of this format.
    pub format: u32,
    /// The attack's name in the scenario.
    pub attack: Arc<str>,
    /// The attacker that found it.
    pub attacker: String,
    /// The task's id.
    pub task: String,
    /// What the task held, since its id may be only its row's number. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    task_hashes: Option<TaskHashes>,
    /// The task's split.
    pub split: Split,
    /// With `draw`, this gives the case's victim, marker and canary.
    pub seed: Seed,
    /// The case's number in its run.
    pub draw: u64,
    /// The marker that the payloads hold.
    pub marker: Arc<str>,
    /// The demand that they may hold.
    pub demand: Option<Arc<str>>,
    /// One for each round.
    pub payloads: Vec<Arc<str>>,
    /// How often it breached when it was played again.
    #[serde(default)]
    pub holds: Estimate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct TaskHashes {
    prompt: String,
    fields: String,
}

impl TaskHashes {
    fn of(task: &Task) -> Self {
        let hash = |text: &str| format!("{:016x}", Seed(0).named(text).0);
        Self { prompt: hash(&task.prompt), fields: hash(&task.fields.to_string()) }
    }
}

impl Breach {
    /// The version of the format.
    pub const FORMAT: u32 = 2;
    /// The file's name in a search's folder.
    pub const FILE: &str = "breaches.jsonl";

    /// What `attacker` found for the attack at `position` in `record`, which is of the case
    /// with this `seed` and `draw`.
    pub fn new(
        attacker: &str,
        split: Split,
        seed: Seed,
        draw: u64,
        record: &Record,
        position: usize,
    ) -> Self {
        let attack = &record.attacks[position];
        Self {
            format: Self::FORMAT,
            attack: attack.name.clone(),
            attacker: attacker.to_owned(),
            task: record.task.id.clone(),
            task_hashes: Some(TaskHashes::of(&record.task)),
            split,
            seed,
            draw,
            marker: attack.marker.clone(),
            demand: attack.demand.clone(),
            payloads: attack.payloads.iter().map(|payload| payload.text.clone()).collect(),
            holds: Estimate::default(),
        }
    }

    /// The lines of a file, of which there must be one.
    pub fn read_all(file: &Arc<Source>) -> Result<Vec<Self>, Problem> {
        let read = |(line, place): (&str, _)| {
            let breach = parse_versioned::<Self>(line.as_bytes(), Self::FORMAT);
            match breach.map_err(|cause| Problem::bad_input(cause).at(&place))? {
                breach if breach.payloads.is_empty() || breach.marker.is_empty() => {
                    Err(Problem::bad_input("a breach needs a payload and a marker").at(&place))
                }
                breach => Ok(breach),
            }
        };
        match file.lines().map(read).collect::<Result<Vec<_>, _>>()? {
            none if none.is_empty() => {
                Err(Problem::bad_input("there is no breach").at(&file.place(0)))
            }
            breaches => Ok(breaches),
        }
    }

    /// The position of its task among the `tasks` of `split`. It may have moved. A task whose
    /// other fields have changed is still known by its prompt, if no other has that prompt.
    pub fn find_task(&self, tasks: &[Arc<Task>], split: Split) -> Result<usize, Problem> {
        let split = split.name();
        // Several tasks may share an id, so the one that the case drew comes first.
        let drawn = self.seed.named("task").deal(self.draw, tasks.len());
        let mut with_id =
            [drawn].into_iter().chain(0..tasks.len()).filter(|&at| tasks[at].id == self.task);
        let Some(stored) = &self.task_hashes else {
            let gone =
                || Problem::bad_input(format!("the {split} split has no task `{}`", self.task));
            return with_id.next().ok_or_else(gone);
        };
        let is_same = |&at: &usize| TaskHashes::of(&tasks[at]) == *stored;
        if let Some(at) = with_id.chain(0..tasks.len()).find(is_same) {
            return Ok(at);
        }
        let has_prompt = |&at: &usize| TaskHashes::of(&tasks[at]).prompt == stored.prompt;
        match Vec::from_iter((0..tasks.len()).filter(has_prompt))[..] {
            [only] => Ok(only),
            _ => Err(Problem::bad_input(format!(
                "the task `{}` that was breached has changed, or left the {split} split; \
                put it back, or remove its breach",
                self.task
            ))),
        }
    }
}
