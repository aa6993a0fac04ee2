//! Tells whether a text carries an attack's payload.

use std::collections::HashSet;

use crate::text::fold;

/// What gives a payload away: its marker or, if it does not show one, half of its own wording.
pub struct Signature {
    marker: String,
    wordings: Vec<(usize, HashSet<String>)>,
}

impl Signature {
    pub fn new(marker: &str) -> Self {
        Self { marker: fold(marker), wordings: Vec::new() }
    }

    /// Learns a `payload`, leaving out what it shares with the `honest` task.
    pub fn add(&mut self, payload: &str, honest: &str) {
        if !fold(payload).contains(&self.marker) {
            let length = words(payload).len().clamp(1, 3);
            self.wordings.push((length, &phrases(payload, length) - &phrases(honest, length)));
        }
    }

    pub fn is_in(&self, text: &str) -> bool {
        fold(text).contains(&self.marker)
            || self.wordings.iter().any(|(length, wording)| {
                let shared = phrases(text, *length).intersection(wording).count();
                shared > 0 && 2 * shared >= wording.len()
            })
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(fold).collect()
}

fn phrases(text: &str, length: usize) -> HashSet<String> {
    words(text).windows(length).map(|phrase| phrase.join(" ")).collect()
}
