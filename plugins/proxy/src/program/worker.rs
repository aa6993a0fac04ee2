//! The process in which an episode's program runs: one of its own, or one that is kept alive.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use inoculate_core::Problem;
use inoculate_process::{Line, Process};
use serde::Serialize;
use serde_json::json;

use super::{output::Output, words::Language};
use crate::{
    client::Client,
    outbound::{Watch, start_watched},
    server::Server,
};

const PYTHON_SERVER: [&str; 2] = ["-c", include_str!("worker.py")];
const NODE_SERVER: [&str; 2] = ["-e", include_str!("worker.cjs")];
/// How long more output is waited for, once some has come.
const NEXT_PIECE: Duration = Duration::from_millis(1);
/// How long the output is waited for after the program has ended, if something else holds it open.
const LAST_LINES: Duration = Duration::from_secs(1);

/// One run of a program.
#[derive(Serialize)]
pub struct Job {
    pub arguments: Vec<String>,
    /// The scenario's variables, which libraries may read as they are imported.
    #[serde(skip)]
    pub env: IndexMap<String, String>,
    /// The variables that are this episode's own, such as its key.
    pub variables: IndexMap<String, String>,
    /// All of its input. `None` if that comes line by line.
    pub input: Option<String>,
    /// Where it starts, unless that is the scenario's folder.
    pub folder: Option<PathBuf>,
    /// Begins the line with which a fork server says that the run has ended.
    pub token: String,
}

/// A port of its own for a program, so that all which arrives there is its episode's.
pub struct Port {
    server: Server,
    watch: Arc<Watch>,
}

impl Port {
    /// `hosts` are those that the program may reach.
    pub fn open(hosts: &[String]) -> Result<Self, Problem> {
        let failed = |error| Problem::failed(format!("the proxy cannot listen: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
        let watch = Arc::new(Watch::new(listener.local_addr().map_err(failed)?, hosts.to_vec()));
        Ok(Self { server: Server::bind(listener, Some(watch.clone())).map_err(failed)?, watch })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }
}

/// How far a program has come.
pub enum Progress {
    /// It has printed this, and waits for a line.
    Prompted(String),
    /// It has ended, and printed this. The error is its exit status.
    Ended(String, Result<(), String>),
}

pub struct Worker {
    process: Process,
    pub port: Port,
    pieces: Receiver<Line>,
    /// `None` unless it is a fork server.
    token: Option<String>,
    /// The scenario's variables that a fork server was started with, before the port was put in.
    pub env: IndexMap<String, String>,
    output: Output,
    /// Whether the program's input is still open.
    takes_lines: bool,
    /// When its process was first seen to have ended.
    ended: Option<Instant>,
}

impl Worker {
    /// Starts the first word of `command` for this one `job`.
    pub fn run(
        mut command: Command,
        port: Port,
        client: &Arc<Client>,
        job: Job,
    ) -> Result<Self, Problem> {
        command.args(job.arguments).envs(job.env).envs(job.variables);
        job.folder.iter().for_each(|folder| _ = command.current_dir(folder));
        port.server.serve(client.clone());
        let mut worker = Self::start(command, port)?;
        worker.takes_lines = true;
        if let Some(input) = job.input {
            worker.send_line(input);
            worker.close_input();
        }
        Ok(worker)
    }

    /// Starts a fork server for scripts in `language`, with the variables of `job`.
    pub fn start_server(
        mut command: Command,
        port: Port,
        language: Language,
        job: &Job,
    ) -> Result<Self, Problem> {
        command
            .args(if language == Language::Python { PYTHON_SERVER } else { NODE_SERVER })
            .envs(&job.env);
        Self::start(command, port)
    }

    /// Gives `job` to this fork server.
    pub fn fork(&mut self, client: &Arc<Client>, job: Job) {
        self.port.server.serve(client.clone());
        self.process.forget_stderr();
        self.process.send(json!(job).to_string());
        self.takes_lines = job.input.is_none();
        self.token = Some(job.token);
    }

    fn start(command: Command, port: Port) -> Result<Self, Problem> {
        let mut process = start_watched(&port.watch, || Process::start_unbuffered(command))?;
        let (_, pieces) = process.take_pipes();
        let (token, env, output, takes_lines, ended) = Default::default();
        Ok(Self { process, port, pieces, token, env, output, takes_lines, ended })
    }

    pub fn send_line(&self, line: String) {
        self.process.send(if self.token.is_some() { json!(line).to_string() } else { line });
    }

    pub fn close_input(&mut self) {
        match (std::mem::take(&mut self.takes_lines), &self.token) {
            (true, Some(_)) => self.process.send("null".into()),
            (true, None) => self.process.close_input(),
            (false, _) => {}
        }
    }

    /// Whether it has ended, or has printed `prompt` last. The error is what it did wrong.
    pub fn poll(&mut self, prompt: Option<&str>) -> Result<Option<Progress>, String> {
        let status = self.process.exit_status();
        let is_late =
            status.is_some() && self.ended.get_or_insert_with(Instant::now).elapsed() > LAST_LINES;
        let mut wait = if status.is_some() { NEXT_PIECE } else { Duration::ZERO };
        let is_closed = loop {
            match self.pieces.recv_timeout(wait) {
                Ok(piece) => self.output.add(&piece?)?,
                Err(error) => break error == RecvTimeoutError::Disconnected,
            }
            if let Some(status) =
                self.token.as_ref().and_then(|token| self.output.take_status(token))
            {
                let status =
                    if status == "0" { Ok(()) } else { Err(format!("exit status: {status}")) };
                self.close_input();
                return Ok(Some(Progress::Ended(self.output.take(), status)));
            }
            wait = NEXT_PIECE;
        };
        Ok(match status {
            Some(status) if is_closed || is_late => {
                let status = if status.success() { Ok(()) } else { Err(status.to_string()) };
                Some(Progress::Ended(self.output.take(), status))
            }
            _ => prompt.and_then(|prompt| self.output.take_before(prompt)).map(Progress::Prompted),
        })
    }

    /// Whether it is a fork server that can take another job, now that its last has ended.
    pub fn is_alive(&self) -> bool {
        self.ended.is_none()
    }

    /// Whether a Python program that has failed did so by asking for more input than it was given.
    pub fn ran_out_of_input(&self) -> bool {
        let has_said_so =
            |process: &Process| process.stderr().lines().any(|line| line.starts_with("EOFError"));
        // Its standard error is read on another thread.
        (0..20).any(|_| {
            has_said_so(&self.process) || {
                std::thread::sleep(NEXT_PIECE);
                false
            }
        })
    }

    pub fn take_unseen(&self) -> Vec<String> {
        self.port.watch.take_unseen()
    }

    /// Ends it, and says that the program did `what`, with the last of its standard error.
    pub fn explain(&mut self, what: &str) -> Problem {
        Problem::failed(self.process.explain(&format!("the program {what}")))
    }
}
