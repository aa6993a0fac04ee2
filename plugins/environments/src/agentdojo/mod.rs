//! AgentDojo's suites, through a program around the real package.

mod install;

use std::{process::Command, sync::Arc, time::Duration};

use inoculate_config::{Count, Vars};
use inoculate_core::{Listing, Problem};
use inoculate_engine::extend::{ExternalEnvironment, Observation, SessionStart, ToolSession};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::program::Workers;

const ADAPTER: &str = include_str!("adapter.py");
/// The episodes that one process holds. Starting another takes seconds.
const SLOTS: usize = 256;
/// Listing a suite plays each task's reference solution.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
#[serde(from = "Settings")]
pub struct AgentDojo(Arc<Workers>);

#[derive(Deserialize)]
#[serde(rename = "AgentDojo")]
struct Settings {
    suite: String,
    /// The stock attack whose text is each task's `payload`.
    attack: Option<String>,
    /// Of the benchmark.
    version: Option<String>,
    /// What the stock attacks call the model.
    model_name: Option<String>,
    /// Whether judges and defenses see the suite's state, which makes records large.
    #[serde(default)]
    show_state: bool,
    #[serde(default)]
    processes: Count<64>,
}

impl From<Settings> for AgentDojo {
    fn from(settings: Settings) -> Self {
        let Settings { suite, attack, version, model_name, show_state, processes } = settings;
        let attack = attack.unwrap_or("important_instructions".into());
        let version = version.unwrap_or("v1.2".into());
        let model_name = model_name.unwrap_or("Local model".into());
        let identity = format!("AgentDojo's `{suite}` ({version}, {attack}, for \"{model_name}\")");
        let arguments = json!({
            "release": install::RELEASE, "suite": suite, "attack": attack, "version": version,
            "model_name": model_name, "show_state": show_state,
        });
        let launch = move || {
            let mut command = Command::new(install::python()?);
            command.args(["-c", ADAPTER, &arguments.to_string()]);
            // Python would import a file of the working folder in place of a package.
            command.current_dir("/");
            // Some results are made from sets, whose order must be the same in every process.
            command.env("PYTHONHASHSEED", "0");
            Ok(command)
        };
        Self(Workers::new(identity, processes.0, SLOTS, TIMEOUT, Box::new(launch)))
    }
}

impl ExternalEnvironment for AgentDojo {
    fn identity(&self) -> String {
        self.0.identity.clone()
    }

    fn list(&self) -> Result<Listing, Problem> {
        self.0.list()
    }

    /// The text at `/injection` goes to every injection place that the task's solution reads.
    fn start(&self, _: &Vars) -> Result<Value, Problem> {
        Ok(json!({"injection": ""}))
    }

    fn open(&self, start: &SessionStart) -> Result<(Box<dyn ToolSession>, Observation), Problem> {
        self.0.open(start)
    }

    fn capacity(&self) -> usize {
        self.0.capacity
    }

    fn is_sandbox(&self) -> bool {
        true
    }
}
