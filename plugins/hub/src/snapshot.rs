//! Which files make a model, whether a folder has them all, and how to fetch those it lacks.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use serde::Deserialize;

use crate::{
    HubError, blob,
    cache::Cache,
    client::Client,
    id::{ModelId, is_plain_name},
    progress::Progress,
    settings::Settings,
};

const CONFIG: &str = "config.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const TOKENIZER: [&str; 2] = ["tokenizer.json", TOKENIZER_CONFIG];
const TEMPLATE: &str = "chat_template.jinja";
const OPTIONAL: [&str; 3] = ["generation_config.json", TEMPLATE, "special_tokens_map.json"];
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// Whether `folder` holds a whole chat model.
pub(crate) fn is_complete(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_file();
    let has_shards = || shards(folder).is_ok_and(|shards| shards.iter().all(|name| has(name)));
    // Another tool may have fetched only the JSON files and the weights, and left the template out.
    let has_inline_template = || {
        fs::read_to_string(folder.join(TOKENIZER_CONFIG))
            .is_ok_and(|text| text.contains("\"chat_template\""))
    };
    has(CONFIG)
        && TOKENIZER.into_iter().all(has)
        && (has(TEMPLATE) || has_inline_template())
        && (has(WEIGHTS) || has_shards())
}

/// Downloads what the cache lacks of a model, and returns its commit.
pub(crate) fn download(
    settings: &Settings,
    cache: &Cache,
    id: &ModelId,
) -> Result<String, HubError> {
    let client = &Client::new(settings, id);
    let config = client.describe(&id.revision, CONFIG)?.ok_or_else(|| client.not_found())?;
    // All else is asked for by commit, so that a push meanwhile cannot mix two versions.
    let commit = config.commit.clone();
    let unusable = |reason| HubError::Unusable { model: id.to_string(), reason };
    let optional = |name: &str| client.describe(&commit, name);
    let required =
        |name: &str| optional(name)?.ok_or_else(|| unusable(format!("it has no {name}")));

    // Optional files come first: a download that is cut short must not look complete without them.
    let mut files = Vec::new();
    for name in OPTIONAL {
        files.extend(optional(name)?);
    }
    files.push(config);
    for name in TOKENIZER {
        files.push(required(name)?);
    }
    if let Some(weights) = optional(WEIGHTS)? {
        files.push(weights);
    } else {
        let index =
            optional(INDEX)?.ok_or_else(|| unusable("it has no safetensors weights".into()))?;
        blob::fetch(client, cache, &index, &mut Progress::hidden())?;
        for name in shards(&cache.snapshot(&commit)).map_err(unusable)? {
            files.push(required(&name)?);
        }
    }

    let mut progress = if files.iter().all(|file| blob::is_cached(cache, file)) {
        Progress::hidden()
    } else {
        let bytes = files.iter().map(|file| file.size).fold(0, u64::saturating_add);
        Progress::announce(id, bytes, settings.progress_bar)
    };
    for file in &files {
        blob::fetch(client, cache, file, &mut progress)?;
    }
    cache.set_commit(&id.revision, &commit)?;
    Ok(commit)
}

/// The files that the index in `folder` names, or what is wrong with it.
fn shards(folder: &Path) -> Result<BTreeSet<String>, String> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    let bytes = fs::read(folder.join(INDEX)).map_err(|error| format!("{INDEX}: {error}"))?;
    let index: Index =
        serde_json::from_slice(&bytes).map_err(|error| format!("{INDEX}: {error}"))?;
    let names: BTreeSet<String> = index.weight_map.into_values().collect();
    match names.iter().find(|name| !(is_plain_name(name) && name.ends_with(".safetensors"))) {
        Some(name) => {
            Err(format!("{INDEX} names {name:?}, which is no safetensors file beside it"))
        }
        None if names.is_empty() => Err(format!("{INDEX} names no files")),
        None => Ok(names),
    }
}
