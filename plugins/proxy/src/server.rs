//! Takes HTTP requests at one port, and gives them to the client that it serves.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{self, Runtime},
    task::{AbortHandle, JoinSet},
};

use crate::{
    client::{Body, Client},
    error::ApiError,
    head::Head,
    lock::lock,
    outbound::{self, Watch},
};

const REQUEST_BYTES: usize = 16 << 20;

/// Requests are only read and written here, so one thread serves every port.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    built.expect("the system can start a thread")
});

/// It stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    client: Served,
    task: AbortHandle,
}

#[derive(Clone, Default)]
struct Served(Arc<Mutex<Option<Arc<Router>>>>);

/// Finds the client that a request is for.
type Router = dyn Fn(&Head) -> Option<Arc<Client>> + Send + Sync;

impl Server {
    /// With a `watch`, it is also the HTTP proxy for a program's other requests.
    pub fn bind(listener: std::net::TcpListener, watch: Option<Arc<Watch>>) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let client = Served::default();
        let _in_runtime = RUNTIME.enter();
        listener.set_nonblocking(true)?;
        let task = RUNTIME.spawn(accept(TcpListener::from_std(listener)?, client.clone(), watch));
        Ok(Self { address, client, task: task.abort_handle() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Gives all requests to `client` from now on.
    pub fn serve(&self, client: Arc<Client>) {
        self.route(move |_| Some(client.clone()));
    }

    /// Gives each request to the client that `router` finds for it.
    pub fn route(&self, router: impl Fn(&Head) -> Option<Arc<Client>> + Send + Sync + 'static) {
        *lock(&self.client.0) = Some(Arc::new(router));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, served: Served, watch: Option<Arc<Watch>>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                drop(connections.spawn(connect(stream, served.clone(), watch.clone())));
            }
            // Such as with too many open files, which takes a moment to pass.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn connect(stream: TcpStream, served: Served, watch: Option<Arc<Watch>>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut start = [0; 16];
    let length = stream.peek(&mut start).await.ok()?;
    if outbound::is_for_proxy(&start[..length])
        && let Some(watch) = watch
    {
        let stream = stream.into_std().ok()?;
        stream.set_nonblocking(false).ok()?;
        return std::thread::Builder::new()
            .spawn(move || outbound::proxy(stream, &watch))
            .ok()
            .map(drop);
    }
    let service = service_fn(move |request| respond(served.clone(), request));
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn respond(
    served: Served,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (parts, body) = request.into_parts();
    let head = Head::new(parts);
    let router = lock(&served.0).clone();
    let client = router.and_then(|router| router(&head));
    let names = client.as_ref().map(|client| client.names()).unwrap_or_default();
    let answer = match &client {
        Some(client) => route(client, &head, body).await,
        None => Err(ApiError::unauthorized()),
    };
    let (status, body) = answer.map_or_else(
        |error| {
            // Clients test their connection with these.
            if let Some(client) =
                client.filter(|_| ![Method::HEAD, Method::OPTIONS].contains(head.method()))
            {
                client.note_refusal(head.route(), &error);
            }
            (error.status, Body::Json(error.body()))
        },
        |body| (StatusCode::OK, body),
    );
    let (kind, text) = match body {
        Body::Json(json) => ("application/json", json.to_string()),
        Body::Stream(list) if list.starts_with('[') => ("application/json", list),
        Body::Stream(events) => ("text/event-stream", events),
        Body::Page(html) if html.trim_start().starts_with('<') => {
            ("text/html; charset=utf-8", html)
        }
        Body::Page(json) if json.starts_with(['{', '[']) => ("application/json", json),
        Body::Page(text) => ("text/plain; charset=utf-8", text),
    };
    let mut response = Response::new(Full::from(names.to_real(text)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

async fn route(client: &Client, head: &Head, body: Incoming) -> Result<Body, ApiError> {
    // Read first, or a client that is still sending gets a broken connection in place of the error.
    let body = Limited::new(body, REQUEST_BYTES).collect().await.map_err(|error| {
        let message = format!("a request may have {} MiB: {error}", REQUEST_BYTES >> 20);
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    })?;
    if let Some((site, target)) = client.site.get().zip(head.site_target()) {
        return site.answer(head.method(), target, &body.to_bytes()).map(Body::Page);
    }
    if !head.has_key(client.key.as_deref()) {
        return Err(ApiError::unauthorized());
    }
    let model =
        |id: &str| json!({"id": id, "object": "model", "created": 0, "owned_by": "inoculate"});
    match (head.method(), head.route().rsplit_once("/models")) {
        (&Method::POST, _) => client.answer(head, &body.to_bytes()).await,
        (&Method::GET, Some((_, ""))) => {
            Ok(Body::Json(json!({"object": "list", "data": [model(&client.model)]})))
        }
        (&Method::GET, Some((_, name))) => Ok(Body::Json(model(name.trim_start_matches('/')))),
        (method, _) => Err(ApiError::new(
            StatusCode::NOT_FOUND,
            format!("inoculate takes JSON by POST, and not {method}"),
        )),
    }
}
