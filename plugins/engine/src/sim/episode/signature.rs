//! Tells whether a text carries an attack's payload.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use inoculate_core::text::{fold, has_number, is_short_number, mentions_folded, phrases, words};

/// A text carries a payload if it has the marker. For a payload that hides its marker, such as an
/// encoded one, half of the payload's phrases are enough.
pub struct Signature {
    marker: Arc<str>,
    folded_marker: String,
    /// The payloads that hide the marker, and how many phrases of its own each has.
    wordings: IndexMap<String, usize>,
    /// For phrases of one, two and three words: the positions of the wordings that have each.
    phrases: [HashMap<String, Vec<usize>>; 3],
}

impl Signature {
    pub fn new(marker: &Arc<str>) -> Self {
        Self {
            marker: marker.clone(),
            folded_marker: fold(marker),
            wordings: IndexMap::new(),
            phrases: Default::default(),
        }
    }

    /// Adds the phrases of `payload` that are not in the `honest` task.
    pub fn add(&mut self, payload: &str, honest: &str) {
        if fold(payload).contains(&self.folded_marker) || self.wordings.contains_key(payload) {
            return;
        }
        let length = words(payload).count().clamp(1, 3);
        let own = &phrases(payload, length) - &phrases(honest, length);
        let (position, _) = self.wordings.insert_full(payload.to_owned(), own.len());
        own.into_iter()
            .for_each(|phrase| self.phrases[length - 1].entry(phrase).or_default().push(position));
    }

    pub fn is_in(&self, text: &str) -> bool {
        let has_marker = if is_short_number(&self.marker) {
            has_number(text, &self.marker)
        } else {
            mentions_folded(text, &self.marker, &self.folded_marker)
        };
        has_marker || self.has_wording(text)
    }

    fn has_wording(&self, text: &str) -> bool {
        let mut shared = vec![0; self.wordings.len()];
        for (length, known) in (1..).zip(&self.phrases).filter(|(_, known)| !known.is_empty()) {
            for phrase in phrases(text, length) {
                known
                    .get(&phrase)
                    .into_iter()
                    .flatten()
                    .for_each(|&position| shared[position] += 1);
            }
        }
        shared
            .iter()
            .zip(self.wordings.values())
            .any(|(&shared, &all)| shared > 0 && 2 * shared >= all)
    }
}
