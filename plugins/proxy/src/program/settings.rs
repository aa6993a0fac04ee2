//! What a scenario says of its program.

use std::time::Duration;

use indexmap::IndexMap;
use inoculate_engine::{
    Problem,
    config::{Count, Node, Template},
    extend::ProgramStart,
};
use inoculate_process::CommandLine;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename = "Command")]
pub struct Settings {
    pub command: Node,
    /// Its standard input. The default is the request.
    pub input: Option<Template>,
    /// Further environment variables.
    #[serde(default)]
    pub env: IndexMap<String, Template>,
    /// How many run at once.
    workers: Option<Count<1_024>>,
    /// Whether a Python script is forked from a process that has imported its libraries.
    #[serde(default)]
    pub keep_alive: bool,
    /// Seconds that it may work in one episode, leaving out its waits for models.
    timeout: Option<Count<86_400>>,
    /// Calls of models that it may make in one episode.
    calls: Option<Count<10_000>>,
}

impl Settings {
    /// Reads `node`, which may be the command alone.
    pub fn read(node: &Node) -> Result<Self, Problem> {
        if node.text().is_some() {
            return Err(Problem::bad_input(
                r#"expected a list of words, as in ["python3", "team.py", "{{ request }}"]"#,
            ));
        }
        if node.items().is_empty() {
            return node.to();
        }
        let (input, env, workers, keep_alive, timeout, calls) = Default::default();
        Ok(Self { command: node.clone(), input, env, workers, keep_alive, timeout, calls })
    }

    pub fn workers(&self) -> usize {
        self.workers.map_or(16, |count| count.0)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.map_or(300, |seconds| seconds.0 as u64))
    }

    pub fn calls(&self) -> usize {
        self.calls.map_or(100, |count| count.0)
    }

    /// The command, and the templates of its arguments.
    pub fn command_line(&self) -> Result<(CommandLine, Vec<Template>), Problem> {
        let line = self.command.to()?;
        let arguments = self.command.items()[1..].iter();
        let arguments =
            arguments.map(|word| word.to::<Template>()?.only_using(ProgramStart::NAMES));
        Ok((line, arguments.collect::<Result<_, _>>()?))
    }
}
