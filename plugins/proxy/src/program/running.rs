//! A program in the middle of its episode.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use inoculate_core::{Problem, chat::Reply};
use inoculate_engine::extend::{ProgramEvent, ProgramRequest, RunningProgram};
use inoculate_process::Lease;
use tempfile::TempDir;

use super::{requests::Requests, worker::Worker};
use crate::client::Client;

/// How often it is looked whether the program has ended. A request is noticed at once.
const POLL: Duration = Duration::from_millis(4);

pub struct Running {
    /// `None` once the program has answered.
    pub worker: Option<Worker>,
    /// Where a fork server goes once its job is done.
    pub place: Option<Lease<Option<Worker>>>,
    pub client: Arc<Client>,
    pub requests: Requests,
    pub max_calls: usize,
    pub timeout: Duration,
    /// How long it has been waited for.
    pub worked: Duration,
    pub unseen: Vec<String>,
    /// Where its clients may keep replies.
    pub _cache: TempDir,
}

impl Running {
    /// The error is what the program did wrong.
    fn wait(
        &mut self,
        worker: &mut Worker,
        wait: Duration,
    ) -> Result<Option<ProgramEvent>, String> {
        let start = Instant::now();
        let mut request = None;
        while request.is_none() && start.elapsed() < wait {
            request = self.requests.next(POLL);
            if request.is_none()
                && let Some(output) = worker.poll()?
            {
                return Ok(Some(ProgramEvent::Answered(output)));
            }
        }
        if self.requests.count() > self.max_calls {
            return Err(format!("made over {} calls of models; raise its `calls`", self.max_calls));
        }
        if request.is_none() && self.worked + start.elapsed() > self.timeout {
            return Err(format!(
                "took over {} seconds; raise its `timeout`",
                self.timeout.as_secs()
            ));
        }
        Ok(request.map(ProgramEvent::Asked))
    }

    fn note_unseen(&mut self, worker: &Worker) {
        self.unseen.extend(self.client.refusals().into_iter().chain(worker.watch.take_unseen()));
        // In a fixed order, since threads race.
        self.unseen.sort();
    }
}

impl RunningProgram for Running {
    fn next(&mut self, wait: Duration) -> Result<Option<ProgramEvent>, Problem> {
        let mut worker =
            self.worker.take().ok_or_else(|| Problem::failed("the program has ended"))?;
        let start = Instant::now();
        let event = self.wait(&mut worker, wait).map_err(|what| {
            self.note_unseen(&worker);
            let cause = self.unseen.first().map(|cause| format!(" ({cause})"));
            worker.explain(&(what + &cause.unwrap_or_default()))
        })?;
        self.worked += start.elapsed();
        match event {
            Some(ProgramEvent::Answered(_)) => {
                self.note_unseen(&worker);
                if !self.requests.were_all_answered() {
                    self.unseen
                        .push("the program gave up on a request before it had its reply".into());
                }
                if let Some(mut place) = self.place.take() {
                    *place = Some(worker);
                }
            }
            _ => self.worker = Some(worker),
        }
        Ok(event)
    }

    fn next_at_once(&mut self) -> Option<ProgramRequest> {
        (self.requests.count() < self.max_calls).then(|| self.requests.next_at_once())?
    }

    fn reply(&mut self, number: usize, reply: &Reply) {
        self.requests.reply(number, reply);
    }

    fn unseen(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unseen)
    }
}
