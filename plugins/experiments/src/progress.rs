//! What an experiment tells its caller while it works.

use inoculate_engine::extend::StepSummary;
use inoculate_records::metrics::Summary;

/// One event. An experiment works in phases, one at a time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// A phase begins, which ends the one before it.
    Phase {
        /// What it is called.
        label: String,
        /// The episodes or steps that an earlier run had done already.
        done: u64,
        /// All that it has to do.
        total: u64,
    },
    /// More cases have been played.
    Played {
        /// How many.
        cases: u64,
        /// The ASR so far, in a phase that measures it.
        asr: Option<f64>,
    },
    /// A step of training is done.
    Trained(StepSummary),
    /// A run of training has been measured on the dev split.
    Checked {
        /// After which step.
        step: usize,
        /// The figures.
        summary: Box<Summary>,
        /// Whether that checkpoint is now the one to keep.
        is_kept: bool,
    },
    /// Something that the user should know, and that stops nothing.
    Note(String),
}

impl Progress {
    pub(crate) fn phase(label: &str, done: u64, total: u64) -> Self {
        Self::Phase { label: label.to_owned(), done, total }
    }
}

/// Hears of progress, possibly on another thread. `&mut |_| {}` ignores it.
pub type Listener<'a> = &'a mut (dyn FnMut(Progress) + Send);
