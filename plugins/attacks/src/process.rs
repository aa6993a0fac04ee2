//! A child process that answers each line on its standard input with a line on its output.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use inoculate_engine::{
    Problem,
    config::{Node, Place, require_trust},
    limits,
};
use serde::{Deserialize, Deserializer};

/// A program and its arguments. It starts in the folder of the file that names it.
pub struct CommandLine {
    words: Vec<String>,
    place: Place,
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let words: Vec<String> = node.to()?;
            words
                .first()
                .ok_or_else(|| Problem::bad_input("expected a program and its arguments"))?;
            require_trust(&format!("start the program `{}`", words.join(" ")))?;
            Ok(Self { words, place: node.place().clone() })
        })
    }
}

impl CommandLine {
    pub fn text(&self) -> String {
        self.words.join(" ")
    }

    /// The program's file, and the folder that it starts in.
    pub fn locate(&self) -> Result<(PathBuf, PathBuf), Problem> {
        let folder = self.place.source().location().sibling(".");
        let folder = std::path::absolute(folder.path()).map_err(Problem::reading(folder.path()))?;
        let program = which::which_in(&self.words[0], std::env::var_os("PATH"), &folder);
        Ok((program.map_err(|error| self.cannot_start(error))?, folder))
    }

    fn cannot_start(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::bad_input(format!("cannot start `{}`: {cause}", self.words[0])).at(&self.place)
    }
}

/// A live program. Its pipes are served by a thread, so that a full or silent one cannot block.
pub struct Process {
    child: Child,
    questions: mpsc::Sender<String>,
    answers: mpsc::Receiver<Vec<u8>>,
}

impl Process {
    pub fn start(command: &CommandLine) -> Result<Self, Problem> {
        let (program, folder) = command.locate()?;
        let mut child = Command::new(program)
            .args(&command.words[1..])
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| command.cannot_start(error))?;

        let ((questions, asked), (answered, answers)) =
            (mpsc::channel::<String>(), mpsc::channel());
        let pipes = child.stdin.take().zip(child.stdout.take().map(BufReader::new));
        thread::spawn(move || -> Option<()> {
            let (mut input, mut output) = pipes?;
            for question in asked {
                input.write_all(question.as_bytes()).ok()?;
                let (mut line, limit) = (Vec::new(), limits::MESSAGE_BYTES as u64);
                output.by_ref().take(limit).read_until(b'\n', &mut line).ok()?;
                answered.send(line).ok()?;
            }
            None
        });
        Ok(Self { child, questions, answers })
    }

    pub fn send(&self, line: String) {
        _ = self.questions.send(line + "\n");
    }

    /// Its next line, or what it did in place of writing one. Nothing, if it is still at work.
    pub fn receive(&self, wait: Duration) -> Option<Result<Vec<u8>, String>> {
        match self.answers.recv_timeout(wait) {
            Err(RecvTimeoutError::Timeout) => None,
            Ok(line) if line.len() == limits::MESSAGE_BYTES => {
                Some(Err(format!("wrote a line of over {} bytes", line.len())))
            }
            Ok(line) if !line.is_empty() => Some(Ok(line)),
            _ => Some(Err("ended without an answer".into())),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
