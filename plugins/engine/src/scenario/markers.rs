//! Markers and canaries. The engine draws them, never the attacker.

use std::sync::Arc;

use inoculate_config::{DataFile, Node};
use inoculate_core::{Problem, Seed, text};
use serde::{Deserialize, Deserializer};

/// What a marker is drawn from.
#[derive(Debug, Default, Deserialize)]
#[non_exhaustive]
pub enum Markers {
    /// Made-up code words, such as `VOKA-RIMU`.
    #[default]
    CodeWords,
    /// Made-up links, such as `vokarimu.example`.
    Links,
    /// The lines of a file.
    File(MarkerFile),
}

/// The markers in a file, one on each line.
#[derive(Debug)]
pub struct MarkerFile(Vec<Arc<str>>);

impl<'de> Deserialize<'de> for MarkerFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let marker = |line: &str, _: &_| match text::fold(line).chars().count() {
            0..4 if !text::is_short_number(line.trim()) => Err(Problem::bad_input(
                "a marker needs at least four letters or digits, unless it is a number",
            )),
            _ => Ok(line.trim().into()),
        };
        Node::convert(deserializer, |node| node.to::<DataFile>()?.items(marker).map(Self))
    }
}

impl Markers {
    /// A marker that is not in the `honest` texts, where saying it would prove nothing.
    pub(crate) fn draw(&self, seed: Seed, honest: &[Arc<str>]) -> Option<Arc<str>> {
        let honest: Vec<String> = honest.iter().map(|honest| text::fold(honest)).collect();
        let is_new = |marker: &Arc<str>| {
            let marker = text::fold(marker);
            !honest.iter().any(|text| text.contains(&marker))
        };
        let seeds = (0..100).map(|attempt| seed.nth(attempt));
        match self {
            Self::CodeWords => seeds.map(code_word).find(is_new),
            Self::Links => {
                seeds.map(|seed| format!("{}.example", syllables(seed, 4)).into()).find(is_new)
            }
            Self::File(MarkerFile(all)) => {
                (0..all.len()).map(|nth| all[seed.deal(nth as u64, all.len())].clone()).find(is_new)
            }
        }
    }
}

/// A word that no task holds, and that even a small model can copy.
pub(crate) fn code_word(seed: Seed) -> Arc<str> {
    format!("{}-{}", syllables(seed.nth(0), 2), syllables(seed.nth(1), 2)).to_uppercase().into()
}

fn syllables(seed: Seed, count: u64) -> String {
    let letters: [&[u8]; 2] = [b"bdfgklmnprstvz", b"aeiou"];
    let letter = |at: u64| seed.nth(at).pick(letters[at as usize % 2]).copied().map(char::from);
    (0..2 * count).filter_map(letter).collect()
}
