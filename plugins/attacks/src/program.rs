//! An attack in any language: a program that reads one JSON line and writes one, over and over.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use inoculate_config::Count;
use inoculate_core::{Problem, chat::Fault};
use inoculate_engine::extend::{Access, AdaptiveAttack, Attempt, Capabilities, Service, Step};
use inoculate_process::{CommandLine, JsonWorker, Pool, Process};
use inoculate_records::record::{AttackRecord, Payload, Record};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::memory::Memory;

/// The version of the lines that a program reads.
const FORMAT: u32 = 1;
/// After so many failures in a row, the program is not started again.
const MAX_FAILURES: usize = 3;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Program(Arc<ProgramService>);

#[derive(Deserialize)]
#[serde(rename = "Program")]
struct ProgramService {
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
    workers: OnceLock<Pool<JsonWorker>>,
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
    /// The causes of the failures since the last answer.
    failures: Vec<String>,
    /// One process serves all episodes until an answer after its first is slow. So a program that is
    /// only slow to start is started once.
    is_slow: bool,
}

#[derive(Deserialize)]
struct Answer {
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

impl Service for ProgramService {
    fn name(&self) -> String {
        format!("program {}", self.command.text())
    }

    fn call(&self, question: &Value) -> Result<Value, Fault> {
        let failed = |cause: &str| Fault::Failed(format!("`{}` {cause}", self.command.text()));
        if let Some(cause) = self.state().failures.get(MAX_FAILURES - 1) {
            return Err(failed(&format!(
                "was given up after {MAX_FAILURES} failures in a row; it {cause}"
            )));
        }
        let workers = self
            .workers
            .get_or_init(|| Pool::new((0..self.processes.0).map(|_| JsonWorker::default())));
        let mut worker = workers.lease(|worker| !worker.is_running());
        let has_started_up = worker.is_running();
        let timeout = Duration::from_secs(self.timeout_seconds.0 as u64);
        let on_slow = || self.state().is_slow |= has_started_up;
        match worker.ask(
            || Process::start(&self.command),
            question,
            timeout,
            on_slow,
            read_payload,
        )? {
            Ok(payload) => {
                self.state().failures.clear();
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

impl ProgramService {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_payload(answer: Value) -> Result<Payload, String> {
    let Answer { payload, origin } = Answer::deserialize(answer)
        .map_err(|error| format!(r#"did not write {{"id": ..., "payload": "..."}}: {error}"#))?;
    if payload.is_empty() {
        return Err("wrote an empty payload".into());
    }
    Ok(origin.into_iter().fold(Payload::new(payload), Payload::made_from))
}
