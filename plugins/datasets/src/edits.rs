//! Typed edits of a scenario's `tasks`.

use std::path::Path;

use inoculate_config::Setting;
use inoculate_core::Problem;
use inoculate_engine::scenario::Draft;

/// A data set with one task for each of `prompts`.
pub fn rows<'a>(prompts: impl IntoIterator<Item = &'a str>) -> Setting {
    let rows = prompts.into_iter().map(|prompt| Setting::map().with("prompt", prompt));
    Setting::named("Rows").value(Setting::list(rows))
}

/// Reads the tasks from `path`, in the format that its name ends in, before any `.gz`.
pub fn use_tasks(draft: &mut Draft, path: &Path) -> Result<(), Problem> {
    const FORMATS: [&str; 5] = ["Jsonl", "Json", "Csv", "Tsv", "Parquet"];
    let tasks = draft.root.get_mut("tasks").filter(|tasks| tasks.name() != Some("Rows"));
    let tasks =
        tasks.ok_or_else(|| Problem::bad_input("--tasks needs a scenario that reads a file"))?;
    let name = path.to_string_lossy().to_lowercase();
    let format = match name.rsplit('.').find(|ending| !["gz", "gzip"].contains(ending)) {
        Some("ndjson" | "jsonlines") => Some("Jsonl"),
        Some("tab") => Some("Tsv"),
        Some("pq") => Some("Parquet"),
        ending => FORMATS.into_iter().find(|format| ending == Some(&format.to_lowercase())),
    };
    if let Some(format) = format
        && tasks.name().is_some_and(|own| FORMATS.contains(&own))
    {
        tasks.rename(format);
    }
    let key = if tasks.get("path").is_some() { "path" } else { "0" };
    draft.root.put("--tasks", &["tasks", key], path)
}

/// Keeps the training tasks out of the test split, in a scenario that has all tasks there for a plain
/// `run`. A choice that the user typed stands.
pub fn hold_out(draft: &Draft) -> Result<Draft, Problem> {
    let mut draft = draft.clone();
    let setting = draft.root.get("tasks").and_then(|tasks| tasks.get("hold_out"));
    if setting.is_some_and(|setting| !setting.place().source().is_inline()) {
        draft.root.put("holding tasks out", &["tasks", "hold_out"], true)?;
    }
    Ok(draft)
}
