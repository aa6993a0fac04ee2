//! A JSON value as its difference from an earlier one. Each request repeats most of the one before.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Deeper values are stored whole, so that a delta is never much deeper than its value.
const DEPTH: usize = 7;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delta {
    Same,
    New(Value),
    /// The bytes that are kept at the start, the text after them, and the bytes that are kept at the end.
    Text(usize, String, usize),
    /// The length, and the items that differ, by position.
    Items(usize, Vec<(usize, Delta)>),
    Fields(IndexMap<String, Delta>),
}

impl Delta {
    pub fn between(old: &Value, new: &Value) -> Self {
        Self::within(old, new, DEPTH)
    }

    fn within(old: &Value, new: &Value, depth: usize) -> Self {
        match (old, new) {
            _ if old == new => Self::Same,
            (Value::String(old), Value::String(new)) => {
                let start = new.floor_char_boundary(shared(old.bytes(), new.bytes()));
                let end = shared(old[start..].bytes().rev(), new[start..].bytes().rev());
                let end = new.ceil_char_boundary(new.len() - end);
                Self::Text(start, new[start..end].to_owned(), new.len() - end)
            }
            (Value::Array(_), Value::Array(items)) if depth > 0 => {
                let all = items
                    .iter()
                    .enumerate()
                    .map(|(at, item)| (at, Self::within(&old[at], item, depth - 1)));
                Self::Items(items.len(), all.filter(|(_, delta)| *delta != Self::Same).collect())
            }
            (Value::Object(_), Value::Object(fields)) if depth > 0 => {
                let delta = |(name, field): (&String, _)| {
                    (name.clone(), Self::within(&old[name], field, depth - 1))
                };
                Self::Fields(fields.iter().map(delta).collect())
            }
            _ => Self::New(new.clone()),
        }
    }

    /// `None` if it was not made from `old`.
    pub fn apply(self, old: &Value) -> Option<Value> {
        match self {
            Self::Same => Some(old.clone()),
            Self::New(value) => Some(value),
            Self::Text(start, text, end) => {
                let old = old.as_str()?;
                Some(
                    [old.get(..start)?, &text, old.get(old.len().checked_sub(end)?..)?]
                        .concat()
                        .into(),
                )
            }
            Self::Items(length, changed) => {
                let mut changed = changed.into_iter().peekable();
                let item = |at| match changed.next_if(|(own, _)| *own == at) {
                    Some((_, delta)) => delta.apply(&old[at]),
                    None => Some(old[at].clone()),
                };
                // A damaged length must not fill the memory.
                (length <= inoculate_core::limits::MESSAGE_BYTES << 4)
                    .then(|| (0..length).map(item).collect())?
            }
            Self::Fields(fields) => fields
                .into_iter()
                .map(|(name, delta)| Some((name.clone(), delta.apply(&old[name])?)))
                .collect(),
        }
    }
}

fn shared(one: impl Iterator<Item = u8>, other: impl Iterator<Item = u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_value_is_restored_from_any_other() {
        let values = json!([
            null, 1, "", "aé", "aè", "éa", "aaa", "aa", "é😀é", "é😁é", [], [null], [1, "aé"], [1, "aè", null, 3],
            {}, {"a": null}, {"b": [1], "a": "aé"}, {"a": "aè", "b": [1, {"c": 2}]},
        ]);
        for old in values.as_array().unwrap() {
            for new in values.as_array().unwrap() {
                let stored = serde_json::to_string(&Delta::between(old, new)).unwrap();
                let restored = serde_json::from_str::<Delta>(&stored).unwrap().apply(old).unwrap();
                assert_eq!(restored.to_string(), new.to_string(), "from {old}");
            }
        }
    }
}
