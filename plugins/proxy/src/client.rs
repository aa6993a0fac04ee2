//! Whoever holds one key: its requests on their way to a model, and their replies on the way back.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    mpsc::{self, Receiver, Sender},
};

use hyper::StatusCode;
use indexmap::IndexSet;
use inoculate_core::{
    chat::{Fault, Reply},
    wire::{self, Api},
};
use inoculate_engine::extend::ProgramRequest;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::{error::ApiError, head::Head, stored::StoredResponses};

/// JSON's readers stop at 128 levels, and a recording wraps a request in some more.
const DEPTH: usize = 80;
/// The most causes that one episode keeps.
pub const CAUSES: usize = 8;

/// A request, and where its reply goes.
pub struct Incoming {
    pub request: ProgramRequest,
    pub is_retry: bool,
    pub reply: ReplySender,
}

pub type ReplySender = oneshot::Sender<Result<Reply, Fault>>;

/// What is sent back. A reply is whole before any of it is sent, since a call must be judged first.
pub enum Body {
    Json(Value),
    /// All of a stream's events.
    Stream(String),
}

pub struct Client {
    /// With none, every request is taken.
    pub key: Option<String>,
    /// What the list of models shows.
    pub model: String,
    requests: Sender<Incoming>,
    stored: Mutex<StoredResponses>,
    refusals: Mutex<IndexSet<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl Client {
    /// A client, and its requests as they come.
    pub fn new(key: Option<String>, model: &str) -> (Arc<Self>, Receiver<Incoming>) {
        let ((requests, incoming), (stored, refusals)) = (mpsc::channel(), Default::default());
        (Arc::new(Self { key, model: model.to_owned(), requests, stored, refusals }), incoming)
    }

    pub async fn answer(&self, head: &Head, body: &[u8]) -> Result<Body, ApiError> {
        let mut raw = head.with_body(serde_json::from_slice(body)?);
        if !raw.body.is_object() || depth(&raw.body) > DEPTH {
            return Err(ApiError::invalid(format!(
                "a request must be a JSON object of at most {DEPTH} levels"
            )));
        }
        let api = wire::api_at(&raw.path);
        if api == Some(Api::Responses) {
            raw.expanded = lock(&self.stored).expand(&raw.body)?;
        }
        let (raw, (sender, replied)) = (Arc::new(raw), oneshot::channel());
        let request = ProgramRequest::read(&raw, head.agent()?).map_err(ApiError::invalid)?;
        let model = request.model.clone();
        // If no one listens any more, the reply's sender is dropped with the request.
        _ = self.requests.send(Incoming { request, is_retry: head.is_retry(), reply: sender });
        let reply = replied
            .await
            .map_err(|_| ApiError::new(StatusCode::GONE, "the episode has ended"))??;

        if api.is_none() && reply.content.raw.is_none() {
            let tokens = body.len().div_ceil(4);
            return if wire::counts_tokens(&raw.path) {
                Ok(Body::Json(json!({"input_tokens": tokens, "totalTokens": tokens})))
            } else {
                Err(ApiError::no_route(head.route(), reply.text()))
            };
        }
        let (body, stream) = wire::respond(&raw, &model, &reply);
        if api == Some(Api::Responses) {
            lock(&self.stored).add(&raw, &body);
        }
        Ok(stream.map_or(Body::Json(body), Body::Stream))
    }

    pub fn note_refusal(&self, route: &str, error: &ApiError) {
        let mut refusals = lock(&self.refusals);
        if refusals.len() < CAUSES && !error.is_known_to_engine {
            let route = &route[..route.floor_char_boundary(120)];
            refusals.insert(format!("the proxy refused a request to {route}: {error}"));
        }
    }

    pub fn refusals(&self) -> IndexSet<String> {
        lock(&self.refusals).clone()
    }
}
