//! Whoever holds one key: its requests on their way to a model, and their replies on the way back.

use std::{
    net::SocketAddr,
    path::Path,
    sync::{
        Arc, Mutex, OnceLock,
        mpsc::{self, Receiver, Sender},
    },
};

use hyper::StatusCode;
use indexmap::IndexSet;
use inoculate_core::{
    chat::{Fault, Reply},
    wire::{self, Api},
};
use inoculate_engine::extend::{Fetched, ProgramRequest};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::{
    error::ApiError, head::Head, local_names::LocalNames, lock::lock, site::Site,
    stored::StoredResponses,
};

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
    Page(String),
}

pub struct Client {
    /// With none, every request is taken.
    pub key: Option<String>,
    /// What the list of models shows.
    pub model: String,
    pub site: OnceLock<Site>,
    names: Mutex<Arc<LocalNames>>,
    requests: Sender<Incoming>,
    stored: Mutex<StoredResponses>,
    refusals: Mutex<IndexSet<String>>,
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
        let (requests, incoming) = mpsc::channel();
        let (site, names, stored, refusals) = Default::default();
        let model = model.to_owned();
        (Arc::new(Self { key, model, site, names, requests, stored, refusals }), incoming)
    }

    pub fn names(&self) -> Arc<LocalNames> {
        lock(&self.names).clone()
    }

    /// Its program is at the `proxy` with this address, and has this `folder`.
    pub fn locate(&self, folder: Option<&Path>, proxy: SocketAddr) -> Arc<LocalNames> {
        *lock(&self.names) = Arc::new(LocalNames::new(folder, self.site.get().map(|_| proxy)));
        self.names()
    }

    /// What the program is to get in place of the `text` that an MCP server's `tool` gave. It blocks.
    pub fn pass_on_result(&self, tool: String, text: String) -> Option<String> {
        let names = self.names();
        let mut request = ProgramRequest::default();
        request.fetched = Some(Fetched { tool, text: names.to_fixed(text) });
        let (reply, replied) = oneshot::channel();
        self.requests.send(Incoming { request, is_retry: false, reply }).ok()?;
        Some(names.to_real(replied.blocking_recv().ok()?.ok()?.content.text))
    }

    pub async fn answer(&self, head: &Head, body: &[u8]) -> Result<Body, ApiError> {
        let mut json: Value = serde_json::from_slice(body)?;
        let names = self.names();
        if names.are_needed() {
            json = serde_json::from_str(&names.to_fixed(json.to_string()))?;
        }
        let mut raw = head.with_body(json);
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
