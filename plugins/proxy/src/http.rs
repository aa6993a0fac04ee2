//! What the proxy, `serve` and the gateway share: a port, and bodies in and out.

use std::{
    convert::Infallible,
    net::{SocketAddr, TcpListener},
    pin::{Pin, pin},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use http_body_util::{BodyExt, Either, Full};
use hyper::{
    Request, StatusCode,
    body::{Body, Bytes, Frame, Incoming},
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use inoculate_core::{
    Problem,
    wire::{self, RawRequest},
};
use serde_json::Value;
use tokio::{net::TcpStream, sync::mpsc, task::JoinSet, time::timeout};

use crate::error::ApiError;

const REQUEST_BYTES: usize = 16 << 20;
/// All uploads together may hold so much, beyond the start of each, so that large ones starve no small one.
const UPLOAD_BYTES: usize = 128 << 20;
const FREE_BYTES: usize = 256 << 10;
/// An upload that sends nothing for so long is given up.
const STALL: Duration = Duration::from_secs(10);
const UPLOAD: Duration = Duration::from_secs(120);
const IDLE: Duration = Duration::from_secs(300);

pub const EVENTS: &str = "text/event-stream";
pub const JSON: &str = "application/json";

pub type Response = hyper::Response<Either<Full<Bytes>, Live>>;

/// A body that is sent as it is written. Its writer learns from the channel when the client has gone.
pub struct Live(mpsc::Receiver<Bytes>);

impl Body for Live {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }
}

fn response(status: StatusCode, kind: &'static str, body: Either<Full<Bytes>, Live>) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub fn whole(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    response(status, kind, Either::Left(Full::new(body.into())))
}

/// The type and the text of `reply` in the form that `request` asks for.
pub fn written(request: &RawRequest, reply: Value) -> (&'static str, String) {
    match wire::streams(request) {
        Some(api) => {
            (EVENTS, wire::write_ending(api, &wire::finish_stream(api, request, &[], reply, true)))
        }
        None if request.path.contains(":streamGenerateContent") => (JSON, format!("[{reply}]")),
        None => (JSON, reply.to_string()),
    }
}

pub fn refusal(error: &ApiError) -> Response {
    whole(error.status, JSON, error.body().to_string())
}

/// A stream of events, and where they are written.
pub fn events() -> (Response, mpsc::Sender<Bytes>) {
    let (sender, receiver) = mpsc::channel(16);
    (response(StatusCode::OK, EVENTS, Either::Right(Live(receiver))), sender)
}

/// Takes `address`. Off loopback, requests must have a `key`.
pub fn bind(address: SocketAddr, key: Option<&str>) -> Result<TcpListener, Problem> {
    if key.is_none() && !address.ip().is_loopback() {
        return Err(Problem::bad_input(format!(
            "other machines can reach {}; set a key in {KEY_VARIABLE}",
            address.ip()
        )));
    }
    TcpListener::bind(address)
        .map_err(|error| Problem::failed(format!("cannot listen at {address}: {error}")))
}

/// The environment variable with the key that a server's clients must have.
pub const KEY_VARIABLE: &str = "INOCULATE_API_KEY";

/// Runs `connect` on each connection. They all end when this is dropped.
pub async fn accept<F>(
    listener: tokio::net::TcpListener,
    connections: &mut JoinSet<F::Output>,
    connect: impl Fn(TcpStream) -> F,
) where
    F: Future<Output: Send> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                _ = stream.set_nodelay(true);
                connections.spawn(connect(stream));
            }
            // Such as with too many open files, which takes a moment to pass.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Answers the requests on one connection. If the client goes, the answer's future is dropped.
pub async fn serve<F: Future<Output = Response>>(
    stream: TcpStream,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let response = answer(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = http1::Builder::new();
    _ = builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

static UPLOADING: AtomicUsize = AtomicUsize::new(0);

/// One upload's part of [`UPLOAD_BYTES`].
struct Share(usize);

impl Drop for Share {
    fn drop(&mut self) {
        UPLOADING.fetch_sub(self.0, Relaxed);
    }
}

/// A body that is refused is still read, or its client would get a broken connection in place of the error.
pub async fn read_body(mut body: Incoming) -> Result<Vec<u8>, ApiError> {
    let stalled = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the request stopped arriving");
    let read = async {
        let mut kept = Ok((Vec::new(), Share(0)));
        while let Some(frame) = timeout(STALL, body.frame()).await.map_err(stalled)? {
            let data = frame.map_err(ApiError::invalid)?.into_data().unwrap_or_default();
            let Ok((bytes, share)) = &mut kept else { continue };
            bytes.extend_from_slice(&data);
            let more = bytes.len().saturating_sub(FREE_BYTES) - share.0;
            share.0 += more;
            if UPLOADING.fetch_add(more, Relaxed) + more > UPLOAD_BYTES && more > 0 {
                kept = Err(ApiError::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "too many large requests are arriving; try again",
                ));
            } else if bytes.len() > REQUEST_BYTES {
                kept = Err(ApiError::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("a request may have {} MiB", REQUEST_BYTES >> 20),
                ));
            }
        }
        kept.map(|(bytes, _)| bytes)
    };
    timeout(UPLOAD, read).await.map_err(stalled)?
}

/// What `work` gives, unless `end` comes first.
pub async fn until<T>(end: impl Future, work: impl Future<Output = T>) -> Option<T> {
    let (mut end, mut work) = (pin!(end), pin!(work));
    std::future::poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Pending => end.as_mut().poll(context).map(|_| None),
        ready => ready.map(Some),
    })
    .await
}
