//! Slow work that is not a model's, such as a program or a real tool, done on threads of its own.

use std::{
    collections::VecDeque,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use inoculate_core::{Problem, chat::Fault};
use serde_json::Value;

use super::policy::Ticket;

/// Something outside the engine that answers JSON with JSON, and may take its time.
///
/// A hook asks it with [`Models::call`](crate::extend::Models::call). Only that episode waits, and
/// the answer is recorded, so that a resumed or replayed run does not ask again.
pub trait Service: Send + Sync + 'static {
    /// What it is called in a recording.
    fn name(&self) -> String;

    /// Answers one request. It runs on a worker thread, so it may block.
    fn call(&self, request: &Value) -> Result<Value, Fault>;

    /// The most calls that may run at once. It may change while a run goes on.
    fn concurrency(&self) -> usize {
        1
    }

    /// Whether every run that asked it has recorded the answers. A replay then never calls it, even
    /// if the recording does not know its name.
    #[doc(hidden)]
    fn is_always_recorded(&self) -> bool {
        false
    }

    /// A made-up answer, with which a scenario is checked without calling the service. By default
    /// there is none, and the check of an episode ends at this request.
    fn stand_in(&self, request: &Value) -> Result<Value, Fault> {
        let _ = request;
        Err(Fault::Failed(NOT_REHEARSED.into()))
    }
}

/// The failure of a rehearsed episode that came to a service with no stand-in.
pub(crate) const NOT_REHEARSED: &str = "the rest of this episode was not rehearsed";

/// The failure of an episode whose program or session had to catch up, and went another way. It is
/// played again from its start.
pub(crate) const NOT_REPEATED: &str = "what was played again differed from its recording";

impl fmt::Debug for dyn Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

/// The worker threads of each service that a rollout has used.
#[derive(Default)]
pub(crate) struct ServicePools(Vec<Arc<Pool>>);

struct Pool {
    service: Arc<dyn Service>,
    queues: Mutex<Queues>,
}

type ServiceAnswer = (Ticket, Result<Value, Fault>);

#[derive(Default)]
struct Queues {
    waiting: VecDeque<(Ticket, Arc<Value>)>,
    answered: Vec<ServiceAnswer>,
    workers: usize,
}

impl ServicePools {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn submit(&mut self, service: &Arc<dyn Service>, ticket: Ticket, request: Arc<Value>) {
        let known = self.0.iter().position(|pool| Arc::ptr_eq(&pool.service, service));
        let index = known.unwrap_or_else(|| {
            self.0.push(Arc::new(Pool { service: service.clone(), queues: Mutex::default() }));
            self.0.len() - 1
        });
        self.0[index].queues().waiting.push_back((ticket, request));
    }

    /// Starts workers for the requests that wait, and takes the answers that are ready.
    pub fn step(&mut self) -> Result<Vec<ServiceAnswer>, Problem> {
        // An episode's session is a service of its own, so idle pools would pile up.
        self.0.retain(|pool| {
            let queues = pool.queues();
            queues.workers + queues.waiting.len() + queues.answered.len() > 0
        });
        let mut answered = Vec::new();
        for pool in &self.0 {
            let limit = pool.service.concurrency().max(1);
            let mut queues = pool.queues();
            for _ in 0..limit.saturating_sub(queues.workers).min(queues.waiting.len()) {
                let pool = pool.clone();
                let driver = thread::current();
                thread::Builder::new()
                    .spawn(move || pool.work(&driver))
                    .map_err(Problem::failed)?;
                queues.workers += 1;
            }
            answered.append(&mut queues.answered);
        }
        Ok(answered)
    }
}

/// After a rollout that stopped early, nothing more is called.
impl Drop for ServicePools {
    fn drop(&mut self) {
        self.0.iter().for_each(|pool| pool.queues().waiting.clear());
    }
}

impl Pool {
    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, driver: &thread::Thread) {
        let mut queues = self.queues();
        while let Some((ticket, request)) = queues.waiting.pop_front() {
            drop(queues);
            // Without an answer, the episode would wait for ever.
            let answer = catch_unwind(AssertUnwindSafe(|| self.service.call(&request)))
                .unwrap_or_else(|_| Err(Fault::Failed(format!("{:?} panicked", self.service))));
            queues = self.queues();
            queues.answered.push((ticket, answer));
            driver.unpark();
        }
        queues.workers -= 1;
    }
}
