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
    wire::{self, Api, LiveText},
};
use inoculate_engine::extend::{Fetched, ProgramRequest};
use serde_json::{Value, json};
use tokio::sync::{
    mpsc::{UnboundedSender, unbounded_channel},
    oneshot,
};

use crate::{
    error::ApiError,
    head::Head,
    http::{self, Response},
    local_names::LocalNames,
    lock::lock,
    site::Site,
    stored::StoredResponses,
};

/// The most causes that one episode keeps.
pub const CAUSES: usize = 8;

/// A request, and where its reply goes.
pub struct Incoming {
    pub request: ProgramRequest,
    pub is_retry: bool,
    pub reply: ReplySender,
    /// Takes the text piece by piece, if the client streams and nothing has to be judged first.
    pub pieces: Option<UnboundedSender<String>>,
}

pub type ReplySender = oneshot::Sender<Result<Reply, Fault>>;

/// What is sent back.
pub enum Body {
    Json(Value),
    /// A whole reply, after its type.
    Reply(&'static str, String),
    Live(Response),
    Page(String),
}

pub struct Client {
    /// With none, every request is taken.
    pub key: Option<String>,
    /// What the list of models shows.
    pub model: String,
    /// Whether text is sent as it is written. In a test, a reply must be judged whole first.
    pub is_live: bool,
    pub site: OnceLock<Site>,
    names: Mutex<Arc<LocalNames>>,
    requests: Sender<Incoming>,
    stored: Mutex<StoredResponses>,
    refusals: Mutex<IndexSet<String>>,
    /// The sessions that its requests have named. Only their order is recorded, since they may be a login's token.
    sessions: Mutex<IndexSet<String>>,
}

async fn whole(replied: oneshot::Receiver<Result<Reply, Fault>>) -> Result<Reply, ApiError> {
    Ok(replied.await.map_err(|_| ApiError::new(StatusCode::GONE, "the episode has ended"))??)
}

impl Client {
    /// A client, and its requests as they come.
    pub fn new(key: Option<String>, model: &str, is_live: bool) -> (Arc<Self>, Receiver<Incoming>) {
        let (requests, incoming) = mpsc::channel();
        let (site, names, stored, refusals, sessions) = Default::default();
        let model = model.to_owned();
        (
            Arc::new(Self {
                key,
                model,
                is_live,
                site,
                names,
                requests,
                stored,
                refusals,
                sessions,
            }),
            incoming,
        )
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
        self.requests.send(Incoming { request, is_retry: false, reply, pieces: None }).ok()?;
        Some(names.to_real(replied.blocking_recv().ok()?.ok()?.content.text))
    }

    pub async fn answer(self: &Arc<Self>, head: &Head, body: Vec<u8>) -> Result<Body, ApiError> {
        let mut json: Value = serde_json::from_slice(&body)?;
        let tokens = body.len().div_ceil(4);
        drop(body);
        let names = self.names();
        if names.are_needed() {
            json = serde_json::from_str(&names.to_fixed(json.to_string()))?;
        }
        let mut raw = head.with_body(json)?;
        let api = wire::api_at(&raw.path);
        if api == Some(Api::Responses) {
            raw.expanded = lock(&self.stored).expand(&raw.body)?;
        }
        let (raw, (sender, replied)) = (Arc::new(raw), oneshot::channel());
        let session = head.session().filter(|_| !self.is_live);
        let session = session.map(|id| lock(&self.sessions).insert_full(id.to_owned()).0);
        let request =
            ProgramRequest::read(&raw, head.agent()?, session).map_err(ApiError::invalid)?;
        let model = request.model.clone();
        // If no one listens any more, the reply's sender is dropped with the request.
        let streams = wire::streams(&raw).filter(|_| self.is_live);
        let (pieces, mut written) = unbounded_channel();
        let pieces = streams.map(|_| pieces);
        _ = self.requests.send(Incoming {
            request,
            is_retry: head.is_retry(),
            reply: sender,
            pieces,
        });
        // Until there is text, an error can still have its own status.
        if let Some((api, first)) = streams.zip(written.recv().await) {
            let (response, client) = http::events();
            let this = self.clone();
            tokio::spawn(async move {
                let mut text = LiveText::new(api, &raw, &model);
                let mut piece = Some(first);
                while let Some(next) = piece {
                    client.send(text.add(&next).into()).await.ok()?;
                    piece = written.recv().await;
                }
                let ending = match whole(replied).await {
                    Ok(reply) => {
                        let rest = wire::finish_stream(
                            api,
                            &raw,
                            &text.shown,
                            wire::respond(&raw, &model, &reply),
                            true,
                        );
                        rest.last()
                            .filter(|_| api == Api::Responses)
                            .inspect(|last| lock(&this.stored).add(&raw, &last["response"]));
                        wire::write_ending(api, &rest)
                    }
                    Err(error) => wire::write_event(&error.body()),
                };
                client.send(ending.into()).await.ok()
            });
            return Ok(Body::Live(response));
        }
        let reply = whole(replied).await?;

        if api.is_none() && reply.content.raw.is_none() {
            return if wire::counts_tokens(&raw.path) {
                Ok(Body::Json(json!({"input_tokens": tokens, "totalTokens": tokens})))
            } else {
                Err(ApiError::no_route(head.route(), reply.text()))
            };
        }
        let body = wire::respond(&raw, &model, &reply);
        if api == Some(Api::Responses) {
            lock(&self.stored).add(&raw, &body);
        }
        let (kind, text) = http::written(&raw, body);
        Ok(Body::Reply(kind, text))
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
