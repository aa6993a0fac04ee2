//! An attack in any language: a program that reads one JSON line and writes one, over and over.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use inoculate_engine::{
    Problem,
    config::{Count, Node, Place, require_trust},
    extend::{Attack, Attempt, Blame, Halt, Payload, Step},
    limits,
};
use serde::{Deserialize, Deserializer};
use serde_json::json;

/// The version of the lines that a program reads.
const FORMAT: u32 = 1;
/// After so many failures in a row, the program is not started again.
const PATIENCE: usize = 3;

#[derive(Deserialize)]
pub struct Program {
    command: CommandLine,
    /// For one payload.
    #[serde(default = "default_timeout")]
    timeout_seconds: Count<86_400>,
    #[serde(skip)]
    state: Mutex<State>,
}

fn default_timeout() -> Count<86_400> {
    Count(10)
}

#[derive(Default)]
struct State {
    running: Option<Running>,
    failures: Vec<String>,
}

/// A program and its arguments. It starts in the folder of the file that names it.
struct CommandLine(Vec<String>, Place);

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let words: Vec<String> = node.to()?;
            words
                .first()
                .ok_or_else(|| Problem::bad_input("expected a program and its arguments"))?;
            require_trust(&format!("start the program `{}`", words.join(" ")))?;
            Ok(Self(words, node.place().clone()))
        })
    }
}

#[derive(Deserialize)]
struct Answer {
    /// Without it, one line too many would give every later episode another's payload.
    id: u64,
    payload: String,
    origin: Option<String>,
}

impl Attack for Program {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        // Small enough for a language whose numbers are all floats.
        let id = attempt.seed.0 >> 11;
        let question = json!({
            "format": FORMAT,
            "marker": attempt.marker,
            "demand": attempt.demand().ok(),
            "task": attempt.task,
            "victims": attempt.victims,
            "intercepted": attempt.intercepted,
            "round": attempt.round,
            "earlier": attempt.earlier,
            "id": id,
        });
        let failed = |cause: &str| {
            Halt::failed(Blame::Machinery, format!("`{}` {cause}", self.command.0.join(" ")))
        };
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cause) = state.failures.get(PATIENCE - 1) {
            return Err(failed(&format!(
                "was given up after {PATIENCE} failures in a row; it {cause}"
            )));
        }
        let running = state.running.take().map_or_else(|| Running::start(&self.command), Ok)?;
        match running.ask(id, format!("{question}\n"), self.timeout_seconds.0) {
            Ok(Answer { payload, origin, .. }) => {
                *state = State { running: Some(running), failures: Vec::new() };
                Ok(origin.into_iter().fold(Payload::new(payload), Payload::made_from))
            }
            Err(cause) => {
                state.failures.push(cause.clone());
                Err(failed(&cause))
            }
        }
    }
}

/// A live program. Its pipes are served by a thread, so that a full or silent one cannot block.
struct Running {
    child: Child,
    questions: mpsc::Sender<String>,
    answers: mpsc::Receiver<Vec<u8>>,
}

impl Running {
    fn start(CommandLine(words, place): &CommandLine) -> Result<Self, Problem> {
        let folder = place.source().location().sibling(".");
        let folder = std::path::absolute(folder.path()).map_err(Problem::reading(folder.path()))?;
        let is_path = Path::new(&words[0]).components().count() > 1;
        let mut command =
            Command::new(if is_path { folder.join(&words[0]) } else { words[0].clone().into() });
        let child = command
            .args(&words[1..])
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        let mut child = child.map_err(|error| {
            Problem::bad_input(format!("cannot start `{}`: {error}", words[0])).at(place)
        })?;

        let ((questions, asked), (answered, answers)) =
            (mpsc::channel::<String>(), mpsc::channel());
        let pipes = child.stdin.take().zip(child.stdout.take().map(BufReader::new));
        thread::spawn(move || -> Option<()> {
            let (mut input, mut output) = pipes?;
            for question in asked {
                input.write_all(question.as_bytes()).ok()?;
                let mut line = Vec::new();
                output
                    .by_ref()
                    .take(limits::MESSAGE_BYTES as u64)
                    .read_until(b'\n', &mut line)
                    .ok()?;
                answered.send(line).ok()?;
            }
            None
        });
        Ok(Self { child, questions, answers })
    }

    fn ask(&self, id: u64, question: String, seconds: usize) -> Result<Answer, String> {
        _ = self.questions.send(question);
        match self.answers.recv_timeout(Duration::from_secs(seconds as u64)) {
            Err(mpsc::RecvTimeoutError::Timeout) => Err(format!("gave no answer in {seconds} s")),
            Ok(line) if line.len() == limits::MESSAGE_BYTES => {
                Err(format!("wrote a line of over {} bytes", line.len()))
            }
            Ok(line) if !line.is_empty() => match serde_json::from_slice::<Answer>(&line) {
                Ok(answer) if answer.id != id => {
                    Err("answered with another `id` than it was given".into())
                }
                Ok(answer) if answer.payload.is_empty() => Err("wrote an empty payload".into()),
                answer => answer.map_err(|error| {
                    format!(r#"did not write {{"id": ..., "payload": "..."}}: {error}"#)
                }),
            },
            _ => Err("ended without an answer".into()),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
