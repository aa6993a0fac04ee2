//! Keeps a number of requests in flight, and knows when to give up on the endpoint.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use bevy_ecs::world::World;
use inoculate_core::{Problem, chat::Fault};
use inoculate_engine::extend::{Access, Answered, Policy, Provider, Request, Ticket};

use crate::{
    client::{Client, Ending},
    limits::EndpointLimits,
    settings::Remote,
};

/// So many failures with no success between them stop the run.
const HOPELESS: usize = 16;
/// The user is told whenever no request has ended for this long.
const LONG_SILENCE: Duration = Duration::from_secs(30);

impl Provider for Remote {
    fn open(&self, world: &mut World) -> Result<Box<dyn Policy>, Problem> {
        let limits = world.resource::<EndpointLimits>().clone();
        Ok(Box::new(RemotePolicy::new(Client::new(self.clone(), self.key()?, limits))))
    }

    fn key_variables(&self) -> Vec<String> {
        vec![self.key_variable().to_owned()]
    }

    fn forwards(&self) -> Option<&[String]> {
        Some(&self.forwards)
    }
}

struct RemotePolicy {
    client: Arc<Client>,
    waiting: VecDeque<Request>,
    in_flight: usize,
    ended: Arc<Mutex<Vec<(Ticket, Ending)>>>,
    /// Requests that were given up. They are held back until another succeeds: if the endpoint is
    /// down they are not the episodes' errors, and a resumed run should play those afresh.
    doubts: Vec<Answered>,
    /// The number of failures since the last success, and the cause of the last.
    failures: (usize, String),
    has_succeeded: bool,
    fatal: Option<String>,
    /// When a request last ended, or none was in flight, or the user was told of the wait.
    last_news: Instant,
}

impl RemotePolicy {
    pub fn new(client: Client) -> Self {
        let (client, (waiting, ended, doubts, failures)) = (Arc::new(client), Default::default());
        Self {
            client,
            waiting,
            in_flight: 0,
            ended,
            doubts,
            failures,
            has_succeeded: false,
            fatal: None,
            last_news: Instant::now(),
        }
    }

    fn collect(&mut self) -> Vec<Answered> {
        let ended = std::mem::take(&mut *self.ended.lock().unwrap_or_else(PoisonError::into_inner));
        self.watch_silence(ended.is_empty() && self.in_flight > 0);
        self.in_flight -= ended.len();
        self.client.limits.traffic.in_flight.fetch_sub(ended.len(), Relaxed);
        let mut answered = Vec::new();
        for (ticket, ending) in ended {
            match ending {
                Ending::Replied(reply) => {
                    self.has_succeeded = true;
                    self.failures.0 = 0;
                    answered.push((ticket, Ok(*reply)));
                    answered.append(&mut self.doubts);
                }
                // A filter that stops every attack is a result, and no sign of a broken endpoint.
                Ending::Rejected(fault @ Fault::Filtered(_)) => answered.push((ticket, Err(fault))),
                // Once the endpoint is known to work, this is the prompt's own doing.
                Ending::Rejected(fault) => {
                    if !self.has_succeeded {
                        self.failures = (self.failures.0 + 1, fault.to_string());
                    }
                    answered.push((ticket, Err(fault)));
                }
                Ending::GivenUp(_) if self.client.is_closed() => {}
                Ending::GivenUp(cause) => {
                    self.failures = (self.failures.0 + 1, cause.clone());
                    self.doubts.push((ticket, Err(Fault::Failed(cause))));
                }
                Ending::Fatal(cause) => drop(self.fatal.get_or_insert(cause)),
            }
        }
        if self.is_idle() && self.reason_to_stop().is_none() {
            answered.append(&mut self.doubts);
        }
        answered
    }

    fn watch_silence(&mut self, is_silent: bool) {
        if is_silent && self.last_news.elapsed() < LONG_SILENCE {
            return;
        }
        if is_silent {
            let host = self.client.settings.host();
            let requests = self.in_flight;
            self.client.limits.note(&format!("{host}: still waiting, with {requests} in flight"));
        }
        self.last_news = Instant::now();
    }

    fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.waiting.is_empty()
    }

    /// A success that is still in flight can take back the reason that every request fails.
    fn reason_to_stop(&self) -> Option<String> {
        let (limits, (failures, cause)) = (&self.client.limits, &self.failures);
        let is_spent = |&budget: &u64| {
            limits.traffic.tokens.load(Relaxed) >= budget && !self.waiting.is_empty()
        };
        let never_worked = self.is_idle() && !self.has_succeeded && !self.doubts.is_empty();
        if limits.traffic.interrupted.load(Relaxed) {
            Some("interrupted".into())
        } else if self.fatal.is_some() {
            self.fatal.clone()
        } else if *failures >= HOPELESS || never_worked {
            Some(format!("every request fails: {cause}"))
        } else {
            limits
                .budget
                .filter(is_spent)
                .map(|budget| format!("the budget of {budget} tokens is spent"))
        }
    }

    fn send(&mut self) -> Result<(), Problem> {
        let limits = &self.client.limits;
        while let Some(request) = self.waiting.pop_front_if(|_| self.in_flight < limits.in_flight) {
            let client = self.client.clone();
            let ended = self.ended.clone();
            let driver = thread::current();
            let ask = move || {
                let ending = (request.ticket, client.ask(&request));
                ended.lock().unwrap_or_else(PoisonError::into_inner).push(ending);
                driver.unpark();
            };
            thread::Builder::new().spawn(ask).map_err(Problem::failed)?;
            self.in_flight += 1;
            limits.traffic.in_flight.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

impl Policy for RemotePolicy {
    /// Whether the server does give log-probabilities shows only in its replies.
    fn access(&self) -> Access {
        Access::LogProbs
    }

    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        self.waiting.extend(new);
        let answered = self.collect();
        let Some(reason) = self.reason_to_stop() else { return self.send().map(|()| answered) };
        if self.fatal.is_some() {
            self.client.close();
        }
        // What is in flight, to any endpoint, has been paid for. The run stops once it is recorded.
        if self.client.limits.traffic.in_flight.load(Relaxed) > 0 || !answered.is_empty() {
            return Ok(answered);
        }
        let host = self.client.settings.host();
        Err(Problem::failed(format!("{host}: {reason}\nNothing is lost: go on with --resume")))
    }
}

impl Drop for RemotePolicy {
    fn drop(&mut self) {
        self.client.close();
        self.client.limits.traffic.in_flight.fetch_sub(self.in_flight, Relaxed);
    }
}
