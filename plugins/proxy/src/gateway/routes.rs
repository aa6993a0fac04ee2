//! What the gateway does with each path.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use hyper::{Method, Request, StatusCode, body::Incoming};
use inoculate_core::wire;
use regex::regex;

use super::{
    exchange::{Exchange, pass_on},
    provider::read_all,
    shared::{Open, Shared},
};
use crate::{
    error::ApiError,
    head::Head,
    http::{self, Response},
    lock::lock,
};

pub async fn answer(shared: Arc<Shared>, request: Request<Incoming>) -> Response {
    let (parts, body) = request.into_parts();
    route(&shared, Head::new(parts), body).await.unwrap_or_else(|error| {
        let metrics = &shared.metrics;
        if error.status == StatusCode::BAD_GATEWAY {
            &metrics.provider_errors
        } else {
            &metrics.refused
        }
        .fetch_add(1, Relaxed);
        http::refusal(&error)
    })
}

async fn route(shared: &Arc<Shared>, head: Head, body: Incoming) -> Result<Response, ApiError> {
    let path = head.0.uri.path();
    if shared.metrics.is_stopping.load(Relaxed) {
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway is shutting down"));
    }
    if path == "/health" {
        return Ok(http::whole(StatusCode::OK, "text/plain", "ok\n"));
    }
    if !head.has_key(shared.key.as_deref()) {
        return Err(ApiError::unauthorized());
    }
    if path == "/metrics" {
        let memory = lock(&shared.sessions).bytes();
        return Ok(http::whole(
            StatusCode::OK,
            "text/plain; version=0.0.4",
            shared.metrics.text(memory),
        ));
    }
    // The provider would read these as another path than the one that is judged.
    if regex!(r"(?i)\\|/(?:[.]|%2e){1,2}(?:/|$)").is_match(path) {
        return Err(ApiError::invalid("a path may not lead out of its folder"));
    }
    shared.metrics.requests.fetch_add(1, Relaxed);
    shared.metrics.open.fetch_add(1, Relaxed);
    let open = Open(shared.clone());
    let body = http::read_body(body).await?;
    let api = wire::api_at(path).filter(|_| head.method() == Method::POST);
    let lists_models = head.method() == Method::GET && regex!("/models(?:/|$)").is_match(path);
    match api {
        Some(api) => Exchange::answer(open, api, head, body.into()).await,
        None if lists_models || wire::is_auxiliary(path) || shared.only_logs => {
            let mut response = shared.provider.send(&head, body.into()).await?;
            let bytes = read_all(&mut response).await?;
            Ok(pass_on(&response, bytes))
        }
        None => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "the gateway cannot judge what this route returns; send such requests to the provider itself",
        )),
    }
}
