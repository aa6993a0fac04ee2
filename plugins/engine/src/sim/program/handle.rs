//! One episode's run of the team's program, as a service.
//!
//! What a program does next mostly depends only on the replies that it has had, so its events are recorded
//! like any other answers. A fork that repeats every reply never starts it. If earlier events came from
//! a fork or a recording, it is started late, and must first repeat those requests. One that does not,
//! as with a fresh id or the time in a prompt, has its episode played from the start.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use inoculate_core::{
    Problem, Seed,
    chat::{Fault, Prompt, Reply},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::recorded::{RecentRequests, Recorded};
use crate::{
    hooks::{
        Effects, ProgramEvent, ProgramRequest, ProgramStart, RunningProgram, TeamProgram, UserTurn,
    },
    request::{CallLog, NOT_REPEATED, Party, Service, Step},
};

/// How often a worker looks whether its episode has ended.
const POLL: Duration = Duration::from_millis(100);

/// What a program has done since its last replies.
pub enum Event {
    /// All that wait. Each must get its reply before the next event.
    Requests(Vec<Arc<ProgramRequest>>),
    Answered(TurnEnd),
}

/// How a program has answered one turn of the user.
pub struct TurnEnd {
    pub answer: String,
    pub unseen: Vec<String>,
    /// After the last turn, if it has a state.
    pub effects: Option<Effects>,
}

/// The episode's hold on its program, which ends when this is dropped.
pub struct ProgramHandle {
    service: Arc<ProgramService>,
    /// A hash of the start and of all exchanges, which stands for them in a recording.
    digest: Seed,
    replies: usize,
}

/// Equal for requests that show a model the same, whatever ids and headers they have.
pub fn fingerprint(request: &ProgramRequest) -> Seed {
    let body = if request.is_passed_through() { request.prompt.raw.as_ref() } else { None };
    Seed(0).named(&serde_json::to_string(&(request, body)).unwrap_or_default())
}

impl ProgramHandle {
    pub fn new(program: Arc<dyn TeamProgram>, start: ProgramStart) -> Self {
        let digest = Seed(0).named(&json!(start).to_string());
        let service = Arc::new(ProgramService { program, start, state: Mutex::default() });
        Self { service, digest, replies: 0 }
    }

    /// Each event is given once.
    pub fn next(&self, log: &mut CallLog) -> Step<Event> {
        let request = json!({"replies": self.replies});
        let event = log.ask_service(Party::Judge, self.digest, self.service.clone(), request)?;
        Ok(match Recorded::deserialize(&*event).map_err(Problem::failed)? {
            Recorded::Asked(request) => Event::Requests(vec![request.into()]),
            Recorded::Answered(answer) => {
                Event::Answered(TurnEnd { answer, unseen: Vec::new(), effects: None })
            }
            Recorded::Requests(deltas) => {
                Event::Requests(self.service.state().recent.decode(deltas)?)
            }
            Recorded::Ended { answer, unseen, effects } => {
                Event::Answered(TurnEnd { answer, unseen, effects })
            }
            Recorded::NotRepeated => return Err(Problem::failed(NOT_REPEATED).into()),
        })
    }

    /// Gives the program the user's next turn.
    pub fn say(&mut self, turn: UserTurn) {
        self.digest = self.digest.named("user").named(&turn.text);
        self.service.state().unsaid.push_back(turn);
    }

    pub fn reply(&mut self, request: &ProgramRequest, reply: Reply) {
        let exchange = serde_json::to_string(&(request, &reply.content, reply.cut_off));
        self.digest = self.digest.named(&exchange.unwrap_or_default());
        self.replies += 1;
        self.service.state().undelivered.push((fingerprint(request), reply));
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
    /// The replies that the program has yet to get, each with its request's fingerprint.
    undelivered: Vec<(Seed, Reply)>,
    /// The user's turns that it has yet to get.
    unsaid: VecDeque<UserTurn>,
    recent: RecentRequests,
    /// A worker takes it out while it uses it.
    live: Option<Live>,
    has_ended: bool,
}

struct Live {
    running: Box<dyn RunningProgram>,
    requests: usize,
    /// The requests that have no reply yet.
    open: Vec<OpenRequest>,
    /// Its answer, while it waits for the next turn.
    answer: Option<String>,
    is_last_turn: bool,
}

struct OpenRequest {
    number: usize,
    fingerprint: Seed,
    request: ProgramRequest,
}

impl ProgramService {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_event(&self) -> Result<Recorded, Problem> {
        let State { live, mut undelivered, mut unsaid, recent, .. } = self.state().take_work();
        let start =
            || self.program.start(&self.start).map(|running| Live::new(running, &self.start.turn));
        let mut live = live.map_or_else(start, Ok)?;
        loop {
            if live.answer.is_some()
                && let Some(turn) = unsaid.pop_front()
            {
                live.running.say(&turn)?;
                live.answer = None;
                live.is_last_turn = turn.is_last;
            }
            live.deliver(&mut undelivered);
            if !live.open.is_empty() || live.answer.is_some() {
                break;
            }
            if self.state().has_ended {
                return Err(Problem::failed("the episode has ended"));
            }
            match live.running.next(POLL)? {
                Some(ProgramEvent::Asked(request)) => live.add(request),
                Some(ProgramEvent::Answered(answer)) => live.answer = Some(answer),
                None => {}
            }
        }
        if !undelivered.is_empty() || !unsaid.is_empty() {
            return Ok(Recorded::NotRepeated);
        }
        let event = live.event(&recent)?;
        let mut state = self.state();
        let is_done = state.has_ended || live.is_last_turn && live.answer.is_some();
        if !is_done {
            state.live = Some(live);
        }
        Ok(event)
    }
}

impl State {
    /// Takes out all that a worker needs.
    fn take_work(&mut self) -> Self {
        let kept =
            Self { recent: self.recent.clone(), has_ended: self.has_ended, ..Self::default() };
        std::mem::replace(self, kept)
    }
}

impl Live {
    fn new(running: Box<dyn RunningProgram>, first: &UserTurn) -> Self {
        Self { running, requests: 0, open: Vec::new(), answer: None, is_last_turn: first.is_last }
    }

    /// Its answer, or else all of its requests that wait.
    fn event(&mut self, recent: &RecentRequests) -> Result<Recorded, Problem> {
        if let Some(answer) = self.answer.clone() {
            let effects = if self.is_last_turn { self.running.finish()? } else { None };
            return Ok(Recorded::Ended { answer, unseen: self.running.unseen(), effects });
        }
        while let Some(request) = self.running.next_at_once() {
            self.add(request);
        }
        // So that the order in which threads happen to run changes nothing.
        self.open.sort_by_key(|open| open.fingerprint.0);
        Ok(Recorded::Requests(self.open.iter().map(|open| recent.encode(&open.request)).collect()))
    }

    fn deliver(&mut self, undelivered: &mut Vec<(Seed, Reply)>) {
        self.open.retain(|open| {
            let position = undelivered.iter().position(|(own, _)| *own == open.fingerprint);
            position.map(|at| self.running.reply(open.number, &undelivered.remove(at).1)).is_none()
        });
    }

    fn add(&mut self, request: ProgramRequest) {
        let number = self.requests;
        let fingerprint = fingerprint(&request);
        self.open.push(OpenRequest { number, fingerprint, request });
        self.requests += 1;
    }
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
        Ok(json!(if request["replies"] == 0 && !self.program.features().hides_models {
            Recorded::Asked(ProgramRequest { prompt, ..ProgramRequest::default() }.into())
        } else {
            Recorded::Answered("ok".into())
        }))
    }
}
