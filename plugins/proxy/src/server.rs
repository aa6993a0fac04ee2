//! Takes HTTP requests, and gives each to the client whose key it has.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, ORIGIN},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{
    api::{Api, ApiError, Body},
    client::Client,
};

const REQUEST_BYTES: usize = 16 << 20;
/// The header by which a program may say which agent calls.
const AGENT_HEADER: &str = "x-agent-name";
const AGENT_NAME_BYTES: usize = 64;

/// It stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    clients: Clients,
    _runtime: Runtime,
}

/// By their keys. One with no key takes every request.
#[derive(Clone, Default)]
struct Clients(Arc<Mutex<HashMap<Option<String>, Arc<Client>>>>);

/// A client's admission, which ends when this is dropped.
pub struct Admission {
    key: Option<String>,
    clients: Clients,
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.clients.all().remove(&self.key);
    }
}

impl Server {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (listener, clients) =
            (runtime.block_on(TcpListener::bind(address))?, Clients::default());
        let address = listener.local_addr()?;
        runtime.spawn(accept(listener, clients.clone()));
        Ok(Self { address, clients, _runtime: runtime })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn admit(&self, key: Option<String>, client: Client) -> Admission {
        self.clients.all().insert(key.clone(), Arc::new(client));
        Admission { key, clients: self.clients.clone() }
    }
}

impl Clients {
    fn all(&self) -> MutexGuard<'_, HashMap<Option<String>, Arc<Client>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sender_of(&self, headers: &HeaderMap) -> Result<Arc<Client>, ApiError> {
        let values = [AUTHORIZATION.as_str(), "x-api-key", "api-key"].map(|name| headers.get(name));
        let keys = values
            .into_iter()
            .flatten()
            .filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        // With no key, any web page that the user opens could send requests here.
        let keyless = (!headers.contains_key(ORIGIN)).then_some(None);
        let (all, mut keys) = (self.all(), keys.map(|key| Some(key.to_owned())).chain(keyless));
        keys.find_map(|key| all.get(&key).cloned()).ok_or_else(ApiError::unauthorized)
    }
}

async fn accept(listener: TcpListener, clients: Clients) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Such as with too many open files, which takes a moment to pass.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let clients = clients.clone();
        let service = service_fn(move |request| respond(clients.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    clients: Clients,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, body) = match route(&clients, request).await {
        Ok(body) => (StatusCode::OK, body),
        Err(error) => (error.status, Body::Json(error.body())),
    };
    let (kind, text) = match body {
        Body::Json(json) => ("application/json", json.to_string()),
        Body::Events(events) => ("text/event-stream", events),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    Ok(response)
}

async fn route(clients: &Clients, request: Request<Incoming>) -> Result<Body, ApiError> {
    let (head, body) = request.into_parts();
    let (client, path) = (clients.sender_of(&head.headers)?, head.uri.path());
    if head.method == Method::GET && path.ends_with("/models") {
        let model =
            json!({"id": client.model, "object": "model", "created": 0, "owned_by": "inoculate"});
        return Ok(Body::Json(json!({"object": "list", "data": [model]})));
    }
    let api = Api::at(path).filter(|_| head.method == Method::POST).ok_or_else(|| {
        let known = "POST /v1/chat/completions, /v1/responses and /v1/messages";
        ApiError::new(
            StatusCode::NOT_FOUND,
            format!("inoculate answers {known}, and not {} {path}", head.method),
        )
    })?;
    let body = Limited::new(body, REQUEST_BYTES).collect().await.map_err(|error| {
        let limit = REQUEST_BYTES >> 20;
        ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a request may have {limit} MiB: {error}"),
        )
    })?;
    client.answer(api, &body.to_bytes(), agent_name(&head.headers)?).await
}

fn agent_name(headers: &HeaderMap) -> Result<Option<String>, ApiError> {
    let name =
        headers.get(AGENT_HEADER).map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    match name.filter(|name| !name.is_empty()) {
        Some(name) if name.len() > AGENT_NAME_BYTES => {
            Err(ApiError::invalid(format!("{AGENT_HEADER} may have {AGENT_NAME_BYTES} bytes")))
        }
        name => Ok(name),
    }
}
