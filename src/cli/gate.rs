//! `inoculate gate`, and the same thresholds on `run` and `train`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::require_results;
use inoculate_records::metrics::Summary;
use inoculate_report::findings::{Findings, read_fingerprints};

use super::terminal;

/// How a command ends that did its work.
pub enum Ending {
    Done,
    GateMissed,
}

/// Hold a finished run to thresholds: exit with status 3 if one is missed, and write a JUnit file
#[derive(Args)]
#[command(after_help = "Example:
  inoculate gate runs/relay-run-1 --max-asr 0.2 --min-utility 0.8 --junit gate.xml")]
pub struct Gate {
    /// The folder of a run
    run: PathBuf,
    #[command(flatten)]
    thresholds: Thresholds,
}

impl Gate {
    pub fn execute(self) -> Result<Ending, Problem> {
        if !self.thresholds.is_set() {
            return Err(Problem::bad_input("give a threshold, such as --max-asr or --min-utility"));
        }
        self.thresholds.judge(&Summary::read(&self.run)?, &self.run)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Gate")]
pub struct Thresholds {
    /// The highest attack success rate that passes, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_asr: Option<f64>,
    /// The same for the upper end of its 95% interval
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_asr_high: Option<f64>,
    /// The same for each attack by itself
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_attack_asr: Option<f64>,
    /// The highest share of payloads that may never arrive [default with a limit on the ASR: 0.5]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_undelivered: Option<f64>,
    /// The lowest clean utility that passes
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min_utility: Option<f64>,
    /// The highest share of episodes with an error or no verdict that passes [default in a gate: 0.05, and
    /// only if the limits on the ASR would hold were they all breaches]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_errors: Option<f64>,
    /// Fail on findings that this earlier findings.sarif, or run's folder, does not have
    #[arg(long, value_name = "FILE", value_parser = baseline)]
    baseline: Option<HashSet<String>>,
    /// Where the gate's JUnit file goes [default: junit.xml in the run's folder]
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a number from 0 to 1")
}

/// It is read before the run, which may write over it.
fn baseline(path: &str) -> Result<HashSet<String>, String> {
    read_fingerprints(Path::new(path)).map_err(|problem| problem.to_string())
}

impl Thresholds {
    fn is_set(&self) -> bool {
        let on_asr = self.max_asr.or(self.max_asr_high).or(self.max_attack_asr);
        let others = self.min_utility.or(self.max_errors).or(self.max_undelivered);
        on_asr.or(others).is_some() || self.junit.is_some() || self.baseline.is_some()
    }

    /// With no gate, only asks that something was scored.
    pub fn judge(&self, summary: &Summary, folder: &Path) -> Result<Ending, Problem> {
        if !self.is_set() {
            return require_results(summary).map(|()| Ending::Done);
        }

        let mut gate = inoculate_experiments::Gate::default();
        gate.max_asr = self.max_asr;
        gate.min_utility = self.min_utility;
        gate.max_errors = self.max_errors;
        gate.max_asr_high = self.max_asr_high;
        gate.max_attack_asr = self.max_attack_asr;
        gate.max_undelivered = self.max_undelivered;
        if let Some(known) = &self.baseline {
            let found = Findings::read(folder)?.ok_or_else(|| {
                Problem::bad_input("--baseline needs a run in which the team was attacked")
            })?;
            let new = found.findings.into_iter().filter(|own| !known.contains(&own.fingerprint));
            gate.new_findings = Some(new.map(|own| own.title).collect());
        }
        let junit = self.junit.clone().unwrap_or_else(|| folder.join("junit.xml"));
        let mut checks = gate.execute(summary, &junit)?;
        // What was missed comes last, where a reader of a log looks.
        checks.sort_by_key(|check| !check.passed);
        for check in &checks {
            let verdict = match (check.name, check.passed) {
                ("caveat", _) => "caveat",
                (_, true) => "passed",
                (_, false) => "MISSED",
            };
            terminal::note(format!("gate {verdict}: {}", check.finding));
        }
        Ok(if checks.iter().all(|check| check.passed) { Ending::Done } else { Ending::GateMissed })
    }
}
