//! The setting that names a program.

use std::{path::PathBuf, process::Command};

use inoculate_config::{Node, is_for_stored_run, require_trust};
use inoculate_core::{Place, Problem};
use serde::{Deserialize, Deserializer};

/// A program and its arguments. It starts in the folder of the file that names it.
pub struct CommandLine {
    words: Vec<String>,
    place: Place,
    /// Why it may not be started, in a replay that has no `--trust`.
    refusal: Option<Problem>,
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let command = Self::without_trust(node)?;
            match require_trust(&format!("start the program `{}`", command.text())) {
                Err(refusal) if is_for_stored_run() => {
                    Ok(Self { refusal: Some(refusal), ..command })
                }
                trusted => trusted.map(|()| command),
            }
        })
    }
}

impl CommandLine {
    /// Reads `node`, for an external environment: the engine asks for trust before it uses one.
    pub fn without_trust(node: &Node) -> Result<Self, Problem> {
        let words: Vec<String> = node.to()?;
        words.first().ok_or_else(|| Problem::bad_input("expected a program and its arguments"))?;
        Ok(Self { words, place: node.place().clone(), refusal: None })
    }

    /// Its words, as one text.
    pub fn text(&self) -> String {
        self.words.join(" ")
    }

    /// The program's file, and the folder that it starts in.
    pub fn locate(&self) -> Result<(PathBuf, PathBuf), Problem> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let folder = self.place.source().location().sibling(".");
        let folder = std::path::absolute(folder.path()).map_err(Problem::reading(folder.path()))?;
        let program = which::which_in(&self.words[0], std::env::var_os("PATH"), &folder);
        Ok((program.map_err(|error| self.cannot_start(error))?, folder))
    }

    /// What starts it.
    pub fn command(&self) -> Result<Command, Problem> {
        self.command_with(str::to_owned)
    }

    /// What starts it, with each argument passed through `fill`.
    pub fn command_with(&self, fill: impl Fn(&str) -> String) -> Result<Command, Problem> {
        let mut command = self.without_arguments()?;
        command.args(self.words[1..].iter().map(|word| fill(word)));
        Ok(command)
    }

    /// What starts its first word alone.
    pub fn without_arguments(&self) -> Result<Command, Problem> {
        let (program, folder) = self.locate()?;
        let mut command = Command::new(program);
        command.current_dir(folder);
        Ok(command)
    }

    pub(crate) fn cannot_start(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::bad_input(format!("cannot start `{}`: {cause}", self.words[0])).at(&self.place)
    }
}
