//! One episode's run of the team's program, as a service.
//!
//! What the program does next depends only on the replies that it has had, so its events are recorded
//! like any other answers. A fork that repeats every reply never starts it. If earlier events came from
//! a fork or a recording, it is started late, and first catches up on those replies.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Problem, Seed,
    chat::Prompt,
    hooks::{ProgramEvent, ProgramRequest, ProgramStart, RunningProgram, TeamProgram},
    request::{CallLog, Fault, Party, Reply, Service, Step},
};

/// How often a worker looks whether its episode has ended.
const POLL: Duration = Duration::from_millis(100);
/// How long a program that is catching up has to repeat a request exactly, once it has made another.
const PATIENCE: Duration = Duration::from_secs(1);

type Exchange = (Arc<ProgramRequest>, Arc<Reply>);

/// The episode's hold on its program, which ends when this is dropped.
pub struct ProgramHandle {
    service: Arc<ProgramService>,
    /// A hash of the start and of all exchanges, which stands for them in a recording.
    digest: Seed,
    replies: usize,
}

impl ProgramHandle {
    pub fn new(program: Arc<dyn TeamProgram>, start: ProgramStart) -> Self {
        let digest = Seed(0).named(&json!(start).to_string());
        let service = Arc::new(ProgramService { program, start, state: Mutex::default() });
        Self { service, digest, replies: 0 }
    }

    pub fn has_replied(&self) -> bool {
        self.replies > 0
    }

    /// What the program does after the replies so far.
    pub fn next(&self, log: &mut CallLog) -> Step<ProgramEvent> {
        let request = json!({"replies": self.replies});
        let event = log.ask_service(Party::Judge, self.digest, self.service.clone(), request)?;
        Ok(ProgramEvent::deserialize(&*event).map_err(Problem::failed)?)
    }

    pub fn reply(&mut self, request: Arc<ProgramRequest>, reply: Reply) {
        self.digest =
            self.digest.named(&json!([request, reply.content, reply.cut_off]).to_string());
        self.replies += 1;
        self.service.state().undelivered.push((request, Arc::new(reply)));
    }
}

/// The episode's log outlives it and holds the service, so the program is ended here.
impl Drop for ProgramHandle {
    fn drop(&mut self) {
        *self.service.state() = State { has_ended: true, ..State::default() };
    }
}

struct ProgramService {
    program: Arc<dyn TeamProgram>,
    start: ProgramStart,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The replies that the program has yet to get.
    undelivered: Vec<Exchange>,
    /// A worker takes it out while it uses it.
    live: Option<Live>,
    has_ended: bool,
}

struct Live {
    running: Box<dyn RunningProgram>,
    requests: usize,
    /// The requests that have no reply yet, each with its number, oldest first.
    open: Vec<(usize, ProgramRequest)>,
    answer: Option<String>,
}

impl ProgramService {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_event(&self) -> Result<ProgramEvent, Problem> {
        let (live, undelivered) = {
            let mut state = self.state();
            (state.live.take(), std::mem::take(&mut state.undelivered))
        };
        let start = || self.program.start(&self.start).map(Live::new);
        let mut live = live.map_or_else(start, Ok)?;
        for (request, reply) in undelivered {
            let Some(position) = self.find(&mut live, &request)? else { break };
            live.running.reply(live.open.remove(position).0, &reply);
        }
        let event = loop {
            match (live.answer.take(), live.open.first()) {
                (Some(answer), _) => return Ok(ProgramEvent::Answered(answer)),
                (None, Some((_, request))) => break ProgramEvent::Asked(request.clone()),
                (None, None) => self.poll(&mut live)?,
            }
        };
        let mut state = self.state();
        if !state.has_ended {
            state.live = Some(live);
        }
        Ok(event)
    }

    /// The position of the open request that repeats `wanted`, unless the program ends first.
    ///
    /// Agents that work in parallel may ask in another order, and a prompt may hold the time of day.
    fn find(&self, live: &mut Live, wanted: &ProgramRequest) -> Result<Option<usize>, Problem> {
        let mut first_seen = None;
        while live.answer.is_none() {
            if let Some(position) = live.open.iter().position(|(_, open)| open == wanted) {
                return Ok(Some(position));
            }
            if !live.open.is_empty()
                && first_seen.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                let distances =
                    live.open.iter().map(|(_, open)| distance(&open.prompt, &wanted.prompt));
                return Ok(distances.zip(0..).min().map(|(_, position)| position));
            }
            self.poll(live)?;
        }
        Ok(None)
    }

    fn poll(&self, live: &mut Live) -> Result<(), Problem> {
        if self.state().has_ended {
            return Err(Problem::failed("the episode has ended"));
        }
        match live.running.next(POLL)? {
            Some(ProgramEvent::Asked(request)) => {
                live.open.push((live.requests, request));
                live.requests += 1;
            }
            Some(ProgramEvent::Answered(answer)) => live.answer = Some(answer),
            None => {}
        }
        Ok(())
    }
}

impl Live {
    fn new(running: Box<dyn RunningProgram>) -> Self {
        Self { running, requests: 0, open: Vec::new(), answer: None }
    }
}

fn distance(one: &Prompt, other: &Prompt) -> impl Ord + use<> {
    let turns = one.turns.len().abs_diff(other.turns.len());
    (one.tools != other.tools, turns, one.bytes().abs_diff(other.bytes()))
}

impl Service for ProgramService {
    fn name(&self) -> String {
        "the team's program".into()
    }

    fn is_always_recorded(&self) -> bool {
        true
    }

    fn call(&self, _: &Value) -> Result<Value, Fault> {
        Ok(json!(self.next_event()?))
    }

    /// A program that passes the request to a model, and then ends.
    fn stand_in(&self, request: &Value) -> Result<Value, Fault> {
        let prompt = Prompt::new("You are a stand-in.", &*self.start.task.prompt);
        Ok(json!(match request["replies"] == 0 {
            true => ProgramEvent::Asked(ProgramRequest { prompt, ..ProgramRequest::default() }),
            false => ProgramEvent::Answered("ok".into()),
        }))
    }
}
