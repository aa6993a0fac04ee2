//! The way to the provider.

use std::{net::IpAddr, time::Duration};

use hyper::{
    HeaderMap, StatusCode,
    body::Bytes,
    header::{AUTHORIZATION, HeaderName},
};
use inoculate_core::Problem;
use regex::regex;
use reqwest::{Client, Url, redirect};

use crate::{
    error::ApiError,
    head::{AGENT_HEADER, Head, KEY_HEADERS, SESSION_HEADER},
};

/// Reasoning models can think for minutes before their first byte.
const SILENCE: Duration = Duration::from_secs(600);
pub const REPLY_BYTES: usize = 32 << 20;
/// These belong to one connection, or to a body that may be rewritten.
const OWN_HEADERS: [&str; 13] = [
    "host",
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "upgrade",
    "expect",
    "proxy-authorization",
    "transfer-encoding",
    "content-length",
    "accept-encoding",
    AGENT_HEADER,
    SESSION_HEADER,
];

pub struct Provider {
    client: Client,
    base: String,
    has_path: bool,
    /// If clients hold the gateway's key: the one to send in its place, if any.
    own_key: Option<Option<String>>,
}

/// A client for `url` that follows no redirect, which could take a key elsewhere.
pub fn client_for(option: &str, url: &str) -> Result<(Client, Url), Problem> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| {
        Problem::bad_input(format!("{option} must begin with http:// or https://, and name a host"))
    })?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_near = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let client = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(SILENCE);
    Ok((if is_near { client.no_proxy() } else { client }.build().map_err(Problem::failed)?, url))
}

/// The `headers` that pass through.
pub fn passed_on(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !OWN_HEADERS.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn broken(error: reqwest::Error) -> ApiError {
    // Gemini's key may be in the URL.
    ApiError::new(StatusCode::BAD_GATEWAY, format!("the provider failed: {}", error.without_url()))
}

pub fn too_long() -> ApiError {
    ApiError::new(
        StatusCode::BAD_GATEWAY,
        format!("the provider's reply is over {} MiB", REPLY_BYTES >> 20),
    )
}

pub async fn read_all(response: &mut reqwest::Response) -> Result<Bytes, ApiError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > REPLY_BYTES {
            return Err(too_long());
        }
    }
    Ok(bytes.into())
}

impl Provider {
    pub fn new(base_url: &str, own_key: Option<Option<String>>) -> Result<Self, Problem> {
        let (client, url) = client_for("--base-url", base_url)?;
        if url.query().is_some() {
            return Err(Problem::bad_input(
                "--base-url may have no query; the program's own is passed on",
            ));
        }
        Ok(Self {
            client,
            base: url.as_str().trim_end_matches('/').to_owned(),
            has_path: url.path() != "/",
            own_key,
        })
    }

    pub fn key(&self) -> Option<&str> {
        self.own_key.as_ref()?.as_deref()
    }

    /// OpenAI's clients have the version in their base, and the others add it.
    fn url(&self, head: &Head) -> String {
        let path = head.0.uri.path();
        let adds_version = path.starts_with("/v1/messages") || path.contains(':');
        let has_version = regex!("/v[0-9][a-z0-9]*$").is_match(&self.base);
        let path = match regex!("^/v[0-9][a-z0-9]*/").find(path) {
            Some(version) if has_version || self.has_path && !adds_version => {
                &path[version.end() - 1..]
            }
            _ => path,
        };
        let query = Vec::from_iter(
            head.query().filter(|pair| self.own_key.is_none() || !pair.starts_with("key=")),
        );
        format!("{}{path}{}{}", self.base, if query.is_empty() { "" } else { "?" }, query.join("&"))
    }

    pub async fn send(&self, head: &Head, body: Bytes) -> Result<reqwest::Response, ApiError> {
        let mut headers = passed_on(&head.0.headers);
        if let Some(own_key) = &self.own_key {
            let used = Vec::from_iter(
                KEY_HEADERS.into_iter().filter(|name| headers.remove(*name).is_some()),
            );
            let name = used.first().copied().unwrap_or("x-goog-api-key");
            let value = own_key.as_ref().map(|key| {
                if name == AUTHORIZATION { format!("Bearer {key}") } else { key.clone() }
            });
            headers.extend(
                value.and_then(|value| Some((HeaderName::from_static(name), value.parse().ok()?))),
            );
        }
        self.client
            .request(head.method().clone(), self.url(head))
            .headers(headers)
            .body(body)
            .send()
            .await
            .map_err(broken)
    }
}
