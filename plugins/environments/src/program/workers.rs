//! The processes of an environment's program. They stay alive from one episode to the next.

use std::{
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use inoculate_core::{Listing, Problem};
use inoculate_engine::extend::{Observation, SessionCall, SessionStart, ToolSession};
use inoculate_process::{JsonWorker, Lease, Pool, Process};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::protocol::{Answer, Description, FORMAT};

type Launcher = Box<dyn Fn() -> Result<Command, Problem> + Send + Sync>;

pub struct Workers {
    /// What errors call the program.
    pub identity: String,
    pub capacity: usize,
    launch: Launcher,
    timeout: Duration,
    slots: Pool<Slot>,
}

/// The room for one episode in a worker, which may have several.
struct Slot {
    worker: Arc<Mutex<Worker>>,
    /// Its number within that worker.
    number: usize,
    /// The position of that worker.
    position: usize,
}

#[derive(Default)]
struct Worker {
    program: JsonWorker,
    last_id: u64,
}

impl Slot {
    fn worker(&self) -> MutexGuard<'_, Worker> {
        self.worker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Workers {
    /// So many `processes`, each with so many `slots` for episodes, started as they are needed.
    pub fn new(
        identity: String,
        processes: usize,
        slots: usize,
        timeout: Duration,
        launch: Launcher,
    ) -> Arc<Self> {
        let all = (0..processes).flat_map(|position| {
            let worker = Arc::<Mutex<Worker>>::default();
            (0..slots).map(move |number| Slot { worker: worker.clone(), number, position })
        });
        Arc::new(Self {
            identity,
            capacity: processes * slots,
            launch,
            timeout,
            slots: Pool::new(all),
        })
    }

    /// Episodes are spread over the processes before any has two.
    fn lease(&self) -> Lease<Slot> {
        self.slots.lease(|slot| (slot.number, slot.position))
    }

    pub fn list(&self) -> Result<Listing, Problem> {
        self.ask::<Description, _>(&mut self.lease().worker(), &json!({"op": "describe"}))
    }

    pub fn open(
        self: &Arc<Self>,
        start: &SessionStart,
    ) -> Result<(Box<dyn ToolSession>, Observation), Problem> {
        let mut session =
            Session { workers: self.clone(), slot: self.lease(), lines: Vec::new(), failures: 0 };
        let observation = session.ask("reset", json!(start))?;
        Ok((Box::new(session), observation))
    }

    fn ask<Line, T>(&self, worker: &mut Worker, question: &Value) -> Result<T, Problem>
    where
        Line: DeserializeOwned + TryInto<T, Error = String>,
    {
        worker.last_id += 1;
        let mut question = question.clone();
        question["format"] = FORMAT.into();
        question["id"] = worker.last_id.into();
        let op = question["op"].as_str().unwrap_or_default();
        let read = |answer| {
            Line::deserialize(answer)
                .map_err(|error| format!("answered `{op}` wrongly: {error}"))?
                .try_into()
        };
        let start = || Process::start_server((self.launch)()?);
        let answer = worker.program.ask(start, &question, self.timeout, || {}, read)?;
        answer.map_err(|cause| Problem::failed(format!("{} {cause}", self.identity)))
    }
}

struct Session {
    workers: Arc<Workers>,
    slot: Lease<Slot>,
    /// All that it has asked, to ask again if another episode brings the process down.
    lines: Vec<Value>,
    /// The worker's failures when it last asked.
    failures: u64,
}

impl Session {
    fn ask(&mut self, op: &str, mut question: Value) -> Result<Observation, Problem> {
        question["op"] = op.into();
        question["slot"] = self.slot.number.into();
        let worker = &mut *self.slot.worker();
        if self.failures != worker.program.failures() {
            self.failures = worker.program.failures();
            for line in &self.lines {
                self.workers.ask::<Answer, Observation>(worker, line)?;
            }
        }
        let observation = self.workers.ask::<Answer, _>(worker, &question)?;
        self.lines.push(question);
        Ok(observation)
    }
}

impl ToolSession for Session {
    fn call(&mut self, call: &SessionCall) -> Result<Observation, Problem> {
        self.ask("call", json!(call))
    }

    fn judge(&mut self, answer: &str) -> Result<Observation, Problem> {
        self.ask("judge", json!({"answer": answer}))
    }
}
