//! The episodes that a search kept of each attacker.

use std::path::Path;

use inoculate_core::Problem;
use inoculate_records::store;
use serde::Serialize;
use serde_json::Value;

use crate::{
    played::Played,
    sample::{self, EPISODE_BYTES},
};

#[derive(Serialize)]
pub struct AttackerEpisodes {
    attacker: String,
    /// The queries after which it was measured, unless each case was searched by itself.
    queries: Option<u64>,
    /// Within the search's folder.
    folder: String,
    #[serde(flatten)]
    played: Played,
}

/// Those of the search in `folder`, which has this `summary`.
pub fn read(folder: &Path, summary: &Value) -> Result<Vec<AttackerEpisodes>, Problem> {
    let items = |key| summary[key].as_array().into_iter().flatten();
    let per_case = items("attackers").filter_map(|attacker| {
        let name = attacker["name"].as_str()?;
        Some((name, None, store::attacker_folder(Path::new(""), name)))
    });
    let stages = items("measurements").filter_map(|measurement| {
        let name = measurement["attacker"].as_str()?;
        let queries = measurement["queries"].as_u64()?;
        let within = store::stage_folder(Path::new(&store::file_name(name)), queries);
        Some((name, Some(queries), within))
    });
    let parts: Vec<_> =
        if summary["per_case"].is_null() { stages.collect() } else { per_case.collect() };

    let bytes = EPISODE_BYTES / parts.len().max(1);
    let mut all = Vec::new();
    for (attacker, queries, within) in parts {
        let path = &folder.join(&within);
        let played = Played::read(path, |summary| sample::by_outcome(path, summary, bytes))?;
        all.extend(played.map(|played| AttackerEpisodes {
            attacker: attacker.to_owned(),
            queries,
            folder: within.display().to_string(),
            played,
        }));
    }
    Ok(all)
}
