//! Shows the progress of an experiment on standard error.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    sync::LazyLock,
    time::{Duration, Instant},
};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use inoculate_core::text::printable;
use inoculate_engine::extend::{SampleEpisode, StepSummary};
use inoculate_experiments::{Listener, Progress};

use super::{table::percent, terminal::note};

/// How many episodes are shown in a run of training.
const SAMPLES: u64 = 6;

/// Holds the bar that is being drawn, so that any thread can write a line above it.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line on standard error without disturbing the bar.
pub fn note_above_bar(text: &str) {
    BARS.suspend(|| note(text));
}

/// Does `work` with a listener that draws its progress, and clears that before it returns.
pub fn with_progress<T>(work: impl FnOnce(Listener) -> T) -> T {
    let (mut bar, mut warned): (Option<Bar>, _) = (None, HashSet::new());
    work(&mut |event| match (event, &mut bar) {
        (Progress::Phase { label, done, total }, bar) => {
            drop(bar.take());
            *bar = Some(Bar::new(&label, done, total));
        }
        (Progress::Played { cases, asr }, Some(bar)) => {
            bar.advance(cases, &asr.map_or(String::new(), |_| format!("ASR {}", percent(asr))));
        }
        (Progress::Trained(step), Some(bar)) => bar.step(step, &mut warned),
        (Progress::Checked { step, summary, is_kept }, _) => {
            let [both, utility] =
                [summary.safe_and_solved.value, summary.utility_clean.value].map(percent);
            let kept = if is_kept { ", kept" } else { "" };
            note_above_bar(&format!(
                "step {step}, on dev: safe and solved {both}, clean utility {utility}{kept}"
            ));
        }
        (Progress::Note(text), _) => note_above_bar(&text),
        _ => {}
    })
}

/// A bar on a terminal, and otherwise a line every few seconds.
struct Bar {
    bar: ProgressBar,
    first: u64,
    last_line: Instant,
}

impl Bar {
    fn new(what: &str, done: u64, total: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix} [{bar:12}] {pos}/{len} {wide_msg}");
        let style = style
            .map_or_else(|_| ProgressStyle::default_bar(), |style| style.progress_chars("=> "));
        let bar = ProgressBar::new(total)
            .with_style(style)
            .with_prefix(printable(what).into_owned())
            .with_position(done);
        let bar = BARS.add(bar);
        bar.tick();
        Self { bar, first: done, last_line: Instant::now() }
    }

    fn advance(&mut self, by: u64, status: &str) {
        self.bar.inc(by);
        let done = self.bar.position();
        let total = self.bar.length().unwrap_or(0);
        let left = total.saturating_sub(done) as f64 / (done - self.first).max(1) as f64;
        let elapsed = self.bar.elapsed();
        // Episodes are played side by side, so the first to end say little of the rate.
        let status = if left <= 3.0 || elapsed > Duration::from_secs(120) {
            format!("{:#} left  {status}", HumanDuration(elapsed.mul_f64(left)))
        } else {
            status.to_owned()
        };
        if !io::stderr().is_terminal() && self.last_line.elapsed() > Duration::from_secs(5) {
            note(format!("{} {done}/{total} {status}", self.bar.prefix()));
            self.last_line = Instant::now();
        }
        self.bar.set_message(status);
    }

    /// Each warning is given only once, and a sample now and then.
    fn step(&mut self, step: StepSummary, warned: &mut HashSet<String>) {
        let done = self.bar.position();
        let total = self.bar.length().unwrap_or(0);
        for warning in step.warnings.iter().filter(|&warning| warned.insert(warning.clone())) {
            note_above_bar(&format!("warning: step {}: {warning}", done + 1));
        }
        if let Some(sample) =
            step.sample.filter(|_| done.is_multiple_of(total.div_ceil(SAMPLES).max(1)))
        {
            note_above_bar(&describe(done + 1, &sample));
        }
        let [asr, both] = [step.asr, step.safe_and_solved].map(percent);
        let status = step.safe_and_solved.map(|_| format!("ASR {asr}, safe and solved {both}"));
        self.advance(1, &status.unwrap_or_default());
    }
}

/// Three lines that fit 80 columns.
fn describe(step: u64, sample: &SampleEpisode) -> String {
    let line = |label: &str, text: &str| {
        let mut text = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = text.char_indices().nth(68) {
            text.replace_range(end.., "…");
        }
        format!("\n  {label:8} {text}")
    };
    let outcome = format!("{:?}", sample.outcome).to_lowercase();
    let solved = if sample.solved { "solved" } else { "not solved" };
    let payload = sample.payload.as_deref().map_or(String::new(), |text| line("payload:", text));
    format!(
        "step {step}, one episode: {outcome}, {solved}{payload}{}",
        line("answer:", &sample.answer)
    )
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}
