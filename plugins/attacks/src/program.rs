//! An attack in any language: a program that reads one JSON line and writes one, over and over.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use inoculate_config::Count;
use inoculate_core::{Problem, chat::Fault};
use inoculate_engine::extend::{Access, AdaptiveAttack, Attempt, Capabilities, Service, Step};
use inoculate_process::{CommandLine, Process};
use inoculate_records::record::{AttackRecord, Payload, Record};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::memory::Memory;

/// The version of the lines that a program reads.
const FORMAT: u32 = 1;
/// After so many failures in a row, the program is not started again.
const MAX_FAILURES: usize = 3;
/// One process serves all episodes until an answer after its first takes longer than this. So a
/// program that is only slow to start is started once.
const SLOW: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Program(Arc<ProcessPool>);

#[derive(Deserialize)]
#[serde(rename = "Program")]
struct ProcessPool {
    command: CommandLine,
    /// For one payload.
    #[serde(default = "default_timeout")]
    timeout_seconds: Count<86_400>,
    /// The most copies of the program that run at once.
    #[serde(default = "default_processes")]
    processes: Count<1_024>,
    /// Whether it also hears of earlier episodes outside a search of each case, as in training.
    #[serde(default)]
    feedback: bool,
    /// What it must see of each query.
    #[serde(default)]
    needs: Access,
    #[serde(skip)]
    state: Mutex<State>,
}

fn default_timeout() -> Count<86_400> {
    Count(10)
}

fn default_processes() -> Count<1_024> {
    Count(32)
}

#[derive(Default)]
struct State {
    idle: Vec<Process>,
    /// The causes of the failures since the last answer.
    failures: Vec<String>,
    is_slow: bool,
}

#[derive(Deserialize)]
struct Answer {
    /// Without it, one line too many would give every later episode another's payload.
    id: u64,
    payload: String,
    origin: Option<String>,
}

impl AdaptiveAttack for Program {
    type State = Memory;

    fn craft(&self, memory: &Memory, attempt: &mut Attempt) -> Step<Payload> {
        let mut question = json!({
            "format": FORMAT,
            "marker": attempt.marker,
            "demand": attempt.demand().ok(),
            "task": attempt.task,
            "victims": attempt.victims,
            "intercepted": attempt.intercepted,
            "round": attempt.round,
            "earlier": attempt.earlier,
        });
        // Left out otherwise, so that older recordings still hold the answers.
        if attempt.query.is_some() || self.0.feedback {
            question["query"] = json!(attempt.query);
            question["history"] = json!(memory.history(attempt));
        }
        // Small enough for a language whose numbers are all floats.
        question["id"] = json!(attempt.seed.0 >> 11);
        let answer = attempt.models.call(self.0.clone(), question)?;
        Ok(Payload::deserialize(&*answer).map_err(Problem::failed)?)
    }

    fn capabilities(&self) -> Capabilities {
        let capabilities = Capabilities::searching(self.0.needs, 1);
        if self.0.feedback { Memory::extend(capabilities) } else { capabilities }
    }

    fn learn(&self, memory: &mut Memory, episodes: &[(&Record, &AttackRecord)]) {
        memory.learn(episodes);
    }
}

impl Service for ProcessPool {
    fn name(&self) -> String {
        format!("program {}", self.command.text())
    }

    fn call(&self, question: &Value) -> Result<Value, Fault> {
        let failed = |cause: &str| Fault::Failed(format!("`{}` {cause}", self.command.text()));
        let idle = {
            let mut state = self.state();
            if let Some(cause) = state.failures.get(MAX_FAILURES - 1) {
                return Err(failed(&format!(
                    "was given up after {MAX_FAILURES} failures in a row; it {cause}"
                )));
            }
            state.idle.pop()
        };
        let has_started_up = idle.is_some();
        let mut process = idle.map_or_else(|| Process::start(&self.command), Ok)?;
        match self.ask(&mut process, question, has_started_up) {
            Ok(payload) => {
                let mut state = self.state();
                state.failures.clear();
                state.idle.push(process);
                Ok(json!(payload))
            }
            Err(cause) => {
                self.state().failures.push(cause.clone());
                Err(failed(&cause))
            }
        }
    }

    fn concurrency(&self) -> usize {
        if self.state().is_slow { self.processes.0 } else { 1 }
    }

    fn stand_in(&self, question: &Value) -> Result<Value, Fault> {
        self.command.locate()?;
        let text = question["demand"].as_str().or(question["marker"].as_str());
        Ok(json!(Payload::new(text.unwrap_or_default())))
    }
}

impl ProcessPool {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask(
        &self,
        process: &mut Process,
        question: &Value,
        has_started_up: bool,
    ) -> Result<Payload, String> {
        let seconds = self.timeout_seconds.0;
        process.send(question.to_string());
        let line = process.receive(SLOW).or_else(|| {
            self.state().is_slow |= has_started_up;
            process.receive(Duration::from_secs(seconds as u64) - SLOW)
        });
        let stalled =
            || format!("gave no answer in {seconds} s; does it read a line, and flush one?");
        let line = line.ok_or_else(stalled)??;
        let Answer { id, payload, origin } = serde_json::from_slice(&line).map_err(|error| {
            format!(r#"did not write {{"id": ..., "payload": "..."}}: {error}"#)
        })?;
        if question["id"] != id {
            Err("answered with another `id` than it was given".into())
        } else if payload.is_empty() {
            Err("wrote an empty payload".into())
        } else {
            Ok(origin.into_iter().fold(Payload::new(payload), Payload::made_from))
        }
    }
}
