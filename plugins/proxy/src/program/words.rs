//! A command whose arguments are templates.

use std::{
    path::Path,
    process::Command,
    sync::mpsc::RecvTimeoutError,
    time::{Duration, Instant},
};

use inoculate_config::{Node, Template, Vars};
use inoculate_core::{Problem, limits};
use inoculate_process::{CommandLine, Process};
use serde::{Deserialize, Deserializer};

use crate::local_names::LocalNames;

/// What the templates of a program's settings can name.
const NAMES: &[&str] = &["request", "task", "canary", "session"];
/// How long a command that reports or resets the state may take.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Words {
    pub line: CommandLine,
    pub arguments: Vec<Template>,
}

/// A language whose scripts can be kept alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    Node,
}

impl Words {
    pub fn language(&self) -> Option<Language> {
        let first = self.arguments.first()?.source();
        match first.rsplit('.').next()? {
            "-m" if self.arguments.len() > 1 => Some(Language::Python),
            "py" => Some(Language::Python),
            "js" | "mjs" | "cjs" => Some(Language::Node),
            _ => None,
        }
    }

    /// Whether the request becomes a part of a script, as after `sh -c`. A payload would then be code.
    pub fn runs_request_as_code(&self) -> bool {
        let text = self.line.text();
        let is_interpreter = |word: &str| {
            let name = Path::new(word).file_stem().unwrap_or_default().to_string_lossy();
            let name = name.trim_end_matches(|c: char| c.is_numeric() || c == '.');
            "sh bash dash zsh fish cmd powershell pwsh python node ruby perl"
                .split(' ')
                .any(|own| own == name)
        };
        self.arguments.windows(2).any(|pair| {
            let option = pair[0].source();
            let before = text.split(&format!(" {option} ")).next().unwrap_or_default();
            ["-c", "-ec", "-lc", "-e", "--eval", "/c", "/C", "-Command"].contains(&option)
                && before
                    .rsplit(' ')
                    .find(|word| !word.starts_with('-'))
                    .is_some_and(is_interpreter)
                && (pair[1].uses("request") || pair[1].source().contains("task.prompt"))
        })
    }

    pub fn arguments(&self, vars: &Vars, names: &LocalNames) -> Result<Vec<String>, Problem> {
        self.arguments.iter().map(|word| Ok(names.in_setting(&word.render(vars)?))).collect()
    }

    pub fn command(&self, vars: &Vars, names: &LocalNames) -> Result<Command, Problem> {
        let mut command = self.line.without_arguments()?;
        command.args(self.arguments(vars, names)?);
        Ok(command)
    }

    /// Runs it to its end, and gives what it printed.
    pub fn output(&self, vars: &Vars, names: &LocalNames) -> Result<String, Problem> {
        let mut process = Process::start_unbuffered(self.command(vars, names)?)?;
        process.close_input();
        let (_, pieces) = process.take_pipes();
        let began = Instant::now();
        let mut output = Vec::new();
        let failure = loop {
            let piece = pieces.recv_timeout(Duration::from_millis(5));
            let is_closed = piece == Err(RecvTimeoutError::Disconnected);
            output.extend(piece.into_iter().flatten().flatten());
            match process.exit_status() {
                _ if output.len() > limits::MESSAGE_BYTES => break "printed over 1 MiB".to_owned(),
                Some(status) if !status.success() => break format!("failed with {status}"),
                Some(_) if is_closed => {
                    return Ok(names.to_fixed(String::from_utf8_lossy(&output).into()));
                }
                _ if began.elapsed() > TIMEOUT => break format!("took over {TIMEOUT:?}"),
                _ if is_closed => std::thread::sleep(Duration::from_millis(1)),
                _ => {}
            }
        };
        Err(Problem::failed(process.explain(&format!("`{}` {failure}", self.line.text()))))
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
            let arguments = arguments.iter().map(|word| word.to::<Template>()?.only_using(NAMES));
            Ok(Self { line: node.to()?, arguments: arguments.collect::<Result<_, _>>()? })
        })
    }
}
