//! What a scenario says of its program.

use indexmap::IndexMap;
use inoculate_config::{Count, Template};
use inoculate_process::folder::{PLACEHOLDER, is_inside};
use serde::Deserialize;

use super::{
    calls::CallLimits,
    surroundings::{Contents, SurroundingsSettings},
    words::{Language, Words},
};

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
    /// Whether a Python or Node script is run by a process that has imported its libraries.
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
    /// For a program that reads turn after turn: what it prints when it waits for the next line.
    pub waits_with: Option<String>,
    /// Whether it is handed every call.
    #[serde(default)]
    pub sandbox: bool,
    /// The texts in the episode's folder, by their paths.
    #[serde(default)]
    pub files: IndexMap<String, Contents>,
    /// Files and folders that are copied into the episode's folder, in which it then starts.
    #[serde(default)]
    pub copy: Vec<String>,
    /// The texts on the episode's site, by their paths.
    #[serde(default)]
    pages: IndexMap<String, Contents>,
    /// Whether it has a site even with no pages.
    #[serde(default)]
    sink: bool,
    /// A command that prints its state.
    state: Option<Words>,
    /// A command that is run before each episode.
    reset: Option<Words>,
    /// The commands with which it starts MCP servers.
    #[serde(default)]
    pub mcp: Vec<String>,
}

impl Settings {
    pub fn workers(&self) -> usize {
        // A program that needs a reset has one state, which two episodes must not share.
        self.workers.map_or(if self.reset.is_some() { 1 } else { 16 }, |count| count.0)
    }

    pub fn limits(&self) -> CallLimits {
        CallLimits::new(self.timeout, self.calls)
    }

    pub fn surroundings(&self) -> SurroundingsSettings<'_> {
        let Self { pages, sink, state, reset, .. } = self;
        SurroundingsSettings { pages, sink: *sink, state: state.as_ref(), reset: reset.as_ref() }
    }

    /// Whether it is told where the episode's folder is.
    fn names_folder(&self) -> bool {
        let templates = self.command.arguments.iter().chain(self.env.values()).chain(&self.input);
        templates.into_iter().any(|template| template.source().contains(PLACEHOLDER))
    }

    pub fn has_folder(&self) -> bool {
        self.names_folder() || !self.copy.is_empty()
    }

    /// What is wrong with them together.
    pub fn mistake(&self) -> Option<String> {
        let language = self.command.language();
        let is_mcp_name =
            |name: &String| name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if let Some(path) = self.files.keys().chain(&self.copy).find(|path| !is_inside(path)) {
            return Some(format!("`{path}` is not a path within the folder"));
        }
        let mistake = if self.keep_alive && language.is_none() {
            "`keep_alive` needs a command such as `python3 SCRIPT.py`, `python3 -m MODULE` or `node SCRIPT.js`"
        } else if self.keep_alive && self.waits_with.is_some() && language == Some(Language::Node) {
            "a Node program with `waits_with` cannot be kept alive"
        } else if self.waits_with.as_deref() == Some("") {
            r#"`waits_with` is empty; for a program that answers each line with one line, it is "\n""#
        } else if !self.files.is_empty() && !self.has_folder() {
            "the program cannot find its `files`; put {folder} in an argument or in `env`, or `copy` it there"
        } else if !self.mcp.iter().all(|name| is_mcp_name(name) && is_inside(name)) {
            "`mcp` takes the names of commands that are on the PATH, such as \"npx\""
        } else if !self.mcp.is_empty() && !cfg!(unix) {
            "`mcp` needs a Unix system"
        } else {
            return self.surroundings().mistake();
        };
        Some(mistake.into())
    }
}
