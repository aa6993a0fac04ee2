//! A child process that reads and writes lines. It can neither block this process, nor fill its
//! memory, nor outlive it.

mod command_line;
mod group;

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    thread,
    time::Duration,
};

use inoculate_engine::{Problem, limits};

pub use self::command_line::CommandLine;
use self::group::ProcessGroup;

/// Bytes in one line of output, with its end.
const LINE_BYTES: usize = limits::MESSAGE_BYTES;
/// Bytes of one process's standard error that are passed on.
const STDERR_BYTES: u64 = 1 << 20;
/// How long the last words of a process are waited for.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A live program. Each of its pipes is served by a thread, so that a full or silent one cannot block.
pub struct Process {
    child: Child,
    /// Nothing, on a system that has no shell to watch over it.
    group: Option<ProcessGroup>,
    input: Sender<String>,
    output: Receiver<Vec<u8>>,
    /// Is disconnected once all of its standard error has been passed on.
    stderr_ended: Receiver<()>,
}

impl Process {
    pub fn start(command: &CommandLine) -> Result<Self, Problem> {
        Self::spawn(command.command()?).map_err(|error| command.cannot_start(error))
    }

    fn spawn(mut command: Command) -> io::Result<Self> {
        let group = match ProcessGroup::around(&mut command) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            group => Some(group?),
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());

        let (input, to_write) = mpsc::channel();
        // With no room for lines that nobody waits for, a flood only blocks the child.
        let (on_line, output) = mpsc::sync_channel(0);
        let (stderr_open, stderr_ended) = mpsc::channel();
        let process = Self { child, group, input, output, stderr_ended };
        thread::Builder::new().spawn(|| write_lines(stdin?, to_write).ok())?;
        thread::Builder::new().spawn(|| read_lines(stdout?, on_line))?;
        thread::Builder::new().spawn(|| pass_on(stderr?, stderr_open).ok())?;
        Ok(process)
    }

    /// Writes a line to its input, without waiting.
    pub fn send(&self, line: String) {
        _ = self.input.send(line + "\n");
    }

    /// Its next line, or what it did in place of writing one. Nothing, if it is still at work.
    pub fn receive(&mut self, wait: Duration) -> Option<Result<Vec<u8>, String>> {
        match self.output.recv_timeout(wait) {
            Ok(line) if line.len() > LINE_BYTES => {
                Some(Err(format!("wrote a line of over {LINE_BYTES} bytes")))
            }
            Ok(line) => Some(Ok(line)),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                _ = self.stderr_ended.recv_timeout(LAST_WORDS);
                _ = self.child.kill();
                let code = self.child.wait().ok().and_then(|status| status.code());
                let status = code.map(|code| format!(", with status {code}")).unwrap_or_default();
                Some(Err(format!("ended without an answer{status}")))
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group = None;
        _ = self.child.kill();
        _ = self.child.wait();
        _ = self.stderr_ended.recv_timeout(LAST_WORDS);
    }
}

fn write_lines(mut stdin: ChildStdin, lines: Receiver<String>) -> io::Result<()> {
    lines.into_iter().try_for_each(|line| stdin.write_all(line.as_bytes()))
}

fn read_lines(stdout: ChildStdout, on_line: SyncSender<Vec<u8>>) -> Option<()> {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        stdout.by_ref().take(LINE_BYTES as u64 + 1).read_until(b'\n', &mut line).ok()?;
        on_line.send(Some(line).filter(|line| !line.is_empty())?).ok()?;
    }
}

/// What is over the limit is still read, or the child would block on its next write.
fn pass_on(mut stderr: ChildStderr, _open: Sender<()>) -> io::Result<u64> {
    // Not `io::copy`, which would give up reading if our own standard error were closed.
    let mut shown = BufReader::new(stderr.by_ref().take(STDERR_BYTES));
    while let chunk @ [_, ..] = shown.fill_buf()? {
        _ = io::stderr().write_all(chunk);
        let length = chunk.len();
        shown.consume(length);
    }
    if stderr.read(&mut [0])? > 0 {
        let limit = STDERR_BYTES >> 20;
        _ = writeln!(io::stderr(), "\n(a program's standard error is cut off after {limit} MiB)");
    }
    io::copy(&mut stderr, &mut io::sink())
}
