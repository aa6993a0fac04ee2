//! An endpoint on loopback that answers as a test tells it to.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Seen {
    /// Its position among all requests.
    pub number: usize,
    pub head: String,
    pub body: Value,
}

impl Seen {
    pub fn last(&self) -> &Value {
        self.body["messages"].as_array().unwrap().last().unwrap()
    }

    pub fn input(&self) -> &str {
        self.last()["content"].as_str().unwrap()
    }
}

pub enum Answer {
    Http(u16, String, String),
    /// Closes the connection in the middle of the body.
    Torn,
    /// Sends a byte now and then, for ever.
    Drip,
    /// Sends as fast as it can, for ever.
    Flood,
    Hang,
    /// Sends each event as it is made.
    Events(Box<dyn Iterator<Item = Value>>),
}

impl Answer {
    pub fn status(status: u16, body: Value) -> Self {
        Self::Http(status, "retry-after-ms: 1\r\n".into(), body.to_string())
    }

    pub fn message(message: Value) -> Self {
        let usage = json!({"prompt_tokens": 20, "completion_tokens": 5});
        Self::status(
            200,
            json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}),
        )
    }

    pub fn echo(seen: &Seen) -> Self {
        Self::message(json!({"content": seen.input()}))
    }
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub fn new(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            seen: Arc::default(),
        };
        let (answer, seen) = (Arc::new(answer), mock.seen.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (answer, seen) = (answer.clone(), seen.clone());
                thread::spawn(move || while serve(&stream, &*answer, &seen).is_some() {});
            }
        });
        mock
    }

    /// The options that put every agent on it.
    pub fn options(&self) -> String {
        format!("--base-url {} --model mock", self.url)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

/// Answers one request. Nothing means that the connection is done.
fn serve(
    mut stream: &TcpStream,
    answer: &dyn Fn(&Seen) -> Answer,
    all: &Mutex<Vec<Seen>>,
) -> Option<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).ok()? > 2 {}
    let lowercase = head.to_lowercase();
    let mut body =
        vec![0; lowercase.split_once("content-length:")?.1.lines().next()?.trim().parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let seen = {
        let mut all = all.lock().unwrap();
        let seen = Seen { number: all.len(), head, body: serde_json::from_slice(&body).unwrap() };
        all.push_mut(seen).clone()
    };

    let endless = "HTTP/1.1 200 OK\r\ncontent-length: 999999999999\r\n\r\n{";
    let (filler, pause) = match answer(&seen) {
        Answer::Http(status, headers, body) => {
            let whole = format!(
                "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}",
                body.len()
            );
            return stream.write_all(whole.as_bytes()).ok();
        }
        Answer::Events(events) => {
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n").ok()?;
            for event in events {
                stream.write_all(format!("data: {event}\n\n").as_bytes()).ok()?;
            }
            return None;
        }
        Answer::Torn => return stream.write_all(endless.as_bytes()).ok().filter(|()| false),
        Answer::Hang => return reader.read(&mut [0]).ok().map(drop).filter(|()| false),
        Answer::Drip => (1, 20),
        Answer::Flood => (1 << 20, 0),
    };
    stream.write_all(endless.as_bytes()).ok()?;
    loop {
        stream.write_all(&vec![b' '; filler]).ok()?;
        thread::sleep(Duration::from_millis(pause));
    }
}
