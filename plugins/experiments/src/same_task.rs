//! Whether two runs, or a run and a scenario, mean the same task.

use inoculate_core::{Task, text::plain};
use serde_json::Map;

/// Ids are often only row numbers, so the data must agree too. One file may have further columns,
/// another format, or be put into other words by the scenario's `prompt`.
pub fn is_same_task(one: &Task, other: &Task) -> bool {
    let none = Map::new();
    let [own, others] = [one, other].map(|task| task.fields.as_object().unwrap_or(&none));
    let shared =
        Vec::from_iter(own.iter().filter_map(|(name, own)| Some((own, others.get(name)?))));
    let has_same_columns = !own.is_empty() && shared.len() == own.len().max(others.len());
    one.id == other.id
        && (has_same_columns || one.prompt == other.prompt)
        && shared.iter().all(|(own, other)| own == other || plain(own) == plain(other))
}
