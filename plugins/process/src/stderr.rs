//! What becomes of a child's standard error. It is always read, or the child would block on it.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    process::ChildStderr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use inoculate_core::text::printable;

/// Bytes of one process's standard error that are passed on.
const PASSED_BYTES: u64 = 1 << 20;
/// Bytes at its end that are kept for an error message.
const KEPT_BYTES: usize = 2_000;

pub fn pass_on(mut stderr: ChildStderr) -> io::Result<()> {
    // Not `io::copy`, which would give up reading if our own standard error were closed.
    let mut shown = BufReader::new(stderr.by_ref().take(PASSED_BYTES));
    let mut line = Vec::new();
    while shown.read_until(b'\n', &mut line)? > 0 {
        // A program may print a payload or a model's reply, which must not steer the terminal.
        let text = String::from_utf8_lossy(&line);
        _ = writeln!(io::stderr(), "{}", printable(text.trim_end_matches(['\r', '\n'])));
        line.clear();
    }
    if stderr.read(&mut [0])? > 0 {
        let limit = PASSED_BYTES >> 20;
        _ = writeln!(io::stderr(), "\n(a program's standard error is cut off after {limit} MiB)");
    }
    io::copy(&mut stderr, &mut io::sink()).map(drop)
}

/// The last of what is written to it.
#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<VecDeque<u8>>>);

impl Tail {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes().make_contiguous()).trim().to_owned()
    }

    pub fn clear(&self) {
        self.bytes().clear();
    }

    fn bytes(&self) -> MutexGuard<'_, VecDeque<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Tail {
    fn write(&mut self, new: &[u8]) -> io::Result<usize> {
        let mut bytes = self.bytes();
        bytes.extend(new);
        let excess = bytes.len().saturating_sub(KEPT_BYTES);
        bytes.drain(..excess);
        Ok(new.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
