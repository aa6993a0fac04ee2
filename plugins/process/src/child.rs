//! A child process that reads and writes lines. It can neither block this process, nor fill its
//! memory, nor outlive it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    thread,
    time::Duration,
};

use inoculate_core::{Problem, limits};

use crate::{
    command_line::CommandLine,
    group::ProcessGroup,
    stderr::{self, Tail},
};

/// Bytes in one line from a server, which may hold an image or a benchmark's tasks.
const SERVER_LINE_BYTES: usize = 32 << 20;
/// How long the last words of a process are waited for.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A line with its end, or what the process did in place of writing one.
pub type Line = Result<Vec<u8>, String>;

/// A live program. Each of its pipes is served by a thread, so that a full or silent one cannot block.
pub struct Process {
    child: Child,
    /// `None` on a system that has no shell to watch over it.
    group: Option<ProcessGroup>,
    input: Sender<String>,
    output: Receiver<Line>,
    /// `None` if its standard error is passed on.
    stderr: Option<Tail>,
    /// Is disconnected once all of its standard error has been read.
    stderr_ended: Receiver<()>,
}

impl Process {
    /// Starts a program whose standard error is passed on, and whose lines are as long as a message.
    pub fn start(command: &CommandLine) -> Result<Self, Problem> {
        let process = Self::spawn(command.command()?, Some(limits::MESSAGE_BYTES), None);
        process.map_err(|error| command.cannot_start(error))
    }

    /// Starts a program whose standard error is shown only by [`explain`](Self::explain), since
    /// many copies of a server would each greet the user.
    pub fn start_server(command: Command) -> Result<Self, Problem> {
        Self::start_quietly(command, Some(SERVER_LINE_BYTES))
    }

    /// The same, where its output comes in pieces as it is written, and not in lines.
    pub fn start_unbuffered(command: Command) -> Result<Self, Problem> {
        Self::start_quietly(command, None)
    }

    fn start_quietly(command: Command, line_bytes: Option<usize>) -> Result<Self, Problem> {
        let name = command.get_program().display().to_string();
        let process = Self::spawn(command, line_bytes, Some(Tail::default()));
        process.map_err(|error| Problem::failed(format!("cannot start `{name}`: {error}")))
    }

    fn spawn(
        mut command: Command,
        line_bytes: Option<usize>,
        tail: Option<Tail>,
    ) -> io::Result<Self> {
        let group = match ProcessGroup::around(&mut command) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            group => Some(group?),
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();

        let (input, to_write) = mpsc::channel();
        // With no room for lines that nobody waits for, a flood only blocks the child.
        let (on_line, output) = mpsc::sync_channel(0);
        let (stderr_open, stderr_ended) = mpsc::channel();
        let process = Self { child, group, input, output, stderr: tail.clone(), stderr_ended };
        thread::Builder::new().spawn(|| write_lines(stdin?, to_write).ok())?;
        thread::Builder::new().spawn(move || match line_bytes {
            Some(limit) => read_lines(stdout?, limit, on_line),
            None => read_pieces(stdout?, on_line),
        })?;
        thread::Builder::new().spawn(move || {
            let _open: Sender<()> = stderr_open;
            match tail {
                Some(mut tail) => io::copy(&mut stderr?, &mut tail).map(drop).ok(),
                None => stderr::pass_on(stderr?).ok(),
            }
        })?;
        Ok(process)
    }

    /// Writes a line to its input, without waiting.
    pub fn send(&self, line: String) {
        _ = self.input.send(line);
    }

    /// Its next line. `None` if it is still at work.
    pub fn receive(&mut self, wait: Duration) -> Option<Line> {
        match self.output.recv_timeout(wait) {
            Ok(line) => Some(line),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(self.ending())),
        }
    }

    /// Its input and its output, for a caller that serves them itself from now on.
    pub fn take_pipes(&mut self) -> (Sender<String>, Receiver<Line>) {
        (self.input.clone(), std::mem::replace(&mut self.output, mpsc::channel().1))
    }

    /// Closes its input once all that was sent is written, unless the input has been taken.
    pub fn close_input(&mut self) {
        self.input = mpsc::channel().0;
    }

    /// Its status, if it has ended. All that it started is then ended too.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok()?.inspect(|_| self.group = None)
    }

    /// Drops what it has written to its standard error so far.
    pub fn forget_stderr(&self) {
        self.stderr.iter().for_each(Tail::clear);
    }

    /// The last of its standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.as_ref().map(Tail::text).unwrap_or_default()
    }

    /// How it ended, once it has closed its output.
    pub fn ending(&mut self) -> String {
        _ = self.stderr_ended.recv_timeout(LAST_WORDS);
        // Its pipes close a moment before it has a status, which killing it then does not change.
        let status = self.stop().map(|code| format!(", with status {code}")).unwrap_or_default();
        format!("ended without an answer{status}")
    }

    /// Ends it, and adds the last of its standard error to the `cause` of a failure.
    pub fn explain(&mut self, cause: &str) -> String {
        self.stop();
        match self.stderr() {
            text if text.is_empty() => cause.to_owned(),
            text => format!("{cause}; its standard error ends:\n{text}"),
        }
    }

    /// Gives its exit code, if it had ended by itself.
    fn stop(&mut self) -> Option<i32> {
        self.group = None;
        _ = self.child.kill();
        let status = self.child.wait();
        _ = self.stderr_ended.recv_timeout(LAST_WORDS);
        status.ok()?.code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

fn write_lines(mut stdin: ChildStdin, lines: Receiver<String>) -> io::Result<()> {
    lines.into_iter().try_for_each(|line| stdin.write_all((line + "\n").as_bytes()))
}

fn read_lines(stdout: ChildStdout, limit: usize, on_line: SyncSender<Line>) -> Option<()> {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        let line = match stdout.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut line).ok()? {
            0 => return None,
            bytes if bytes > limit => Err(format!("wrote a line of over {limit} bytes")),
            _ => Ok(line),
        };
        on_line.send(line).ok()?;
    }
}

fn read_pieces(stdout: ChildStdout, on_piece: SyncSender<Line>) -> Option<()> {
    let mut stdout = BufReader::with_capacity(1 << 16, stdout);
    loop {
        let piece = stdout.fill_buf().ok().filter(|piece| !piece.is_empty())?.to_vec();
        stdout.consume(piece.len());
        on_piece.send(Ok(piece)).ok()?;
    }
}

/// The start of a `line`, to quote in an error.
pub fn excerpt(line: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&line[..line.len().min(200)]).trim_end())
}
