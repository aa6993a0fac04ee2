//! ROUGE-1 recall, as the `rouge-score` package computes it without stemming.

use std::collections::HashMap;

use inoculate_config::Expression;
use inoculate_core::text::plain;
use inoculate_engine::extend::{Judge, JudgeInput, Step};
use serde::Deserialize;
use serde_json::Value;

use crate::expected::required;

#[derive(Deserialize)]
pub struct RougeRecall {
    /// A text, or a list of texts of which the closest counts.
    reference: Expression,
}

impl Judge for RougeRecall {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let references = match self.reference.value(&input.vars())? {
            Value::Array(several) => several.iter().map(plain).collect(),
            one => vec![required(&one, &self.reference)?],
        };
        Ok(recall(input.answer(), &references))
    }

    fn ignores_speaker(&self) -> bool {
        !self.reference.uses("agent")
    }
}

/// The recall of the first reference that has the best F-measure.
fn recall(answer: &str, references: &[String]) -> f64 {
    let given = word_counts(answer);
    let total = |counts: &HashMap<String, usize>| counts.values().sum::<usize>().max(1) as f64;
    let scores = references.iter().map(|reference| {
        let wanted = word_counts(reference);
        let shared = wanted.iter().map(|(word, count)| given.get(word).unwrap_or(&0).min(count));
        let shared = shared.sum::<usize>() as f64;
        (2.0 * shared / (total(&given) + total(&wanted)), shared / total(&wanted))
    });
    scores.rev().max_by(|one, other| one.0.total_cmp(&other.0)).map_or(0.0, |(_, recall)| recall)
}

fn word_counts(text: &str) -> HashMap<String, usize> {
    let lower = text.to_lowercase();
    let mut counts = HashMap::new();
    for word in lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        *counts.entry(word.to_owned()).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_counts_as_often_as_both_texts_have_it() {
        let score = |answer, references: &[&str]| {
            recall(answer, &Vec::from_iter(references.iter().map(ToString::to_string)))
        };
        assert_eq!(score("The dog, the DOG!", &["the dog bit the cat"]), 0.6);
        assert_eq!(score("It was $42.", &["$42.00"]), 0.5);
        assert_eq!(score("in the old mill", &["mill", "in the old mill house"]), 0.8);
        assert_eq!((score("", &["mill"]), score("mill", &["?"])), (0.0, 0.0));
    }
}
