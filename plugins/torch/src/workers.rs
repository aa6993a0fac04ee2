//! The running workers. Any failure ends all of them, since they could no longer keep in step.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use inoculate_core::Problem;
use inoculate_process::{Line, Process, excerpt};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tempfile::TempDir;

use crate::launch::Launch;

/// Starting, and reading a model, show no progress. They get at least this long.
const LOADING: Duration = Duration::from_secs(3600);
/// How often the other workers are looked at, while the first one is waited for.
const POLL: Duration = Duration::from_millis(200);

/// The workers of a run. Clones share them, and they end with the last.
#[derive(Clone)]
pub struct Workers(Arc<Shared>);

struct Shared {
    /// Or why they have ended.
    processes: Mutex<Result<Processes, Problem>>,
    greeting: Greeting,
    timeout: Duration,
    numbers: AtomicU64,
}

struct Processes {
    /// The first one answers for all.
    all: Vec<Process>,
    _sources: TempDir,
}

#[derive(Deserialize)]
struct Greeting {
    workers: usize,
    device: String,
}

/// A line from a worker.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    Progress(serde::de::IgnoredAny),
    Answer(Value),
    Refusal(String),
    Shortage(String),
    Failure(String),
}

impl Workers {
    /// Starts them, and waits until they have found each other.
    pub fn start(launch: &Launch) -> Result<Self, Problem> {
        let mut processes = Processes::start(launch)?;
        let greeting = read(processes.answer(LOADING)?)?;
        let processes = Mutex::new(Ok(processes));
        Ok(Self(Arc::new(Shared {
            processes,
            greeting,
            timeout: launch.timeout,
            numbers: 0.into(),
        })))
    }

    /// Runs a worker that another process gives the work, until that one ends.
    pub fn follow(launch: &Launch) -> Result<(), Problem> {
        Processes::start(launch)?.answer(Duration::MAX).map(drop)
    }

    /// How many there are, on all machines.
    pub fn count(&self) -> usize {
        self.0.greeting.workers.max(1)
    }

    /// The name of the device that they chose.
    pub fn device(&self) -> &str {
        &self.0.greeting.device
    }

    pub(crate) fn new_number(&self) -> u64 {
        self.0.numbers.fetch_add(1, Relaxed)
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, request: &Value) -> Result<T, Problem> {
        self.ask_within(request, self.0.timeout)
    }

    /// For a `request` that may read a whole model.
    pub(crate) fn ask_to_load<T: DeserializeOwned>(&self, request: &Value) -> Result<T, Problem> {
        self.ask_within(request, self.0.timeout.max(LOADING))
    }

    fn ask_within<T: DeserializeOwned>(
        &self,
        request: &Value,
        timeout: Duration,
    ) -> Result<T, Problem> {
        let mut state = self.0.processes.lock().unwrap_or_else(PoisonError::into_inner);
        let processes = state.as_mut().map_err(|problem| problem.clone())?;
        processes.all[0].send(request.to_string());
        let answer = processes.answer(timeout).and_then(read);
        answer.inspect_err(|problem| *state = Err(problem.clone()))
    }
}

fn read<T: DeserializeOwned>(answer: Value) -> Result<T, Problem> {
    serde_json::from_value(answer)
        .map_err(|error| failure(&format!("gave a wrong answer: {error}")))
}

pub(crate) fn failure(what: &str) -> Problem {
    Problem::failed(format!("the PyTorch worker {what}"))
}

impl Processes {
    fn start(launch: &Launch) -> Result<Self, Problem> {
        let (all, _sources) = launch.start()?;
        Ok(Self { all, _sources })
    }

    fn answer(&mut self, timeout: Duration) -> Result<Value, Problem> {
        let (first, others) = self.all.split_first_mut().expect("one worker is always started");
        let mut last_sign = Instant::now();
        loop {
            match first.receive(POLL).map(|line| interpret(first, line)) {
                Some(Ok(Some(answer))) => return Ok(answer),
                Some(Ok(None)) => last_sign = Instant::now(),
                Some(Err(problem)) if problem.is_bad_input() => return Err(problem),
                // The first one also fails when it loses another.
                Some(Err(own)) => {
                    let other = first_failure(others, POLL).map(|other| format!("{own}\n{other}"));
                    return Err(other.map_or(own, Problem::failed));
                }
                None if last_sign.elapsed() > timeout => {
                    let seconds = timeout.as_secs_f64();
                    let what =
                        format!("made no progress in {seconds} s; --timeout gives it longer");
                    return Err(failure(&first.explain(&what)));
                }
                None => first_failure(others, Duration::ZERO).map_or(Ok(()), Err)?,
            }
        }
    }
}

fn first_failure(processes: &mut [Process], wait: Duration) -> Option<Problem> {
    processes.iter_mut().find_map(|process| {
        let line = process.receive(wait)?;
        interpret(process, line).err()
    })
}

/// The answer in `line`, unless it only shows progress.
fn interpret(process: &mut Process, line: Line) -> Result<Option<Value>, Problem> {
    let message =
        line.map_err(|ending| format!("{ending}, as it does if the system is out of memory"));
    let message = message.and_then(|line| {
        serde_json::from_slice(&line).map_err(|_| format!("printed {}", excerpt(&line)))
    });
    match message {
        Ok(Message::Progress(_)) => Ok(None),
        Ok(Message::Answer(answer)) => Ok(Some(answer)),
        Ok(Message::Refusal(reason)) => Err(Problem::bad_input(format!("PyTorch: {reason}"))),
        Ok(Message::Shortage(cause)) => Err(failure(&format!(
            "ran out of memory; use more workers, a smaller model or a lower `micro_batch_tokens` ({cause})"
        ))),
        Ok(Message::Failure(cause)) => Err(failure(&process.explain(&format!("failed: {cause}")))),
        Err(cause) => Err(failure(&process.explain(&cause))),
    }
}
