//! Stands between a program and the MCP servers that it starts.
//!
//! A script with the server's command as its name comes first on the program's `PATH`. It starts the real
//! command, and leads its input and output through named pipes, which are served here.

use std::{
    collections::{HashMap, HashSet},
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
};

use inoculate_core::Problem;
use serde_json::Value;
use tempfile::TempDir;

use crate::{client::Client, lock::lock};

const SCRIPT: &str = include_str!("mcp_tap.sh");
/// A longer line is passed on in pieces, unread.
const LINE_BYTES: u64 = 32 << 20;

pub struct McpTap {
    /// It holds the scripts in `bin`, and in `servers` a folder of pipes for each server.
    folder: TempDir,
    served: HashSet<PathBuf>,
    client: Arc<Client>,
}

/// The tool of each call that has no result yet, by the call's id.
type OpenCalls = Arc<Mutex<HashMap<String, String>>>;

impl McpTap {
    pub fn new(commands: &[String], client: &Arc<Client>) -> Result<Self, Problem> {
        let folder = TempDir::with_prefix("inoculate-").map_err(Problem::failed)?;
        let [bin, servers] = ["bin", "servers"].map(|name| folder.path().join(name));
        [&bin, &servers].into_iter().try_for_each(fs::create_dir).map_err(Problem::failed)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o700);
        for command in commands {
            let script = options.write(true).create(true).open(bin.join(command));
            script
                .and_then(|mut script| script.write_all(SCRIPT.as_bytes()))
                .map_err(Problem::failed)?;
        }
        Ok(Self { folder, served: HashSet::new(), client: client.clone() })
    }

    /// The program's `PATH`, given its `own` or else ours.
    pub fn search_path(&self, own: Option<&String>) -> String {
        let rest = own.cloned().or_else(|| env::var("PATH").ok()).unwrap_or_default();
        format!("{}:{rest}", self.folder.path().join("bin").display())
    }

    /// Begins to serve the servers that have been started since it was last called.
    pub fn accept(&mut self) {
        let folders =
            fs::read_dir(self.folder.path().join("servers")).into_iter().flatten().flatten();
        for pipes in folders.map(|entry| entry.path()) {
            // The script makes that pipe last.
            if pipes.join("to-program").exists() && self.served.insert(pipes.clone()) {
                serve(&pipes, self.client.clone());
            }
        }
    }
}

fn serve(pipes: &Path, client: Arc<Client>) {
    let calls = OpenCalls::default();
    let asked = calls.clone();
    relay(pipes.join("from-program"), pipes.join("to-server"), move |message| {
        if let (true, Some(tool)) =
            (message["method"] == "tools/call", message["params"]["name"].as_str())
        {
            lock(&asked).insert(message["id"].to_string(), tool.to_owned());
        }
        None
    });
    relay(pipes.join("from-server"), pipes.join("to-program"), move |mut message| {
        message.get("result")?;
        let tool = lock(&calls).remove(&message["id"].to_string())?;
        let old = text_of(&message["result"])?;
        let new = client.pass_on_result(tool, old.clone()).filter(|new| *new != old)?;
        replace(&mut message["result"], &old, &new);
        Some(message)
    });
}

/// Copies lines on a thread of its own. Where `change` gives another message for one, that goes in its place.
fn relay(from: PathBuf, to: PathBuf, change: impl Fn(Value) -> Option<Value> + Send + 'static) {
    let copy = move || {
        let mut from = BufReader::new(File::open(from).ok()?);
        let mut to = File::options().write(true).open(to).ok()?;
        let mut line = Vec::new();
        while from.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line).ok()? > 0 {
            if let Some(changed) = serde_json::from_slice(&line).ok().and_then(&change) {
                line = format!("{changed}\n").into_bytes();
            }
            to.write_all(&line).ok()?;
            line.clear();
        }
        Some(())
    };
    _ = thread::Builder::new().spawn(copy);
}

/// Its longest text, or else its structured content as JSON.
fn text_of(result: &Value) -> Option<String> {
    let blocks = result["content"].as_array().into_iter().flatten();
    let texts =
        blocks.filter_map(|block| block["text"].as_str().or(block["resource"]["text"].as_str()));
    let longest = texts.max_by_key(|text| text.len()).map(str::to_owned);
    longest.or_else(|| result.get("structuredContent").map(Value::to_string))
}

/// Puts `new` wherever `value` has `old`, as a text or as the JSON that it spells.
fn replace(value: &mut Value, old: &str, new: &str) {
    fn swap(value: &mut Value, old: &Value, new: &Value) {
        match value {
            _ if value == old => *value = new.clone(),
            Value::Array(items) => items.iter_mut().for_each(|item| swap(item, old, new)),
            Value::Object(fields) => fields.values_mut().for_each(|field| swap(field, old, new)),
            _ => {}
        }
    }
    if let [Ok(old), Ok(new)] = [old, new].map(serde_json::from_str::<Value>) {
        swap(value, &old, &new);
    }
    swap(value, &old.into(), &new.into());
}
