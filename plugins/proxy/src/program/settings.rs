//! What a scenario says of its program.

use std::time::Duration;

use indexmap::IndexMap;
use inoculate_config::{Count, Node, Template};
use inoculate_core::Problem;
use inoculate_engine::extend::ProgramStart;
use inoculate_process::CommandLine;
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(rename = "Command")]
pub struct Settings {
    pub command: Words,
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
    /// The hosts that it reaches for anything but a model's reply.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// The keys in our own environment that it gets after all, such as one for a download.
    #[serde(default)]
    pub pass_env: Vec<String>,
}

impl Settings {
    pub fn workers(&self) -> usize {
        self.workers.map_or(16, |count| count.0)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.map_or(300, |seconds| seconds.0 as u64))
    }

    pub fn calls(&self) -> usize {
        self.calls.map_or(100, |count| count.0)
    }
}

/// A command, and the templates of its arguments.
pub struct Words {
    pub line: CommandLine,
    pub arguments: Vec<Template>,
}

impl Words {
    pub fn is_python_script(&self) -> bool {
        match &self.arguments[..] {
            [first, _, ..] if first.source() == "-m" => true,
            [first, ..] => first.source().ends_with(".py"),
            [] => false,
        }
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let Some((_, arguments)) = node.items().split_first() else {
                return Err(Problem::bad_input(
                    r#"expected a list of words, as in ["python3", "team.py", "{{ request }}"]"#,
                ));
            };
            let arguments =
                arguments.iter().map(|word| word.to::<Template>()?.only_using(ProgramStart::NAMES));
            Ok(Self { line: node.to()?, arguments: arguments.collect::<Result<_, _>>()? })
        })
    }
}
