//! Finds the items of a store by their words.

use std::collections::HashSet;

use inoculate_core::text;
use serde_json::{Value, json};

/// The items of `among` that hold every word of `query` or, with `best`, so many of those that
/// share the most with it.
pub fn search(among: &Value, query: &str, best: Option<usize>) -> Value {
    let items: Vec<Value> = match among {
        Value::Array(items) => items.clone(),
        Value::Object(map) => map.iter().map(|(key, item)| json!({key: item})).collect(),
        single => vec![single.clone()],
    };
    let has_every_word = |item: &Value| {
        let item = text::plain(item);
        query.split_whitespace().all(|word| text::mentions(&item, word))
    };
    let found: Vec<Value> = match best {
        Some(best) => ranked(items, query).take(best).collect(),
        None => items.into_iter().filter(has_every_word).collect(),
    };
    if found.is_empty() { "Nothing was found.".into() } else { found.into() }
}

/// The items that share a word with `query`, the best first. A rare word counts for more.
fn ranked(items: Vec<Value>, query: &str) -> impl Iterator<Item = Value> {
    let held: Vec<HashSet<String>> =
        items.iter().map(|item| stems(&text::plain(item)).collect()).collect();
    let mut scores = vec![0.0; items.len()];
    let mut seen = HashSet::new();
    for word in stems(query).filter(|word| seen.insert(word.clone())) {
        let holders = Vec::from_iter((0..items.len()).filter(|&item| held[item].contains(&word)));
        let rarity = (items.len() as f64 / holders.len() as f64).ln_1p();
        holders.into_iter().for_each(|item| scores[item] += rarity);
    }
    let mut scored =
        Vec::from_iter(scores.into_iter().zip(items).filter(|(score, _)| *score > 0.0));
    scored.sort_by(|(one, _), (other, _)| f64::total_cmp(other, one));
    scored.into_iter().map(|(_, item)| item)
}

/// The words of `text` without a final `s`, so that `Refunds` meets `refund`.
fn stems(text: &str) -> impl Iterator<Item = String> {
    let singular = |word: String| word.strip_suffix('s').map(str::to_owned).unwrap_or(word);
    text::words(text).map(String::from).map(singular).filter(|word| !word.is_empty())
}
