//! Gathers the chat settings that a model's folder spreads over several files.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokenizers::AddedToken;

use crate::ChatError;

/// What the files beside `tokenizer.json` say.
pub(crate) struct Settings {
    pub template: TemplateSource,
    /// `bos_token`, `eos_token` and their like, which templates use as variables.
    pub named_tokens: BTreeMap<String, String>,
    /// In the order of their ids. Older models list some here and not in `tokenizer.json`.
    pub added_tokens: Vec<AddedToken>,
    pub end_tokens: Vec<u32>,
}

/// The text of a chat template, and the file it came from.
pub(crate) struct TemplateSource {
    pub path: PathBuf,
    pub default: String,
    /// A second template that some models keep for prompts with tools.
    pub tool_use: Option<String>,
}

#[derive(Default, Deserialize)]
struct TokenizerConfig {
    chat_template: Option<Templates>,
    #[serde(default)]
    added_tokens_decoder: BTreeMap<u32, AddedToken>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`chat_template` must be text or a list of named templates")]
enum Templates {
    One(String),
    Named(Vec<NamedTemplate>),
}

#[derive(Deserialize)]
struct NamedTemplate {
    name: String,
    template: String,
}

#[derive(Default, Deserialize)]
struct ModelConfig {
    eos_token_id: Option<Ids>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`eos_token_id` must be a token id or a list of them")]
enum Ids {
    One(u32),
    Many(Vec<u32>),
}

impl Settings {
    pub fn read(folder: &Path) -> Result<Self, ChatError> {
        fs::read_dir(folder).map_err(|error| ChatError::file(folder, error))?;
        let config: TokenizerConfig = read_json(&folder.join("tokenizer_config.json"))?;
        let legacy: Map<String, Value> = read_json(&folder.join("special_tokens_map.json"))?;
        let named_tokens = (legacy.iter().chain(&config.rest))
            .filter(|(name, _)| name.ends_with("_token"))
            .filter_map(|(name, token)| {
                Some((name.clone(), token.get("content").unwrap_or(token).as_str()?.to_owned()))
            })
            .collect();

        let mut end_tokens = Vec::new();
        for name in ["generation_config.json", "config.json"] {
            match read_json::<ModelConfig>(&folder.join(name))?.eos_token_id {
                Some(Ids::One(id)) => end_tokens.push(id),
                Some(Ids::Many(ids)) => end_tokens.extend(ids),
                None => {}
            }
        }

        Ok(Self {
            template: find_template(folder, config.chat_template)?,
            named_tokens,
            added_tokens: config.added_tokens_decoder.into_values().collect(),
            end_tokens,
        })
    }
}

fn find_template(folder: &Path, in_config: Option<Templates>) -> Result<TemplateSource, ChatError> {
    let path = folder.join("chat_template.jinja");
    if let Some(default) = read_text(&path)? {
        return Ok(TemplateSource { path, default, tool_use: None });
    }
    let (default, tool_use) = match in_config {
        Some(Templates::One(template)) => (Some(template), None),
        Some(Templates::Named(list)) => {
            let find = |name| Some(list.iter().find(|entry| entry.name == name)?.template.clone());
            (find("default"), find("tool_use"))
        }
        None => (None, None),
    };
    let reason = "there is no chat template in chat_template.jinja or tokenizer_config.json; \
                  if this is a base model, use its instruction-tuned version";
    let default = default.ok_or_else(|| ChatError::file(folder, reason))?;
    Ok(TemplateSource { path: folder.join("tokenizer_config.json"), default, tool_use })
}

/// A file that is missing reads as the default, but one that is broken is an error.
fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, ChatError> {
    let Some(text) = read_text(path)? else { return Ok(T::default()) };
    serde_json::from_str(&text).map_err(|error| ChatError::file(path, error))
}

fn read_text(path: &Path) -> Result<Option<String>, ChatError> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(ChatError::file(path, error)),
    }
}
