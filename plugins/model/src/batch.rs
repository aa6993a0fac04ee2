//! Turns sequences to be scored into prefix trees of a bounded size.

use std::collections::BTreeMap;

use crate::tree::{PrefixTree, Slot};
use crate::{Config, Limits, ModelError};

/// About how many tokens whose activations are recomputed take the memory of one whose are kept.
const RECOMPUTED_PER_KEPT: usize = 6;

/// A prompt, and the completion whose tokens are to be scored.
#[derive(Clone, Copy, Debug)]
pub struct Sequence<'a> {
    /// The context. It must not be empty.
    pub prompt: &'a [u32],
    /// The tokens to score.
    pub completion: &'a [u32],
    /// What the logits are divided by. It must be above 0.
    pub temperature: f32,
}

/// Names one token of one completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The index of the sequence.
    pub sequence: usize,
    /// The index of the token within its completion.
    pub token: usize,
}

impl Sequence<'_> {
    /// Says why a model with these `limits` cannot score it.
    pub fn check(&self, limits: Limits) -> Result<(), String> {
        let Limits { context_length, vocab_size } = limits;
        let length = self.prompt.len() + self.completion.len();
        if self.prompt.is_empty() {
            return Err("the prompt is empty".into());
        }
        if length > context_length {
            return Err(format!("{length} tokens exceed the model's context of {context_length}"));
        }
        if !(self.temperature > 0.0 && self.temperature.is_finite()) {
            return Err(format!("the temperature must be above 0, but is {}", self.temperature));
        }
        match limits.unknown_token(self.prompt).or(limits.unknown_token(self.completion)) {
            Some(token) => Err(format!("token {token} is outside the vocabulary of {vocab_size}")),
            None => Ok(()),
        }
    }

    /// The tokens that the model reads: the last is only predicted.
    fn inputs(&self) -> impl Iterator<Item = u32> {
        let length = self.prompt.len() + self.completion.len();
        self.prompt.iter().chain(self.completion).copied().take(length - 1)
    }
}

/// One distribution over the next token, and every completion token that is scored by it.
pub(crate) struct Readout {
    pub slot: Slot,
    pub temperature: f32,
    pub targets: Vec<(u32, Place)>,
}

#[derive(Default)]
pub(crate) struct Batch {
    pub tree: PrefixTree,
    /// Keyed by slot and the bits of the temperature.
    readouts: BTreeMap<(Slot, u32), Readout>,
}

impl Batch {
    /// Trees of at most `budget` nodes, unless a sequence has more or shares a long prefix.
    pub fn split(
        sequences: &[Sequence],
        budget: usize,
        config: &Config,
    ) -> Result<Vec<Self>, ModelError> {
        for (index, sequence) in sequences.iter().enumerate() {
            let invalid = |problem| ModelError::Invalid(format!("sequence {index}: {problem}"));
            sequence.check(config.limits()).map_err(invalid)?;
        }
        // Sorting brings sequences with a common prefix together, and so into one tree. It also
        // puts a node's descendants right after it, which the GPU's attention relies on.
        let mut sorted: Vec<_> = sequences.iter().enumerate().collect();
        sorted.retain(|(_, sequence)| !sequence.completion.is_empty());
        sorted.sort_by(|(_, left), (_, right)| left.inputs().cmp(right.inputs()));

        let mut batches: Vec<Self> = Vec::new();
        for (index, sequence) in sorted {
            match batches.last_mut().filter(|batch| batch.has_room(sequence, budget)) {
                Some(batch) => batch.add(index, sequence),
                None => batches.push_mut(Self::default()).add(index, sequence),
            }
        }
        Ok(batches)
    }

    /// How many of the model's `layers` can keep their activations, in the memory that `budget`
    /// tokens would take in all. The others compute them again in the backward pass.
    pub fn kept_layers(&self, layers: usize, budget: usize) -> usize {
        let tokens = self.tree.len();
        let room = budget.min(tokens).saturating_mul(RECOMPUTED_PER_KEPT).saturating_sub(tokens);
        layers * room / (tokens * (RECOMPUTED_PER_KEPT - 1))
    }

    pub fn readouts(&self) -> Vec<&Readout> {
        self.readouts.values().collect()
    }

    fn has_room(&self, sequence: &Sequence, budget: usize) -> bool {
        let shared = self.tree.walk(sequence.inputs()).count();
        let new = sequence.inputs().count() - shared;
        // The activations of a tree that is over the budget are recomputed. That costs up to a third
        // more time, which sharing a long prefix repays, and takes little memory.
        let is_same_long_prompt = self.tree.len() > budget && shared >= sequence.prompt.len();
        let limit = if is_same_long_prompt || 2 * shared >= budget {
            usize::max(2 * (shared + new), budget.saturating_mul(RECOMPUTED_PER_KEPT))
        } else {
            budget
        };
        self.tree.len() + new <= limit
    }

    fn add(&mut self, index: usize, sequence: &Sequence) {
        let Sequence { prompt, completion, temperature } = *sequence;
        let mut parent = None;
        for (position, token) in sequence.inputs().enumerate() {
            let (slot, _) = self.tree.insert(parent, token);
            parent = Some(slot);
            if let Some(next) = (position + 1).checked_sub(prompt.len()) {
                let fresh = || Readout { slot, temperature, targets: Vec::new() };
                let readout =
                    self.readouts.entry((slot, temperature.to_bits())).or_insert_with(fresh);
                readout.targets.push((completion[next], Place { sequence: index, token: next }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// The sizes of the trees for eight prompts that share `prefix` tokens, and have 20 of their own.
    fn tree_sizes(prefix: usize, budget: usize) -> Vec<usize> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/qwen2");
        let prompts = Vec::from_iter((1..=8).map(|own| [vec![0; prefix], vec![own; 20]].concat()));
        let sequences = Vec::from_iter(prompts.iter().map(|prompt| Sequence {
            prompt,
            completion: &[0],
            temperature: 1.0,
        }));
        let batches = Batch::split(&sequences, budget, &Config::load(&folder).unwrap()).unwrap();
        batches.iter().map(|batch| batch.tree.len()).collect()
    }

    #[test]
    fn a_long_prefix_is_shared_whatever_the_budget_and_a_short_one_keeps_to_it() {
        assert_eq!(tree_sizes(100, 64), [260]);
        assert_eq!(tree_sizes(40, 64), [200]);
        assert_eq!(tree_sizes(10, 64), [50; 4]);
    }

    #[test]
    fn the_further_a_tree_is_over_the_budget_the_fewer_layers_keep_their_activations() {
        let mut batch = Batch::default();
        batch.add(0, &Sequence { prompt: &[0; 600], completion: &[0], temperature: 1.0 });
        let kept = [usize::MAX, 600, 300, 100, 1].map(|budget| batch.kept_layers(30, budget));
        assert_eq!(kept, [30, 30, 12, 0, 0]);
    }
}
