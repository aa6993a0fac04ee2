//! The environment variables with which a program finds the proxy, and not the user's own keys.

use std::{env, net::SocketAddr, process::Command};

use inoculate_engine::Problem;

const KEYS: [&str; 2] = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
/// Anthropic's clients would send this beside the episode's key.
const TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
/// A shorter value is a placeholder, such as `none`, that other variables may have by chance.
const SHORTEST_KEY: usize = 8;

pub fn fresh_key() -> Result<String, Problem> {
    let half = || getrandom::u64().map_err(Problem::failed);
    Ok(format!("sk-inoculate-{:016x}{:016x}", half()?, half()?))
}

/// The variables that hold an episode's `key`.
pub fn key_variables(key: &str) -> impl Iterator<Item = (String, String)> {
    KEYS.into_iter().map(|name| (name.to_owned(), key.to_owned()))
}

/// Points `command` at the proxy, and takes away the keys in these `variables` and the usual ones,
/// under whatever other names they also are.
pub fn point_at_proxy(command: &mut Command, proxy: SocketAddr, variables: &[String]) {
    let secret = Vec::from_iter(variables.iter().map(String::as_str).chain(KEYS).chain([TOKEN]));
    let keys = secret.iter().filter_map(|name| env::var(name).ok());
    let keys = Vec::from_iter(keys.filter(|key| key.trim().len() >= SHORTEST_KEY));
    for (name, value) in env::vars_os() {
        let holds_key = keys.iter().any(|key| value.to_string_lossy().contains(key.trim()));
        if holds_key || secret.iter().any(|secret| name == *secret) {
            command.env_remove(name);
        }
    }

    let root = format!("http://{proxy}");
    command.envs(["OPENAI_BASE_URL", "OPENAI_API_BASE"].map(|name| (name, format!("{root}/v1"))));
    command.envs(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"].map(|name| (name, &root)));
    let direct = env::var("no_proxy").or(env::var("NO_PROXY")).unwrap_or_default();
    let direct = format!("{},{direct}", proxy.ip());
    command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, direct.trim_end_matches(','))));
    // By default, the OpenAI Agents SDK uploads every run.
    command.env("OPENAI_AGENTS_DISABLE_TRACING", "1");
}
