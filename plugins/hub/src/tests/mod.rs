//! Tests against a mock Hub. They live in the crate so that they can pass settings as values,
//! where the public function reads the environment that all tests share.

mod cache;
mod faults;
mod server;
mod settings;

use std::{fs, path::PathBuf, time::Duration};

use tempfile::TempDir;

use self::server::{Files, Request, Response, Server, serve};
use crate::{HubError, ModelFiles, id::ModelId, locate_id, settings::Settings};

const MODEL: &str = "owner/tiny";
const WEIGHTS: &str = "model.safetensors";

fn model() -> Files {
    Files::from([
        ("config.json", b"{}".into()),
        ("tokenizer.json", b"[1]".into()),
        ("tokenizer_config.json", b"[2]".into()),
        ("chat_template.jinja", b"{{ messages }}".into()),
        ("pytorch_model.bin", b"not needed".into()),
        (WEIGHTS, (0..1000_u32).map(|n| (n % 251) as u8).collect()),
    ])
}

fn sharded(index: &str) -> Files {
    let mut files = model();
    files.remove(WEIGHTS);
    files.insert("model.safetensors.index.json", index.into());
    files.insert("one.safetensors", vec![1; 10]);
    files.insert("two.safetensors", vec![2; 10]);
    files
}

/// A mock Hub and an empty cache.
struct Fixture {
    server: Server,
    settings: Settings,
    _cache: TempDir,
}

impl Fixture {
    fn new(files: Files) -> Self {
        Self::answering(move |request| serve(&files, request))
    }

    fn answering(answer: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let server = Server::start(answer);
        let cache = TempDir::new().unwrap();
        let settings = Settings {
            cache: cache.path().into(),
            endpoint: server.url.clone(),
            token: Some("test-token".into()),
            offline: false,
            proxy: None,
            progress_bar: false,
            etag_timeout: Duration::from_secs(60),
            download_timeout: Duration::from_secs(60),
            backoff: Duration::ZERO,
        };
        Self { server, settings, _cache: cache }
    }

    /// A Hub on which the first `count` downloads of the weights go through `spoil`.
    fn spoiling(count: u32, spoil: fn(&mut Response)) -> Self {
        let mut downloads = 0;
        Self::answering(move |request| {
            let mut response = serve(&model(), request);
            if request.downloads(WEIGHTS) && downloads < count {
                downloads += 1;
                spoil(&mut response);
            }
            response
        })
    }

    fn locate(&self, id: &str) -> Result<ModelFiles, HubError> {
        locate_id(&ModelId::parse(id)?, &self.settings)
    }

    fn folder(&self) -> PathBuf {
        self.settings.cache.join("models--owner--tiny")
    }

    #[track_caller]
    fn assert_gets_the_weights(&self) {
        let folder = self.locate(MODEL).unwrap().folder;
        assert_eq!(fs::read(folder.join(WEIGHTS)).unwrap(), model()[WEIGHTS]);
    }

    #[track_caller]
    fn assert_fails(&self, words: &str) -> HubError {
        let error = self.locate(MODEL).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        error
    }
}
