//! What a scenario says of an MCP server.

use std::{path::Path, process::Command, time::Duration};

use indexmap::IndexMap;
use inoculate_config::{Count, Node, Placed, StateTemplate};
use inoculate_core::Problem;
use inoculate_process::{CommandLine, folder::PLACEHOLDER};
use reqwest::Url;
use serde::{Deserialize, Deserializer, de::Error};

/// The variables that MCP's official clients give a server. Any other may hold a secret.
#[cfg(not(windows))]
const INHERITED: &[&str] = &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];
#[cfg(windows)]
const INHERITED: &[&str] = &[
    "APPDATA",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];

#[derive(Deserialize)]
#[serde(remote = "Self")]
pub struct Mcp {
    pub server: Server,
    #[serde(default)]
    pub sandbox: bool,
    /// The texts in the episode's folder, by their paths.
    pub files: Option<Placed<StateTemplate>>,
    #[serde(default)]
    env: IndexMap<String, String>,
    /// The variables of our own environment that the server gets too.
    #[serde(default)]
    pass_env: Vec<String>,
    /// The environment variable that holds a bearer token.
    key_env: Option<Placed<String>>,
    /// A tool that is called before each episode, and that no agent has.
    pub reset: Option<String>,
    /// Goes before the name of each tool.
    #[serde(default)]
    pub prefix: String,
    pub sessions: Option<Count<1_024>>,
    #[serde(default = "crate::program::default_timeout")]
    timeout_seconds: Count<86_400>,
}

pub enum Server {
    Stdio(CommandLine),
    Http(Url),
}

impl<'de> Deserialize<'de> for Server {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let Some(text) = node.text() else {
                return CommandLine::without_trust(node).map(Self::Stdio);
            };
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            match url {
                Some(url) if url.authority().contains('@') => {
                    Err(Problem::bad_input("an address may hold no key; name it in `key_env`"))
                }
                Some(url) => Ok(Self::Http(url)),
                None => Err(Problem::bad_input(
                    r#"expected ["program", "argument"], or an address such as "http://localhost:8000/mcp""#,
                )),
            }
        })
    }
}

impl<'de> Deserialize<'de> for Mcp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mcp = Self::deserialize(deserializer)?;
        let has_variables = !(mcp.env.is_empty() && mcp.pass_env.is_empty());
        let mistake = match mcp.server {
            Server::Http(_) if has_variables || mcp.files.is_some() => {
                "`env`, `pass_env` and `files` are for a server that is started as a program"
            }
            Server::Stdio(_) if mcp.key_env.is_some() => {
                "`key_env` is for a server at an address; a program takes `pass_env`"
            }
            _ if mcp.files.is_some() && !mcp.has_folder() => {
                "the server cannot find its `files`; put {folder} in an argument or in `env`"
            }
            _ => return Ok(mcp),
        };
        Err(D::Error::custom(mistake))
    }
}

impl Mcp {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.0 as u64)
    }

    /// A server that needs a reset has one state, which two episodes must not share.
    pub fn sessions(&self) -> usize {
        self.sessions.map_or(if self.reset.is_some() { 1 } else { 8 }, |count| count.0)
    }

    pub fn has_folder(&self) -> bool {
        matches!(&self.server, Server::Stdio(command) if command.text().contains(PLACEHOLDER))
            || self.env.values().any(|value| value.contains(PLACEHOLDER))
    }

    /// What starts the server. A tool that prints its environment must not put a key in a record.
    pub fn command(&self, line: &CommandLine, folder: Option<&Path>) -> Result<Command, Problem> {
        let folder = folder.unwrap_or(Path::new("")).to_string_lossy();
        let fill = |text: &str| text.replace(PLACEHOLDER, &folder);
        let mut command = line.command_with(fill)?;
        let passed = INHERITED.iter().copied().chain(self.pass_env.iter().map(String::as_str));
        command.env_clear().envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.env.iter().map(|(name, value)| (name, fill(value))));
        Ok(command)
    }

    pub fn key(&self) -> Result<Option<String>, Problem> {
        let read = |name: &Placed<String>| {
            let key = std::env::var(&name.value).ok().filter(|key| !key.trim().is_empty());
            let unset =
                || Problem::bad_input("this environment variable is not set").at(&name.place);
            key.map(|key| key.trim().to_owned()).ok_or_else(unset)
        };
        self.key_env.as_ref().map(read).transpose()
    }

    /// The secrets that the server was given.
    pub fn secrets(&self) -> Vec<String> {
        let names = self.pass_env.iter().chain(self.key_env.as_deref());
        let values = names.filter_map(|name| Some(std::env::var(name).ok()?.trim().to_owned()));
        // A shorter value is no key, and striking it out would garble the results.
        values.filter(|value| value.len() >= 8).collect()
    }
}
