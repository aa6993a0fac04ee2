//! A program in the middle of its episode.

use std::{
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use inoculate_engine::{
    Problem,
    extend::{ProgramEvent, Reply, RunningProgram},
};

use super::worker::{Pool, Worker};
use crate::{
    client::{Incoming, ReplySender},
    server::Admission,
};

/// How often it is looked whether the program has ended. A request is noticed at once.
const POLL: Duration = Duration::from_millis(4);

pub struct Running {
    /// Nothing, once the program has answered.
    pub worker: Option<Worker>,
    pub pool: Pool,
    pub requests: Receiver<Incoming>,
    /// One for each request so far, until it is used.
    pub replies: Vec<Option<ReplySender>>,
    pub max_calls: usize,
    pub timeout: Duration,
    /// How long it has been waited for.
    pub worked: Duration,
    pub _admission: Admission,
}

impl Running {
    /// The error is what the program did wrong.
    fn wait(
        &mut self,
        worker: &mut Worker,
        wait: Duration,
    ) -> Result<Option<ProgramEvent>, String> {
        let start = Instant::now();
        while start.elapsed() < wait {
            if let Ok(Incoming { request, reply }) = self.requests.recv_timeout(POLL) {
                self.replies.push(Some(reply));
                return match self.replies.len() > self.max_calls {
                    true => Err(format!(
                        "made over {} calls of models; raise its `calls`",
                        self.max_calls
                    )),
                    false => Ok(Some(ProgramEvent::Asked(request))),
                };
            }
            if let Some(output) = worker.poll()? {
                return Ok(Some(ProgramEvent::Answered(output)));
            }
        }
        match self.worked + start.elapsed() > self.timeout {
            true => {
                Err(format!("took over {} seconds; raise its `timeout`", self.timeout.as_secs()))
            }
            false => Ok(None),
        }
    }
}

impl RunningProgram for Running {
    fn next(&mut self, wait: Duration) -> Result<Option<ProgramEvent>, Problem> {
        let mut worker =
            self.worker.take().ok_or_else(|| Problem::failed("the program has ended"))?;
        let start = Instant::now();
        let event = self.wait(&mut worker, wait).map_err(|what| worker.explain(&what))?;
        self.worked += start.elapsed();
        match event {
            Some(ProgramEvent::Answered(_)) => self.pool.keep(worker),
            _ => self.worker = Some(worker),
        }
        Ok(event)
    }

    fn reply(&mut self, number: usize, reply: &Reply) {
        if let Some(sender) = self.replies.get_mut(number).and_then(Option::take) {
            // The program may have given up on the request.
            _ = sender.send(Ok(reply.clone()));
        }
    }
}
