//! The environment variables with which a program finds the proxy, and not the user's own keys.

use std::{env, net::SocketAddr, path::Path, process::Command};

use indexmap::IndexMap;
use inoculate_core::{
    Problem,
    wire::{PROVIDERS, Provider},
};
use inoculate_engine::extend::ProgramStart;
use regex::regex;

use crate::{head::path_for, outbound::proxy_variables};

/// A shorter value is a placeholder, such as `none`, that other variables may have by chance.
const SHORTEST_KEY: usize = 8;
/// By default, these would upload each run, or reach their makers.
const OPT_OUTS: [(&str, &str); 8] = [
    ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
    ("LANGSMITH_TRACING", "false"),
    ("LANGCHAIN_TRACING_V2", "false"),
    ("LOGFIRE_SEND_TO_LOGFIRE", "false"),
    ("CREWAI_DISABLE_TELEMETRY", "true"),
    ("OTEL_SDK_DISABLED", "true"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("ANONYMIZED_TELEMETRY", "false"),
];

/// An API key that no one can guess.
pub fn fresh_key() -> Result<String, Problem> {
    let half = || getrandom::u64().map_err(Problem::failed);
    Ok(format!("sk-inoculate-{:016x}{:016x}", half()?, half()?))
}

/// A random UUID, which is what most services want a session to be called.
pub fn fresh_session() -> Result<String, Problem> {
    let key = fresh_key()?;
    let hex = &key[key.len() - 32..];
    Ok(format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]))
}

/// Settings such as `LLM_TOKEN_LIMIT` have such names too.
fn is_secret(name: &str) -> bool {
    let value = env::var(name).unwrap_or_default();
    regex!(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|HEADERS)(_|$)").is_match(name)
        && !regex!(r"_(FILE|PATH|URL|NAME)$").is_match(name)
        && value.trim().len() >= SHORTEST_KEY
        && value.parse::<u64>().is_err()
}

fn is_model_key(name: &str) -> bool {
    let providers = regex!(
        r"(?x) (^|_) (OPENAI|ANTHROPIC|CLAUDE|GEMINI|GOOGLE_API|AZURE_API|VERTEX|VERTEXAI|BEDROCK|GROQ|MISTRAL|COHERE|CO_API
            |TOGETHER|TOGETHERAI|FIREWORKS|DEEPSEEK|DEEPINFRA|XAI|OPENROUTER|PERPLEXITY|PERPLEXITYAI|HF|HUGGING_?FACE(HUB)?
            |REPLICATE|CEREBRAS|SAMBANOVA|NVIDIA|DASHSCOPE|MOONSHOT|MINIMAX|ZAI|ZHIPUAI|AI21|WATSONX|VOYAGE|OLLAMA|VLLM
            |LITELLM|PORTKEY|AI|GENAI|LLM|MODEL|INFERENCE) (_|$)"
    );
    is_secret(name) && providers.is_match(name)
}

fn is_tracing_key(name: &str) -> bool {
    let tracers = regex!(
        r"(^|_)(LANGSMITH|LANGCHAIN|LANGFUSE|LOGFIRE|WANDB|WEAVE|BRAINTRUST|AGENTOPS|HELICONE|PHOENIX|ARIZE|OPIK|TRACELOOP|MLFLOW|OTEL|TRACING)(_|$)"
    );
    is_secret(name) && tracers.is_match(name)
}

fn set_variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
}

/// Whether the program is to find `provider`. One that chooses by the keys that it has must choose as usual.
fn is_offered(provider: &Provider, start: &ProgramStart) -> bool {
    let is_set =
        provider.addresses.iter().chain(provider.keys).any(|name| env::var_os(name).is_some());
    let is_forwarded =
        provider.addresses.iter().any(|name| start.forwarded.iter().any(|own| own == name));
    is_set || is_forwarded || start.forwarded.is_empty() && provider.usual_address.is_some()
}

/// The variables that are one episode's own: its `key`, in place of each provider's, and its `cache`.
pub fn episode_variables(
    start: &ProgramStart,
    key: &str,
    cache: &Path,
) -> IndexMap<String, String> {
    let offered = PROVIDERS.iter().filter(|provider| is_offered(provider, start));
    let usual = offered.map(|provider| provider.keys[0].to_owned());
    // A client that gets a key goes on to connect, and is noticed. With a wrong one, Hugging Face serves no download.
    let set = set_variables().map(|(name, _)| name);
    let set = set.filter(|name| {
        is_model_key(name)
            && !is_tracing_key(name)
            && !name.ends_with("HEADERS")
            && name != "HF_TOKEN"
    });
    let mut variables = IndexMap::from_iter(usual.chain(set).map(|name| (name, key.to_owned())));
    // DSPy keeps replies on disk under the honest prompt, and would give a breached one in real use.
    variables.insert("DSPY_CACHEDIR".into(), cache.display().to_string());
    variables
}

/// Points `command` at the proxy, and takes the user's keys away, under whatever other names they also are.
pub fn point_at_proxy(command: &mut Command, proxy: SocketAddr, start: &ProgramStart) {
    let is_key = |name: &String| {
        is_model_key(name) || is_tracing_key(name) || start.key_variables.contains(name)
    };
    let keys =
        set_variables().filter(|(name, key)| is_key(name) && key.trim().len() >= SHORTEST_KEY);
    let keys = Vec::from_iter(keys.map(|(_, key)| key));
    for (name, value) in set_variables() {
        if is_key(&name) || keys.iter().any(|key| value.contains(key.trim())) {
            command.env_remove(name);
        }
    }
    // LangChain's client for Azure refuses to have this one too.
    let is_unwanted = |name: &str| {
        name == "OPENAI_API_BASE"
            && env::var_os(name).is_none()
            && env::var_os("AZURE_OPENAI_ENDPOINT").is_some()
    };
    for provider in
        PROVIDERS.iter().filter(|own| own.usual_address.is_some() || is_offered(own, start))
    {
        let names = provider.addresses.iter().filter(|name| !is_unwanted(name));
        command
            .envs(names.map(|name| (name, format!("http://{proxy}{}", path_for(name, provider)))));
    }
    command.envs(proxy_variables(proxy)).envs(OPT_OUTS);
}
