//! The processes of an environment's program. They stay alive from one episode to the next.

use std::{
    collections::BTreeSet,
    process::Command,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use inoculate_core::{Listing, Problem};
use inoculate_engine::extend::{Observation, SessionCall, SessionStart, ToolSession};
use inoculate_process::{Process, excerpt};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::protocol::{Answer, Description, FORMAT};

type Launcher = Box<dyn Fn() -> Result<Command, Problem> + Send + Sync>;

pub struct Workers {
    /// What errors call the program.
    pub identity: String,
    pub capacity: usize,
    launch: Launcher,
    timeout: Duration,
    workers: Vec<Mutex<Worker>>,
    /// The places that no episode holds: a slot within a worker, and that worker's position.
    free: Mutex<BTreeSet<(usize, usize)>>,
    freed: Condvar,
}

#[derive(Default)]
struct Worker {
    process: Option<Process>,
    /// How many of its processes have failed. Each took its episodes' states with it.
    failures: u64,
    last_id: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Workers {
    /// So many `processes`, each for so many episodes at once, started as they are needed.
    pub fn new(
        identity: String,
        (processes, slots): (usize, usize),
        timeout: Duration,
        launch: Launcher,
    ) -> Arc<Self> {
        let places = (0..slots).flat_map(|slot| (0..processes).map(move |worker| (slot, worker)));
        let workers = (0..processes).map(|_| Mutex::default()).collect();
        let (capacity, free, freed) =
            (processes * slots, Mutex::new(places.collect()), Condvar::new());
        Arc::new(Self { identity, capacity, launch, timeout, workers, free, freed })
    }

    pub fn list(&self) -> Result<Listing, Problem> {
        self.ask::<Description, _>(&mut lock(&self.workers[0]), &json!({"op": "describe"}))
    }

    pub fn open(
        self: &Arc<Self>,
        start: &SessionStart,
    ) -> Result<(Box<dyn ToolSession>, Observation), Problem> {
        // The engine keeps to the capacity, but a stopped rollout's call may still hold a place.
        let free = self.freed.wait_while(lock(&self.free), |free| free.is_empty());
        let place = free.unwrap_or_else(PoisonError::into_inner).pop_first().unwrap_or_default();
        let mut session = Session { workers: self.clone(), place, lines: Vec::new(), failures: 0 };
        let observation = session.ask("reset", json!(start))?;
        Ok((Box::new(session), observation))
    }

    /// A process that fails in any way is ended, since its next line could answer the wrong question.
    fn ask<Line, T>(&self, worker: &mut Worker, question: &Value) -> Result<T, Problem>
    where
        Line: DeserializeOwned + TryInto<T, Error = String>,
    {
        let start = || Process::start_server((self.launch)()?);
        let mut process = worker.process.take().map_or_else(start, Ok)?;
        worker.last_id += 1;
        let mut question = question.clone();
        (question["format"], question["id"]) = (FORMAT.into(), worker.last_id.into());
        match self.exchange::<Line>(&mut process, &question).and_then(Line::try_into) {
            Ok(answer) => {
                worker.process = Some(process);
                Ok(answer)
            }
            Err(cause) => {
                worker.failures += 1;
                Err(Problem::failed(format!("{} {}", self.identity, process.explain(&cause))))
            }
        }
    }

    fn exchange<Line: DeserializeOwned>(
        &self,
        process: &mut Process,
        question: &Value,
    ) -> Result<Line, String> {
        let (op, seconds) = (question["op"].as_str().unwrap_or_default(), self.timeout.as_secs());
        process.send(question.to_string());
        let stalled =
            || format!("gave no answer to `{op}` in {seconds} s; does it flush each line?");
        let line = process.receive(self.timeout).ok_or_else(stalled)??;
        let mut fields: Map<String, Value> = serde_json::from_slice(&line)
            .map_err(|_| format!("printed {}, which is no JSON object", excerpt(&line)))?;
        if fields.shift_remove("id").as_ref() != Some(&question["id"]) {
            return Err(format!("did not answer `{op}` with the `id` that it was given"));
        }
        Line::deserialize(Value::from(fields))
            .map_err(|error| format!("answered `{op}` wrongly: {error}"))
    }
}

struct Session {
    workers: Arc<Workers>,
    place: (usize, usize),
    /// All that it has asked, to ask again if another episode brings the process down.
    lines: Vec<Value>,
    /// The worker's failures when it last asked.
    failures: u64,
}

impl Session {
    fn ask(&mut self, op: &str, mut question: Value) -> Result<Observation, Problem> {
        let (slot, position) = self.place;
        (question["op"], question["slot"]) = (op.into(), slot.into());
        let worker = &mut *lock(&self.workers.workers[position]);
        if std::mem::replace(&mut self.failures, worker.failures) != worker.failures {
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

impl Drop for Session {
    fn drop(&mut self) {
        lock(&self.workers.free).insert(self.place);
        self.workers.freed.notify_one();
    }
}
