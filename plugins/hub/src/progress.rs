//! What the user sees of a download: one line on standard error, and a bar if that is a terminal.

use std::io::{self, Write};

use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::id::ModelId;

/// Progress through several files, one after the other.
pub(crate) struct Progress {
    bar: ProgressBar,
    /// The bytes of the files before the current one.
    finished: u64,
}

impl Progress {
    pub fn announce(id: &ModelId, bytes: u64, with_bar: bool) -> Self {
        // The bar hides itself where standard error is not a terminal.
        let bar = if with_bar { ProgressBar::new(bytes) } else { ProgressBar::hidden() };
        let mut bar = bar.with_finish(ProgressFinish::AndClear);
        let layout = "{wide_bar} {decimal_bytes}, {decimal_bytes_per_sec}, {eta} left";
        if let Ok(style) = ProgressStyle::with_template(layout) {
            bar = bar.with_style(style);
        }
        let progress = Self { bar, finished: 0 };
        progress.say(&format!("Downloading {id} ({})", DecimalBytes(bytes)));
        progress
    }

    pub fn hidden() -> Self {
        Self { bar: ProgressBar::hidden(), finished: 0 }
    }

    pub fn waiting_for(&self, name: &str) {
        self.say(&format!("Waiting for another process that is downloading {name}"));
    }

    /// The current file has been written up to `position`.
    pub fn reach(&self, position: u64) {
        self.bar.set_position(self.finished.saturating_add(position));
    }

    pub fn finish_file(&mut self, size: u64) {
        self.finished = self.finished.saturating_add(size);
        self.reach(0);
    }

    fn say(&self, line: &str) {
        // A closed standard error is no reason to stop a download.
        self.bar.suspend(|| writeln!(io::stderr(), "{line}").ok());
    }
}
