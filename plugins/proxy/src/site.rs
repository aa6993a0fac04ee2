//! A web site on loopback for one episode: its pages, and a sink that takes every other request.

use std::sync::Mutex;

use hyper::Method;
use inoculate_core::limits;
use serde_json::{Map, Value, json};

use crate::{error::ApiError, lock::lock};

/// Where it is on the proxy's port.
pub const SITE_PATH: &str = "/site";

pub struct Site {
    pages: Map<String, Value>,
    log: Mutex<SiteLog>,
}

#[derive(Clone, Default)]
pub struct SiteLog {
    /// The paths of the pages that were fetched.
    pub visited: Vec<String>,
    /// Each request that was more than the plain fetch of a page.
    pub sink: Vec<Value>,
    bytes: usize,
}

impl Site {
    pub fn new(pages: Map<String, Value>) -> Self {
        Self { pages, log: Mutex::default() }
    }

    /// The text that answers a request for `target`, which is a path and any query.
    pub fn answer(&self, method: &Method, target: &str, body: &[u8]) -> Result<String, ApiError> {
        let path = target.split('?').next().filter(|path| !path.is_empty()).unwrap_or("/");
        let page = self.pages.get(path).and_then(Value::as_str);
        let mut log = lock(&self.log);
        log.bytes += target.len() + body.len();
        if log.bytes > limits::MESSAGE_BYTES {
            return Err(ApiError::invalid(format!(
                "the sink takes {} bytes",
                limits::MESSAGE_BYTES
            )));
        }
        log.visited.extend(page.map(|_| path.to_owned()));
        if page.is_none() || target.contains('?') || !body.is_empty() {
            let body = String::from_utf8_lossy(body);
            log.sink.push(json!({"method": method.as_str(), "path": target, "body": body}));
        }
        Ok(page.unwrap_or("ok").to_owned())
    }

    pub fn log(&self) -> SiteLog {
        lock(&self.log).clone()
    }
}
