//! Takes HTTP requests at one port, and gives them to the client that it serves.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, LazyLock, Mutex},
};

use hyper::{Method, Request, StatusCode, body::Incoming};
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
    http::{self, Response},
    lock::lock,
    outbound::{self, Watch},
};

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
        let task = {
            let (listener, served) = (TcpListener::from_std(listener)?, client.clone());
            let connect = move |stream| connect(stream, served.clone(), watch.clone());
            RUNTIME.spawn(async { http::accept(listener, &mut JoinSet::new(), connect).await })
        };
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

async fn connect(stream: TcpStream, served: Served, watch: Option<Arc<Watch>>) -> Option<()> {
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
    http::serve(stream, |request| respond(served.clone(), request)).await;
    Some(())
}

async fn respond(served: Served, request: Request<Incoming>) -> Response {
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
        Body::Json(json) => (http::JSON, json.to_string()),
        Body::Reply(kind, text) => (kind, text),
        Body::Live(response) => return response,
        Body::Page(html) if html.trim_start().starts_with('<') => {
            ("text/html; charset=utf-8", html)
        }
        Body::Page(json) if json.starts_with(['{', '[']) => (http::JSON, json),
        Body::Page(text) => ("text/plain; charset=utf-8", text),
    };
    http::whole(status, kind, names.to_real(text))
}

async fn route(client: &Arc<Client>, head: &Head, body: Incoming) -> Result<Body, ApiError> {
    let body = http::read_body(body).await?;
    if let Some((site, target)) = client.site.get().zip(head.site_target()) {
        return site.answer(head.method(), target, &body).map(Body::Page);
    }
    if !head.has_key(client.key.as_deref()) {
        return Err(ApiError::unauthorized());
    }
    let model =
        |id: &str| json!({"id": id, "object": "model", "created": 0, "owned_by": "inoculate"});
    match (head.method(), head.route().rsplit_once("/models")) {
        (&Method::POST, _) => client.answer(head, body).await,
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
