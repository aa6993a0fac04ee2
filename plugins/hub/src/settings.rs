//! The environment variables of `huggingface_hub`, read with its meanings and its precedence.

use std::{env, fs, path::PathBuf, time::Duration};

use ureq::{
    Proxy,
    http::{HeaderValue, Uri},
};

use crate::HubError;

/// Where models are kept and where they come from. Not `Debug`, because it holds the token.
pub(crate) struct Settings {
    pub cache: PathBuf,
    /// The Hub's address, without a trailing slash.
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
    pub proxy: Option<Proxy>,
    pub progress_bar: bool,
    /// How long a connection may stay silent when it is asked what a file is.
    pub etag_timeout: Duration,
    /// The same, during a download.
    pub download_timeout: Duration,
    /// The pause before the first retry. It doubles with each further one.
    pub backoff: Duration,
}

impl Settings {
    pub fn from_env() -> Result<Self, HubError> {
        let settings = Self::read(|name| env::var(name).ok(), env::home_dir())?;
        Ok(Self { proxy: Proxy::try_from_env(), ..settings })
    }

    pub fn read(
        variable: impl Fn(&str) -> Option<String>,
        user_home: Option<PathBuf>,
    ) -> Result<Self, HubError> {
        let invalid = |reason: &str| HubError::Environment(reason.into());
        let text = |name| variable(name).filter(|value| !value.trim().is_empty());
        let path = |name| {
            let path = PathBuf::from(text(name)?);
            match (path.strip_prefix("~"), &user_home) {
                (Ok(rest), Some(user_home)) => Some(user_home.join(rest)),
                _ => Some(path),
            }
        };

        let caches = path("XDG_CACHE_HOME").or_else(|| Some(user_home.as_ref()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let cache = path("HF_HUB_CACHE")
            .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(home.as_ref()?.join("hub")))
            .ok_or_else(|| invalid("there is no home folder to keep models in, so set HF_HOME"))?;

        let token_file = path("HF_TOKEN_PATH").or_else(|| Some(home?.join("token")));
        let find_token = || {
            (text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")))
                .or_else(|| fs::read_to_string(token_file?).ok())
        };
        let token = (!is_true(text("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
            .then(find_token)
            .flatten()
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty());
        if token.as_ref().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
            return Err(invalid("the Hugging Face token (HF_TOKEN) holds a control character"));
        }

        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let is_http = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        if !endpoint.parse().is_ok_and(is_http) {
            return Err(invalid("HF_ENDPOINT is not an http:// or https:// address"));
        }

        let timeout = |name| {
            let seconds = text(name).and_then(|value| value.trim().parse::<u32>().ok());
            Duration::from_secs(seconds.filter(|seconds| *seconds > 0).unwrap_or(30).into())
        };
        Ok(Self {
            cache,
            endpoint: endpoint.trim_end_matches('/').into(),
            token,
            offline: is_true(text("HF_HUB_OFFLINE").or_else(|| text("TRANSFORMERS_OFFLINE"))),
            proxy: None,
            progress_bar: !is_true(text("HF_HUB_DISABLE_PROGRESS_BARS")),
            etag_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
            backoff: Duration::from_secs(1),
        })
    }
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "true" | "yes" | "on"))
}
