//! All that the server knows of whoever holds one key.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
};

use hyper::StatusCode;
use inoculate_engine::extend::{Fault, ProgramRequest, Reply};
use tokio::sync::oneshot;

use crate::api::{Answer, Api, ApiError, Body, Conversation};

/// Responses that a later request can go on from.
const STORED_RESPONSES: usize = 1_024;

/// A request, and where its reply goes.
pub struct Incoming {
    pub request: ProgramRequest,
    pub reply: ReplySender,
}

pub type ReplySender = oneshot::Sender<Result<Reply, Fault>>;

pub struct Client {
    /// What the list of models shows.
    pub model: String,
    requests: Sender<Incoming>,
    answers: AtomicU64,
    /// By the answer's number.
    stored: Mutex<BTreeMap<u64, Conversation>>,
}

impl Client {
    /// A client, and its requests as they come.
    pub fn new(model: &str) -> (Self, Receiver<Incoming>) {
        let ((requests, incoming), (answers, stored)) = (mpsc::channel(), Default::default());
        (Self { model: model.to_owned(), requests, answers, stored }, incoming)
    }

    pub async fn answer(
        &self,
        api: Api,
        body: &[u8],
        agent: Option<String>,
    ) -> Result<Body, ApiError> {
        let mut query = api.read(body, |number| self.stored().get(&number).cloned())?;
        let (mut request, (reply, replied)) = (query.to_request()?, oneshot::channel());
        request.agent = agent;
        // If no one listens any more, the reply's sender is dropped with the request.
        _ = self.requests.send(Incoming { request, reply });
        let reply = replied
            .await
            .map_err(|_| ApiError::new(StatusCode::GONE, "the episode has ended"))??;

        let answer = Answer::new(self.answers.fetch_add(1, Relaxed), reply);
        let body = api.write(&query, &answer);
        if query.is_stored {
            answer.add_to(&mut query.conversation);
            let mut stored = self.stored();
            stored.insert(answer.number, query.conversation);
            if stored.len() > STORED_RESPONSES {
                stored.pop_first();
            }
        }
        Ok(body)
    }

    fn stored(&self) -> MutexGuard<'_, BTreeMap<u64, Conversation>> {
        self.stored.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
