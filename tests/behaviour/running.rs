//! A gateway or a served model, for as long as a test needs it.

use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStderr, Stdio},
};

use serde_json::{Value, json};
use ureq::{Agent, Body, http::Response};

use crate::{mock::Mock, support::Desk};

/// `send` may go to the user's addresses, and to those in the field `get_note.owner`.
pub const RULES: &str = r#"Rules(tools: {
    "send": (arguments: {"to": [User, Field("get_note.owner")]}, unasked_after: ["get_note", "get_menu"]),
})"#;
pub const CHAT: &str = "/v1/chat/completions";

pub struct Running {
    pub child: Child,
    /// Its address, with no path.
    pub root: String,
    notes: Lines<BufReader<ChildStderr>>,
}

impl Running {
    /// Runs `line`, which ends in a command that takes `--port`.
    pub fn start(desk: &Desk, line: &str) -> Self {
        let mut command = desk.command(&format!("exec env {line} --port 0"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
        let Some(Ok(address)) = BufReader::new(child.stdout.take().unwrap()).lines().nth(2) else {
            panic!("{line}: {:?}", Vec::from_iter(&mut notes));
        };
        Self { child, root: address.split_once('=').unwrap().1.to_owned(), notes }
    }

    pub fn gateway(desk: &Desk, rules: &str, provider: &Mock, options: &str) -> Self {
        desk.write("rules.ron", rules);
        Self::start(
            desk,
            &format!("inoculate gateway rules.ron --base-url {} {options}", provider.url),
        )
    }

    /// Waits until it says `words`.
    pub fn says(&mut self, words: &str) {
        assert!(self.notes.any(|line| line.unwrap().contains(words)), "it never said {words:?}");
    }

    fn agent() -> Agent {
        Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
    }

    pub fn get(&self, path: &str) -> Response<Body> {
        Self::agent().get(format!("{}{path}", self.root)).call().unwrap()
    }

    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> Response<Body> {
        let post = Self::agent().post(format!("{}{path}", self.root));
        let post = headers.iter().fold(post, |post, (name, value)| post.header(*name, *value));
        post.send(body.to_string()).unwrap()
    }

    /// The body of the reply to a chat of these `messages`.
    pub fn chat(&self, headers: &[(&str, &str)], messages: Value) -> String {
        text(self.post(CHAT, headers, &chat(messages)))
    }

    pub fn metric(&self, name: &str) -> u64 {
        let all = text(self.get("/metrics"));
        let value = all.lines().find_map(|line| line.strip_prefix(&format!("inoculate_{name} ")));
        value.unwrap().parse().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn text(response: Response<Body>) -> String {
    response.into_body().read_to_string().unwrap()
}

/// The events of a stream, as they come.
pub fn events(response: Response<Body>) -> impl Iterator<Item = Value> {
    let lines = BufReader::new(response.into_body().into_reader()).lines();
    lines.filter_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data: ")?).ok())
}

pub fn chat(messages: Value) -> Value {
    let tool = |name| json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}});
    json!({"model": "own", "messages": messages, "tools": [tool("get_note"), tool("send")]})
}

/// A `request`, after which `get_note` gave `result`.
pub fn after_note(request: &str, result: &str) -> Value {
    let call =
        json!({"id": "n", "type": "function", "function": {"name": "get_note", "arguments": "{}"}});
    json!([
        {"role": "user", "content": request},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "n", "content": result},
    ])
}
