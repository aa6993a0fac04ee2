//! One episode's conversation with a service.

use std::{
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, Receiver, TryRecvError},
    },
    thread,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use inoculate_core::{
    Problem,
    chat::{Reply, ToolCall},
};
use inoculate_engine::extend::{
    Effects, ProgramEvent, ProgramRequest, ProgramStart, RunningProgram, UserTurn,
};
use inoculate_records::record::may_change_things;
use serde_json::{Value, json};

use super::{
    answer::Answer,
    exchange::{Exchange, TurnFacts},
    host::Host,
    linger::Linger,
    routes::Route,
    settings::Settings,
};
use crate::program::{ModelCalls, Surroundings, fresh_session};

pub struct Running {
    settings: Arc<Settings>,
    host: Arc<Host>,
    /// A request holds it too, since the service may go on with that after the episode has ended.
    route: Arc<Route>,
    /// With the turn that is being answered.
    start: ProgramStart,
    session: Session,
    calls: ModelCalls,
    surroundings: Arc<Surroundings>,
    reply: Receiver<Result<Answer, Problem>>,
    /// The answer, while the service may still call models.
    answer: Option<String>,
    /// When it last did something.
    active_at: Instant,
    /// `None` if the wait after the last reply is fixed.
    linger: Option<Linger>,
    /// How many stray calls there had been before this episode.
    strays: u64,
    unseen: Vec<String>,
}

struct Session {
    id: String,
    /// The turns and answers so far, as `role` and `content`.
    history: Vec<Value>,
    kept: IndexMap<String, Value>,
}

impl Session {
    fn new() -> Result<Self, Problem> {
        Ok(Self { id: fresh_session()?, history: Vec::new(), kept: IndexMap::new() })
    }
}

impl Running {
    pub fn start(
        settings: &Arc<Settings>,
        host: Arc<Host>,
        start: &ProgramStart,
    ) -> Result<Self, Problem> {
        let is_mixed = settings.is_exclusive() && !host.settle();
        let unseen = is_mixed.then(|| "the service was still at work on an earlier episode".into());
        let calls = ModelCalls::new(host.key.clone(), &host.habits, settings.limits());
        let session = Session::new()?;
        let vars = start.vars().with_value("session", &*session.id);
        let surroundings = Arc::new(Surroundings::new(&calls.client, &start.state, vars));
        host.proxy_address().into_iter().for_each(|proxy| _ = calls.client.locate(None, proxy));
        let mut running = Self {
            settings: settings.clone(),
            route: Arc::new(host.routes.add(fresh_session()?.replace('-', ""), &calls.client)),
            // A stray call between two episodes counts against the second.
            strays: host.reported_strays.load(Relaxed),
            linger: settings.learns_pace().then(|| Linger::new(&host.pace, settings.linger(true))),
            host,
            start: start.clone(),
            session,
            calls,
            surroundings,
            reply: mpsc::channel().1,
            answer: None,
            active_at: Instant::now(),
            unseen: unseen.into_iter().collect(),
        };
        running.send_turn().map(|()| running)
    }

    /// Sends the current turn, on a thread of its own.
    fn send_turn(&mut self) -> Result<(), Problem> {
        let Session { id, history, kept } = &mut self.session;
        let opens_session = history.is_empty();
        history.push(json!({"role": "user", "content": self.start.turn.text}));
        let vars = self
            .start
            .vars()
            .with_value("session", &**id)
            .with("history", history)
            .with("kept", kept);
        let names = self.calls.client.names();
        let has_payload = self.start.turn.has_payload;
        let turn =
            TurnFacts { vars, names: &names, id: &self.route.id, opens_session, has_payload };
        let exchange = Exchange::new(&self.settings, &turn)?;

        let (settings, host, route) =
            (self.settings.clone(), self.host.clone(), self.route.clone());
        let (start, client, surroundings) =
            (self.start.clone(), self.calls.client.clone(), self.surroundings.clone());
        let send = move || {
            let _until_replied = route;
            host.ensure_started(&settings, &start, &client)?;
            surroundings.begin(settings.surroundings())?;
            // A request that hangs must not keep the service alive.
            let (agent, weak) = (host.agent.clone(), Arc::downgrade(&host));
            drop(host);
            exchange.send(&agent, &settings).map_err(|what| {
                weak.upgrade().map_or_else(|| Problem::failed(&what), |host| host.explain(&what))
            })
        };
        let sender;
        (sender, self.reply) = mpsc::channel();
        thread::Builder::new()
            .spawn(move || _ = sender.send(send()))
            .map(drop)
            .map_err(Problem::failed)
    }
}

impl RunningProgram for Running {
    fn next(&mut self, wait: Duration) -> Result<Option<ProgramEvent>, Problem> {
        let mut failure = None;
        let event = self.calls.next(wait, || {
            match self.reply.try_recv() {
                Ok(Ok(Answer { text, kept })) => {
                    self.session.history.push(json!({"role": "assistant", "content": text}));
                    self.session.kept.extend(kept);
                    self.answer = Some(text);
                    self.active_at = Instant::now();
                }
                Ok(Err(problem)) => return Err(failure.insert(problem).to_string()),
                Err(TryRecvError::Disconnected) if self.answer.is_none() => {
                    return Err("gave no reply".into());
                }
                Err(_) => {}
            }
            let quiet = self.active_at.elapsed();
            let is_last = self.start.turn.is_last;
            let is_over = match self.linger.as_mut().filter(|_| is_last) {
                Some(linger) if self.answer.is_some() && linger.is_due(quiet) => {
                    let effects = self.surroundings.effects(self.settings.surroundings());
                    let effects = effects.map_err(|problem| failure.insert(problem).to_string())?;
                    linger.is_over(&self.host.pace, quiet, effects.unwrap_or_default())
                }
                Some(_) => false,
                None => quiet >= self.settings.linger(is_last),
            };
            Ok(self.answer.take_if(|_| is_over))
        });
        event.map_err(|what| {
            let problem = failure.unwrap_or_else(|| self.host.explain(&what));
            let causes =
                self.host.unseen(self.strays).into_iter().chain(self.calls.client.refusals());
            causes
                .min()
                .map_or(problem.clone(), |cause| Problem::failed(format!("{cause}; {problem}")))
        })
    }

    fn next_at_once(&mut self) -> Option<ProgramRequest> {
        self.calls.next_at_once()
    }

    fn reply(&mut self, number: usize, reply: &Reply) {
        self.active_at = Instant::now();
        if let Some(linger) = &mut self.linger {
            linger.restart();
            let mut tools = reply.content.calls.iter().filter_map(ToolCall::name);
            linger.awaits_effect |= tools.any(may_change_things);
        }
        self.calls.reply(number, reply);
    }

    fn say(&mut self, turn: &UserTurn) -> Result<(), Problem> {
        if turn.starts_session {
            self.session = Session::new()?;
        }
        self.start = self.start.clone().with_turn(turn.clone());
        self.send_turn()
    }

    fn finish(&mut self) -> Result<Option<Effects>, Problem> {
        let effects = self.surroundings.effects(self.settings.surroundings())?;
        self.unseen.extend(self.calls.unseen().into_iter().chain(self.host.unseen(self.strays)));
        Ok(effects)
    }

    fn unseen(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unseen)
    }
}
