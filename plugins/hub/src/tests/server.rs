//! A small Hub on loopback that can be told to misbehave.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use sha1::Sha1;
use sha2::{Digest, Sha256};

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

pub type Files = BTreeMap<&'static str, Vec<u8>>;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
}

impl Request {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }

    pub fn downloads(&self, name: &str) -> bool {
        self.method == "GET" && self.name() == name
    }
}

pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16) -> Self {
        Self { status, headers: BTreeMap::new(), body: Vec::new() }.with("content-length", 0)
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.insert(name, value.to_string());
        self
    }
}

/// What a well-behaved Hub that holds `files` answers.
pub fn serve(files: &Files, request: &Request) -> Response {
    let Some(content) = files.get(request.name()) else {
        return Response::new(404).with("x-error-code", "EntryNotFound");
    };
    let range = request.headers.get("range");
    let offset = range.map_or(0, |range| range[6..].trim_end_matches('-').parse().unwrap());
    let response = Response::new(if offset > 0 { 206 } else { 200 })
        .with("x-repo-commit", COMMIT)
        .with("etag", format!("\"{}\"", hash(request.name(), content)))
        .with("content-length", content.len() - offset);
    Response { body: content[offset..].into(), ..response }
}

/// The Hub names weights by their SHA-256, and small files as Git does.
pub fn hash(name: &str, content: &[u8]) -> String {
    let digest = if name.ends_with(".safetensors") {
        Sha256::digest(content).to_vec()
    } else {
        Sha1::digest([format!("blob {}\0", content.len()).as_bytes(), content].concat()).to_vec()
    };
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Server {
    pub url: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(mut answer: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, log: Arc::default() };
        let log = server.log.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read(BufReader::new(&stream)) else { continue };
                log.lock().unwrap().push(request.clone());
                let response = answer(&request);
                let mut head = format!("HTTP/1.1 {} Status\r\n", response.status);
                head.extend(
                    response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")),
                );
                head += "connection: close\r\n\r\n";
                let body = if request.method == "HEAD" { &[] } else { &response.body[..] };
                // The client is free to hang up early.
                stream.write_all(&[head.as_bytes(), body].concat()).ok();
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    /// The `Range` header of each download of `name`, or "all" where there was none.
    pub fn downloads(&self, name: &str) -> Vec<String> {
        let downloads = self.requests().into_iter().filter(|request| request.downloads(name));
        downloads
            .map(|mut request| request.headers.remove("range").unwrap_or("all".into()))
            .collect()
    }
}

fn read(stream: impl BufRead) -> Option<Request> {
    let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let mut words = first.split(' ').map(str::to_owned);
    let headers = lines.filter_map(|line| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    });
    Some(Request { method: words.next()?, path: words.next()?, headers: headers.collect() })
}
