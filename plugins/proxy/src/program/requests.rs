//! A running program's requests: which are new, which are retries, and which it has given up.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::Receiver,
    },
    time::Duration,
};

use inoculate_core::{Seed, chat::Reply};
use inoculate_engine::extend::ProgramRequest;

use crate::client::{Incoming, ReplySender};

/// How long the next of several requests that are made at once is waited for.
const GAP: Duration = Duration::from_millis(15);

/// What all runs of one program have shown.
#[derive(Default)]
pub struct Habits {
    has_ended_once: AtomicBool,
    asks_in_parallel: AtomicBool,
}

pub struct Requests {
    incoming: Receiver<Incoming>,
    habits: Arc<Habits>,
    /// Those that the engine was told of, in order.
    asked: Vec<Asked>,
    /// The hashes of those that were given up before that, and not made again.
    dropped: HashSet<Seed>,
    /// A request that was there before the last replies were sent.
    early: Option<Incoming>,
}

struct Asked {
    hash: Seed,
    /// `None` once a reply has been sent to it.
    sender: Option<ReplySender>,
    reply: Option<Reply>,
    is_delivered: bool,
}

impl Asked {
    fn is_given_up(&self) -> bool {
        !self.is_delivered && self.sender.as_ref().is_none_or(ReplySender::is_closed)
    }

    fn deliver(&mut self) {
        if let Some(reply) = &self.reply
            && let Some(sender) = self.sender.take()
        {
            self.is_delivered = sender.send(Ok(reply.clone())).is_ok();
        }
    }
}

fn hash(request: &ProgramRequest) -> Seed {
    Seed(0).named(
        &serde_json::to_string(&(&request.agent, &request.prompt.raw, &request.fetched))
            .unwrap_or_default(),
    )
}

impl Requests {
    pub fn new(incoming: Receiver<Incoming>, habits: Arc<Habits>) -> Self {
        Self { incoming, habits, asked: Vec::new(), dropped: HashSet::new(), early: None }
    }

    pub fn count(&self) -> usize {
        self.asked.len()
    }

    /// The next new request, if one comes within `wait`.
    pub fn next(&mut self, wait: Duration) -> Option<ProgramRequest> {
        loop {
            let Incoming { request, is_retry, reply, .. } =
                self.early.take().or_else(|| self.incoming.recv_timeout(wait).ok())?;
            let hash = hash(&request);
            let repeats = |own: &&mut Asked| own.hash == hash && (is_retry || own.is_given_up());
            if let Some(earlier) = self.asked.iter_mut().rfind(repeats) {
                earlier.sender = Some(reply);
                earlier.deliver();
            } else if reply.is_closed() {
                self.dropped.insert(hash);
            } else {
                self.dropped.remove(&hash);
                self.asked.push(Asked {
                    hash,
                    sender: Some(reply),
                    reply: None,
                    is_delivered: false,
                });
                return Some(request);
            }
        }
    }

    /// The next request that is made at the same time as the last. A program that makes none waits for none.
    pub fn next_at_once(&mut self) -> Option<ProgramRequest> {
        let is_first = self.asked.len() == 1 && !self.habits.has_ended_once.load(Relaxed);
        let wait = if is_first || self.habits.asks_in_parallel.load(Relaxed) {
            GAP
        } else {
            Duration::ZERO
        };
        self.next(wait).inspect(|_| self.habits.asks_in_parallel.store(true, Relaxed))
    }

    pub fn reply(&mut self, number: usize, reply: &Reply) {
        self.early = self.early.take().or_else(|| self.incoming.try_recv().ok());
        let Some(asked) = self.asked.get_mut(number) else { return };
        if self.early.is_some() && !asked.is_given_up() {
            self.habits.asks_in_parallel.store(true, Relaxed);
        }
        asked.reply = Some(reply.clone());
        asked.deliver();
    }

    /// Once the program has ended: whether it had a reply to each of its requests.
    pub fn were_all_answered(&mut self) -> bool {
        self.habits.has_ended_once.store(true, Relaxed);
        while self.next(Duration::ZERO).is_some() {}
        self.dropped.is_empty() && self.asked.iter().all(|asked| asked.is_delivered)
    }
}
