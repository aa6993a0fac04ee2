//! A program that reads one JSON line and writes one, over and over.

use std::time::Duration;

use inoculate_core::Problem;
use serde_json::{Map, Value};

use crate::child::{Process, excerpt};

/// An answer that takes longer than this is slow.
const SLOW: Duration = Duration::from_millis(100);

/// One copy of such a program. It is started when it is asked, and ended by any failure, since its
/// next line could answer the wrong question.
#[derive(Default)]
pub struct JsonWorker {
    process: Option<Process>,
    failures: u64,
}

impl JsonWorker {
    /// Whether it has a process.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// How many of its processes have failed.
    pub fn failures(&self) -> u64 {
        self.failures
    }

    /// Sends `question`, and lets `read` take the answer, which must repeat the question's `id`.
    /// `on_slow` is called as soon as the answer proves slow.
    ///
    /// The outer error is that of `start`. The inner one says what the program did wrong.
    pub fn ask<T>(
        &mut self,
        start: impl FnOnce() -> Result<Process, Problem>,
        question: &Value,
        timeout: Duration,
        on_slow: impl FnOnce(),
        read: impl FnOnce(Value) -> Result<T, String>,
    ) -> Result<Result<T, String>, Problem> {
        let mut process = self.process.take().map_or_else(start, Ok)?;
        Ok(match exchange(&mut process, question, timeout, on_slow).and_then(read) {
            Ok(answer) => {
                self.process = Some(process);
                Ok(answer)
            }
            Err(cause) => {
                self.failures += 1;
                Err(process.explain(&cause))
            }
        })
    }
}

/// The answer to `question`, without its `id`.
fn exchange(
    process: &mut Process,
    question: &Value,
    timeout: Duration,
    on_slow: impl FnOnce(),
) -> Result<Value, String> {
    let to = question["op"].as_str().map(|op| format!(" to `{op}`")).unwrap_or_default();
    process.send(question.to_string());
    let line = process.receive(SLOW).or_else(|| {
        on_slow();
        process.receive(timeout.saturating_sub(SLOW))
    });
    let seconds = timeout.as_secs();
    let line = line.ok_or_else(|| {
        format!("gave no answer{to} in {seconds} s; does it read a line, and flush one?")
    })??;
    let mut fields: Map<String, Value> = serde_json::from_slice(&line)
        .map_err(|_| format!("printed {}, which is no JSON object", excerpt(&line)))?;
    // Without it, one line too many would give every later question another's answer.
    if fields.shift_remove("id").as_ref() != Some(&question["id"]) {
        return Err(format!("gave an answer{to} without the `id` that it was given"));
    }
    Ok(fields.into())
}
