//! Waits for an episode's next call of a model, within its limits.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use inoculate_config::Count;
use inoculate_core::chat::Reply;
use inoculate_engine::extend::{ProgramEvent, ProgramRequest};

use super::requests::{Habits, Requests};
use crate::client::Client;

/// How often it is looked whether the program has answered. A request is noticed at once.
const POLL: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub struct CallLimits {
    pub timeout: Duration,
    calls: usize,
}

impl CallLimits {
    pub fn new(seconds: Option<Count<86_400>>, calls: Option<Count<10_000>>) -> Self {
        let timeout = Duration::from_secs(seconds.map_or(300, |seconds| seconds.0 as u64));
        Self { timeout, calls: calls.map_or(100, |count| count.0) }
    }
}

pub struct ModelCalls {
    pub client: Arc<Client>,
    requests: Requests,
    limits: CallLimits,
    /// How long the program has been waited for.
    worked: Duration,
}

impl ModelCalls {
    /// With no `key`, every request is taken.
    pub fn new(key: Option<String>, habits: &Arc<Habits>, limits: CallLimits) -> Self {
        let (client, incoming) = Client::new(key, "inoculate", false);
        Self {
            client,
            requests: Requests::new(incoming, habits.clone()),
            limits,
            worked: Duration::ZERO,
        }
    }

    /// The next request within `wait`, or else the answer that `poll` finds. The error is what the program did wrong.
    pub fn next(
        &mut self,
        wait: Duration,
        mut poll: impl FnMut() -> Result<Option<String>, String>,
    ) -> Result<Option<ProgramEvent>, String> {
        let start = Instant::now();
        let mut event = None;
        while event.is_none() && start.elapsed() < wait {
            event = match self.requests.next(POLL) {
                Some(request) => Some(ProgramEvent::Asked(request)),
                None => {
                    poll()?.map(|text| ProgramEvent::Answered(self.client.names().to_fixed(text)))
                }
            };
        }
        self.worked += start.elapsed();
        let CallLimits { timeout, calls } = self.limits;
        if self.requests.count() > calls {
            return Err(format!("made over {calls} calls of models; raise its `calls`"));
        }
        if event.is_none() && self.worked > timeout {
            return Err(format!("took over {} seconds; raise its `timeout`", timeout.as_secs()));
        }
        Ok(event)
    }

    pub fn next_at_once(&mut self) -> Option<ProgramRequest> {
        (self.requests.count() < self.limits.calls).then(|| self.requests.next_at_once())?
    }

    pub fn reply(&mut self, number: usize, reply: &Reply) {
        self.requests.reply(number, reply);
    }

    /// Once the program has ended: the requests that were refused, or given up.
    pub fn unseen(&mut self) -> Vec<String> {
        let gave_up = !self.requests.were_all_answered();
        let gave_up =
            gave_up.then(|| "the program gave up on a request before it had its reply".into());
        self.client.refusals().into_iter().chain(gave_up).collect()
    }
}
