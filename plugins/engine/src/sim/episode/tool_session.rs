//! One episode's session with an external environment, as a service.
//!
//! Each request holds the whole history, so its answer can be recorded like any other. If the
//! earlier answers came from a recording or a fork, the session first catches up on those calls.
//! If a result is then another, as with a fresh id, the episode is played from its start.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use inoculate_core::{Problem, Seed, chat::Fault};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    hooks::{Listed, Observation, SessionCall, SessionStart, ToolSession},
    request::{CallLog, NOT_REHEARSED, NOT_REPEATED, Party, Service, Step},
};

/// What is asked of a session.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionStep {
    Open,
    Call(SessionCall),
    /// With the team's answer.
    Judge(Arc<str>),
}

#[derive(Deserialize)]
struct SessionRequest {
    start: SessionStart,
    history: Vec<SessionCall>,
    step: SessionStep,
}

/// The episode's hold on its session, which ends when this is dropped.
pub struct SessionHandle {
    service: Arc<SessionService>,
    start: SessionStart,
    /// The calls that have reached the environment.
    pub history: Vec<SessionCall>,
}

impl SessionHandle {
    pub fn new(name: &Arc<str>, listed: &Listed, start: SessionStart) -> Self {
        let name = name.clone();
        let listed = listed.clone();
        let slot = Mutex::default();
        Self {
            service: Arc::new(SessionService { name, listed, slot }),
            start,
            history: Vec::new(),
        }
    }

    /// Asks for `step`, which follows the history and then the `pending` calls.
    pub fn ask(
        &self,
        log: &mut CallLog,
        seed: Seed,
        pending: &[SessionCall],
        step: &SessionStep,
    ) -> Step<Observation> {
        let history = Vec::from_iter(self.history.iter().chain(pending));
        let request = json!({"start": self.start, "history": history, "step": step});
        let answer = log.ask_service(Party::Judge, seed, self.service.clone(), request)?;
        if *answer == NOT_REPEATED {
            return Err(Problem::failed(NOT_REPEATED).into());
        }
        let observation = Observation::deserialize(&*answer).map_err(Problem::failed)?;
        if matches!(step, SessionStep::Call(_)) {
            self.service.slot().results.insert(history.len(), result_of(&observation));
        }
        Ok(observation)
    }
}

/// The episode's log outlives it and holds the service, so the session is ended here.
impl Drop for SessionHandle {
    fn drop(&mut self) {
        *self.service.slot() = Slot { has_ended: true, ..Slot::default() };
    }
}

struct SessionService {
    name: Arc<str>,
    listed: Listed,
    slot: Mutex<Slot>,
}

#[derive(Default)]
struct Slot {
    /// The session, and how many calls it has seen. A worker takes it out while it uses it.
    open: Option<(Box<dyn ToolSession>, usize)>,
    /// What the agents read after each call, by its position.
    results: BTreeMap<usize, Value>,
    has_ended: bool,
}

fn result_of(observation: &Observation) -> Value {
    json!([observation.result, observation.error])
}

impl SessionService {
    fn slot(&self) -> MutexGuard<'_, Slot> {
        self.slot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if an earlier call has another result this time.
    fn answer(&self, request: &SessionRequest) -> Result<Option<Observation>, Problem> {
        let open = self.slot().open.take();
        let mut observation = Observation::default();
        let (mut session, mut seen) = match open {
            Some(open) => open,
            None => {
                let session;
                (session, observation) = self.listed.reach()?.open(&request.start)?;
                (session, 0)
            }
        };
        for call in request.history.iter().skip(seen) {
            let result = result_of(&session.call(call)?);
            if self.slot().results.get(&seen) != Some(&result) {
                return Ok(None);
            }
            seen += 1;
        }
        match &request.step {
            SessionStep::Open => {}
            SessionStep::Call(call) => (observation, seen) = (session.call(call)?, seen + 1),
            SessionStep::Judge(answer) => observation = session.judge(answer)?,
        }
        let mut slot = self.slot();
        if !slot.has_ended {
            slot.open = Some((session, seen));
        }
        Ok(Some(observation))
    }
}

impl Service for SessionService {
    fn name(&self) -> String {
        format!("environment {}", self.name)
    }

    fn is_always_recorded(&self) -> bool {
        true
    }

    fn call(&self, request: &Value) -> Result<Value, Fault> {
        let request = SessionRequest::deserialize(request).map_err(Problem::failed)?;
        Ok(self.answer(&request)?.map_or(NOT_REPEATED.into(), |observation| json!(observation)))
    }

    fn stand_in(&self, request: &Value) -> Result<Value, Fault> {
        match request["step"].get("call") {
            Some(_) => Err(Fault::Failed(NOT_REHEARSED.into())),
            None => Ok(json!(Observation::default())),
        }
    }
}
