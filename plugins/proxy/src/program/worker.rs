//! The process in which an episode's program runs: one of its own, or one that is kept alive.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    process::Command,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use inoculate_core::{Problem, limits};
use inoculate_process::{Line, Process};
use serde::Serialize;

use crate::{
    client::Client,
    outbound::{Watch, start_watched},
    server::Server,
};

const FORK_SERVER: &str = include_str!("worker.py");
/// How long the next line is waited for, once one has come.
const NEXT_LINE: Duration = Duration::from_millis(1);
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
    pub input: String,
    /// Begins the line with which a fork server says that the run has ended.
    pub token: String,
}

/// How a program's process is started.
pub struct Launch<'a> {
    /// Its first word, in an environment that points at the proxy with this address.
    pub command: &'a dyn Fn(SocketAddr) -> Result<Command, Problem>,
    pub hosts: &'a [String],
    pub client: &'a Arc<Client>,
}

/// A process with a port of its own, so that all which arrives there is its episode's.
pub struct Worker {
    process: Process,
    server: Server,
    pub watch: Arc<Watch>,
    lines: Receiver<Line>,
    /// `None` unless it is a fork server.
    token: Option<String>,
    /// The scenario's variables that a fork server was started with.
    pub env: IndexMap<String, String>,
    output: Vec<u8>,
    /// When its process was first seen to have ended.
    ended: Option<Instant>,
}

impl Worker {
    /// Starts a process for this one `job`.
    pub fn run(launch: &Launch, job: Job) -> Result<Self, Problem> {
        let mut worker = Self::start(launch, |command| {
            command.args(job.arguments).envs(job.env).envs(job.variables)
        })?;
        worker.process.send(job.input);
        worker.process.close_input();
        Ok(worker)
    }

    /// Gives `job` to the `idle` fork server if that has its variables, and otherwise to a new one.
    pub fn fork(idle: Option<Self>, launch: &Launch, job: Job) -> Result<Self, Problem> {
        let start =
            || Self::start(launch, |python| python.args(["-c", FORK_SERVER]).envs(&job.env));
        let mut worker = idle.filter(|worker| worker.env == job.env).map_or_else(start, Ok)?;
        worker.server.serve(launch.client.clone());
        worker.process.forget_stderr();
        worker.process.send(serde_json::json!(job).to_string());
        worker.token = Some(job.token);
        worker.env = job.env;
        Ok(worker)
    }

    fn start(
        launch: &Launch,
        complete: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Self, Problem> {
        let failed = |error| Problem::failed(format!("the proxy cannot listen: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
        let watch =
            Arc::new(Watch::new(listener.local_addr().map_err(failed)?, launch.hosts.to_vec()));
        let server = Server::bind(listener, Some(watch.clone())).map_err(failed)?;
        server.serve(launch.client.clone());
        let mut command = (launch.command)(server.address())?;
        complete(&mut command);
        let mut process = start_watched(&watch, || Process::start_server(command))?;
        let (_, lines) = process.take_pipes();
        Ok(Self {
            process,
            server,
            watch,
            lines,
            token: None,
            env: IndexMap::new(),
            output: Vec::new(),
            ended: None,
        })
    }

    /// The program's whole output if it has ended, or what it did wrong.
    pub fn poll(&mut self) -> Result<Option<String>, String> {
        let status = self.process.exit_status();
        let is_late =
            status.is_some() && self.ended.get_or_insert_with(Instant::now).elapsed() > LAST_LINES;
        let mut wait = if status.is_some() { NEXT_LINE } else { Duration::ZERO };
        let is_closed = loop {
            match self.lines.recv_timeout(wait) {
                Ok(line) => match self.take_line(&line?)? {
                    Some(output) => return Ok(Some(output)),
                    None => wait = NEXT_LINE,
                },
                Err(error) => break error == RecvTimeoutError::Disconnected,
            }
        };
        match status.filter(|_| is_closed || is_late) {
            Some(status) if status.success() && self.token.is_none() => {
                Ok(Some(self.take_output()))
            }
            Some(status) => Err(format!("failed with {status}")),
            None => Ok(None),
        }
    }

    fn take_line(&mut self, line: &[u8]) -> Result<Option<String>, String> {
        if let Some(status) =
            self.token.as_ref().and_then(|token| line.strip_prefix(token.as_bytes()))
        {
            return match String::from_utf8_lossy(status).trim() {
                "0" => Ok(Some(self.take_output())),
                status => Err(format!("failed with exit status: {status}")),
            };
        }
        self.output.extend(line);
        if self.output.len() > limits::MESSAGE_BYTES {
            Err(format!("wrote an answer of over {} bytes", limits::MESSAGE_BYTES))
        } else {
            Ok(None)
        }
    }

    fn take_output(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.output)).into_owned()
    }

    /// Ends it, and says that the program did `what`, with the last of its standard error.
    pub fn explain(&mut self, what: &str) -> Problem {
        Problem::failed(self.process.explain(&format!("the program {what}")))
    }
}
