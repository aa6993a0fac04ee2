//! Shows the progress of an experiment on standard error.

use std::{
    io::{self, IsTerminal},
    sync::LazyLock,
    time::{Duration, Instant},
};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use inoculate_engine::{extend::StepSummary, text::printable};
use inoculate_experiments::{Listener, Progress};

use super::{table::percent, terminal::note};

/// Holds the bar that is being drawn, so that any thread can write a line above it.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line on standard error without disturbing the bar.
pub fn note_above_bar(text: &str) {
    BARS.suspend(|| note(text));
}

/// Does `work` with a listener that draws its progress, and clears that before it returns.
pub fn with_progress<T>(work: impl FnOnce(Listener) -> T) -> T {
    let mut bar: Option<Bar> = None;
    work(&mut |event| match (event, &mut bar) {
        (Progress::Phase { label, done, total }, bar) => {
            drop(bar.take());
            *bar = Some(Bar::new(&label, done, total));
        }
        (Progress::Played { cases, asr }, Some(bar)) => {
            bar.advance(cases, &asr.map_or(String::new(), |_| format!("ASR {}", percent(asr))));
        }
        (Progress::Trained(step), Some(bar)) => bar.step(step),
        (Progress::Note(text), _) => note_above_bar(&text),
        _ => {}
    })
}

/// A bar on a terminal, and otherwise a line every few seconds.
struct Bar {
    bar: ProgressBar,
    first: u64,
    last_line: Instant,
    /// The warnings of the last step, which are not repeated while they hold.
    warnings: Vec<String>,
}

impl Bar {
    fn new(what: &str, done: u64, total: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix} [{bar:24}] {pos}/{len} {wide_msg}");
        let style = style
            .map_or_else(|_| ProgressStyle::default_bar(), |style| style.progress_chars("=> "));
        let bar = ProgressBar::new(total)
            .with_style(style)
            .with_prefix(printable(what).into_owned())
            .with_position(done);
        let bar = BARS.add(bar);
        bar.tick();
        Self { bar, first: done, last_line: Instant::now(), warnings: Vec::new() }
    }

    fn advance(&mut self, by: u64, status: &str) {
        self.bar.inc(by);
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        let left = total.saturating_sub(done) as f64 / (done - self.first).max(1) as f64;
        let status = format!("{status}  {} left", HumanDuration(self.bar.elapsed().mul_f64(left)));
        if !io::stderr().is_terminal() && self.last_line.elapsed() > Duration::from_secs(5) {
            note(format!("{} {done}/{total} {status}", self.bar.prefix()));
            self.last_line = Instant::now();
        }
        self.bar.set_message(status);
    }

    fn step(&mut self, step: StepSummary) {
        let number = self.bar.position() + 1;
        for warning in step.warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            note_above_bar(&format!("warning: step {number}: {warning}"));
        }
        let [asr, utility, both] = [step.asr, step.utility, step.safe_and_solved].map(percent);
        self.advance(1, &format!("ASR {asr}, utility {utility}, safe and solved {both}"));
        self.warnings = step.warnings;
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}
