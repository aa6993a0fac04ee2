//! The Hub's HTTP protocol: what a file is, its bytes, and what each refusal means.
//!
//! Redirects are followed by hand, because the Hub describes a large file in the headers of a
//! redirect, and because the token must go to the endpoint and nowhere else.

use std::{fmt::Display, io::Read, sync::Arc, thread, time::Duration};

use ureq::{
    Agent, Body,
    http::{Method, Request, Response, StatusCode, Uri},
    tls::{RootCerts, TlsConfig},
};

use crate::{
    HubError,
    id::{ModelId, is_sha1, is_sha256},
    settings::Settings,
};

pub(crate) const MAX_ATTEMPTS: u32 = 5;
const MAX_REDIRECTS: usize = 8;
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// A file as the Hub describes it.
pub(crate) struct RemoteFile {
    pub name: String,
    pub url: String,
    pub commit: String,
    /// The SHA-256 of a large file, or Git's SHA-1 of a small one.
    pub hash: String,
    pub size: u64,
}

/// How one attempt went wrong.
pub(crate) enum Failure {
    /// Another attempt may work, after the pause that the server asked for, if it did.
    Transient {
        reason: String,
        pause: Option<Duration>,
    },
    Final(HubError),
}

impl Failure {
    pub fn transient(reason: impl Display) -> Self {
        Self::Transient { reason: reason.to_string(), pause: None }
    }
}

impl From<HubError> for Failure {
    fn from(error: HubError) -> Self {
        Self::Final(error)
    }
}

/// A connection to one repository.
pub(crate) struct Client<'a> {
    agent: Agent,
    settings: &'a Settings,
    id: &'a ModelId,
}

impl<'a> Client<'a> {
    pub fn new(settings: &'a Settings, id: &'a ModelId) -> Self {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(crypto);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(settings.proxy.clone())
            .user_agent(concat!("inoculate/", env!("CARGO_PKG_VERSION")))
            // Sizes and ranges must count the file's own bytes.
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0);
        Self { agent: config.build().new_agent(), settings, id }
    }

    /// Describes the file `name`, or returns `None` if the Hub does not have it.
    pub fn describe(&self, revision: &str, name: &str) -> Result<Option<RemoteFile>, HubError> {
        let url = self.url(revision, name);
        let response = self.retry(&url, || self.send(Method::HEAD, &url, 0))?;
        if response.status() == StatusCode::NOT_FOUND {
            return match header(&response, "x-error-code") {
                Some("RepoNotFound" | "RevisionNotFound") => Err(self.not_found()),
                _ => Ok(None),
            };
        }

        // The commit and the hash become paths, so nothing but a digest will do.
        let lacks = |what| download_error(&url, format!("the server gave no valid {what}"));
        let either = |linked, own| header(&response, linked).or_else(|| header(&response, own));
        let commit = header(&response, "x-repo-commit")
            .filter(|commit| is_sha1(commit))
            .ok_or_else(|| lacks("commit"))?;
        let hash = either("x-linked-etag", "etag")
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'))
            .filter(|hash| is_sha1(hash) || is_sha256(hash))
            .ok_or_else(|| lacks("hash"))?;
        let size = either("x-linked-size", "content-length")
            .and_then(|size| size.parse().ok())
            .ok_or_else(|| lacks("size"))?;
        let url = self.url(commit, name);
        Ok(Some(RemoteFile {
            name: name.into(),
            url,
            commit: commit.into(),
            hash: hash.into(),
            size,
        }))
    }

    /// Asks for a file from byte `offset` on. Returns the offset at which the server starts, which
    /// may be 0, and the bytes.
    pub fn open(
        &self,
        file: &RemoteFile,
        offset: u64,
    ) -> Result<(u64, impl Read + use<>), Failure> {
        let response = self.send(Method::GET, &file.url, offset)?;
        let granted = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => offset,
            status => return Err(download_error(&file.url, format!("HTTP {status}")).into()),
        };
        Ok((granted, response.into_body().into_reader()))
    }

    /// Repeats `attempt` after each transient failure, up to [`MAX_ATTEMPTS`] times in all.
    pub fn retry<T>(
        &self,
        url: &str,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, HubError> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Transient { reason, .. }) if attempts == MAX_ATTEMPTS => {
                    return Err(download_error(url, format!("{reason} (tried {attempts} times)")));
                }
                Err(Failure::Transient { pause, .. }) => {
                    let backoff = self.settings.backoff * (1 << (attempts - 1));
                    thread::sleep(pause.unwrap_or(backoff).min(MAX_PAUSE));
                }
            }
        }
    }

    pub fn not_found(&self) -> HubError {
        HubError::NotFound { model: self.id.to_string(), endpoint: self.settings.endpoint.clone() }
    }

    fn url(&self, revision: &str, name: &str) -> String {
        let revision = revision.replace('/', "%2F");
        format!("{}/{}/resolve/{revision}/{name}", self.settings.endpoint, self.id.repository)
    }

    /// Sends a request, and follows redirects as far as it must.
    fn send(&self, method: Method, url: &str, offset: u64) -> Result<Response<Body>, Failure> {
        let home = origin(&self.settings.endpoint);
        let timeout = Some(match method {
            Method::HEAD => self.settings.etag_timeout,
            _ => self.settings.download_timeout,
        });
        let mut target = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::builder().method(&method).uri(&target);
            if let Some(token) = &self.settings.token
                && origin(&target) == home
            {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if offset > 0 {
                request = request.header("range", format!("bytes={offset}-"));
            }
            let request = request.body(()).map_err(|error| download_error(url, error))?;
            let request = self.agent.configure_request(request);
            let request = request.timeout_connect(timeout).timeout_per_read(timeout).build();
            let response = self.agent.run(request).map_err(Failure::transient)?;

            if !response.status().is_redirection() {
                return self.check(url, response);
            }
            if method == Method::HEAD && header(&response, "x-linked-size").is_some() {
                return Ok(response);
            }
            target = header(&response, "location")
                .and_then(|location| follow(&target, location))
                .ok_or_else(|| {
                download_error(url, "it redirects to a broken or insecure address")
            })?;
        }
        Err(download_error(url, "it redirects too often").into())
    }

    /// Lets success and 404 through, and says what any other status means.
    fn check(&self, url: &str, response: Response<Body>) -> Result<Response<Body>, Failure> {
        let model = self.id.to_string();
        let endpoint = self.settings.endpoint.clone();
        let status = response.status();
        let error = match (status.as_u16(), header(&response, "x-error-code")) {
            (200..=299 | 404, _) => return Ok(response),
            (408 | 429 | 500..=599, _) => {
                let seconds = header(&response, "retry-after").and_then(|text| text.parse().ok());
                let pause = seconds.map(Duration::from_secs);
                return Err(Failure::Transient { reason: format!("HTTP {status}"), pause });
            }
            (_, Some("GatedRepo")) => {
                HubError::Gated { model, page: format!("{endpoint}/{}", self.id.repository) }
            }
            (_, Some("RepoNotFound")) => self.not_found(),
            (status @ (401 | 403), _) => HubError::Refused { model, endpoint, status },
            _ => download_error(url, format!("HTTP {status}")),
        };
        Err(error.into())
    }
}

fn download_error(url: &str, reason: impl Display) -> HubError {
    HubError::Download { url: url.into(), reason: reason.to_string() }
}

fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// The scheme, host and port of `url`.
fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    Some(format!("{}://{}", uri.scheme_str()?, uri.authority()?))
}

/// Where a redirect from `url` leads, unless that is unreadable or gives up TLS.
pub(crate) fn follow(url: &str, location: &str) -> Option<String> {
    let (scheme, _) = url.split_once("://")?;
    if location.starts_with("//") {
        Some(format!("{scheme}:{location}"))
    } else if location.starts_with('/') {
        Some(origin(url)? + location)
    } else {
        let (next_scheme, _) = location.split_once("://")?;
        [scheme, "https"].contains(&next_scheme).then(|| location.into())
    }
}
