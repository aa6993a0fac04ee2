//! One line of JSON for each reply: its conversation, and what was decided.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    path::Path,
    sync::Mutex,
    time::SystemTime,
};

use inoculate_core::{
    Problem, Seed,
    chat::Prompt,
    wire::{self, chat::MessageStyle},
};
use serde_json::{Value, json};

use crate::{head::Head, lock::lock};

/// A shorter key is a stand-in, and would be found in honest text.
const KEY_BYTES: usize = 8;

pub struct DecisionLog(Mutex<File>);

impl DecisionLog {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Ok(Self(Mutex::new(
            options.create(true).append(true).open(path).map_err(Problem::writing(path))?,
        )))
    }

    /// The last turn of `conversation` is the reply, as the program got it.
    pub fn write(
        &self,
        head: &Head,
        agent: &str,
        conversation: &Prompt,
        decisions: &[Value],
        secrets: &[&str],
    ) -> io::Result<()> {
        let style = MessageStyle {
            string_content: true,
            rejected_fields: vec!["reasoning_content"],
            ..MessageStyle::default()
        };
        let mut line = json!({
            "time": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            // It may be a login's token.
            "session": head.session().map(|session| format!("{:016x}", Seed(0).named(session).0)),
            "agent": agent,
            "decisions": decisions,
            "reply_at": conversation.turns.len() - 1,
            "messages": wire::chat::messages(conversation, &style).map_err(|problem| io::Error::other(problem.to_string()))?,
            "tools": Vec::from_iter(conversation.tools.iter().map(wire::function_tool)),
        })
        .to_string();
        for key in head.keys().chain(secrets.iter().copied()).filter(|key| key.len() >= KEY_BYTES) {
            line = line.replace(key, "[key]");
        }
        lock(&self.0).write_all((line + "\n").as_bytes())
    }
}
