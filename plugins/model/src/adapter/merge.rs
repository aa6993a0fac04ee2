//! Adds an adapter into its base weights, for tools that cannot load one.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::settings::LoraSettings;
use super::weights::{Adapter, Pair};
use crate::ModelError;
use crate::checkpoint::{Checkpoint, HEAD, WEIGHTS};
use crate::files::{read_json, write_json, write_one_by_one};

/// What a model needs beside its weights and `config.json`.
const COMPANIONS: [&str; 12] = [
    "added_tokens.json",
    "chat_template.json",
    "chat_template.jinja",
    "generation_config.json",
    "merges.txt",
    "preprocessor_config.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
];

/// Copies the tokenizer, the chat template and their like from the model in `base`.
pub fn copy_companions(base: &Path, to: &Path) -> Result<(), ModelError> {
    for name in COMPANIONS.into_iter().filter(|name| base.join(name).exists()) {
        fs::copy(base.join(name), to.join(name))
            .map_err(|cause| ModelError::write(&to.join(name), cause))?;
    }
    Ok(())
}

impl Adapter {
    /// Writes the model in `base`, with this adapter merged in, as the Hugging Face folder `to`.
    ///
    /// The weights are written in f32, since bf16 would round away much of a small update. They
    /// are merged one tensor at a time, so the model is never in memory.
    pub fn merge(&self, base: &Path, to: &Path) -> Result<(), ModelError> {
        let checkpoint = Checkpoint::open(base)?;
        let mut shapes = checkpoint.shapes();
        let pairs = self.pairs_by_weight(&checkpoint, base)?;
        let mut replaced = HashMap::new();
        if self.lora().is_none() {
            let stored =
                |(name, _, values): (String, _, _)| (checkpoint.stored_name(&name), values);
            replaced.extend(self.views()?.map(stored));
            // A stored copy of a tied head would no longer be the embedding.
            let head = checkpoint.stored_name(HEAD);
            shapes.retain(|(name, _)| *name != head || replaced.contains_key(name));
        }
        write_one_by_one(&to.join(WEIGHTS), &shapes, |name, shape| {
            if let Some(trained) = replaced.get(name) {
                return Ok(trained.to_vec());
            }
            let mut weight = checkpoint.read_stored(name, shape)?;
            if let Some(pair) = pairs.get(name) {
                self.add_product(pair, &mut weight)?;
            }
            Ok(weight)
        })?;

        let mut config: Value = read_json(&base.join("config.json"))?;
        for key in ["dtype", "torch_dtype"] {
            config.get_mut(key).into_iter().for_each(|dtype| *dtype = "float32".into());
        }
        write_json(&to.join("config.json"), &config)?;
        copy_companions(base, to)
    }

    /// Each pair of matrices, by the name of the weight in `checkpoint` that it adapts.
    fn pairs_by_weight(
        &self,
        checkpoint: &Checkpoint,
        base: &Path,
    ) -> Result<HashMap<String, &Pair>, ModelError> {
        let shapes = checkpoint.shapes();
        let pairs = self.layout.pairs.iter().map(|pair| {
            let name = format!("{}.weight", pair.projection.path(pair.layer));
            let name = checkpoint.stored_name(&name);
            let needed = self.layout.base.config.shape(pair.projection);
            if shapes.iter().any(|(found, shape)| *found == name && *shape == needed) {
                Ok((name, pair))
            } else {
                Err(ModelError::bad_file(base, format!("no `{name}` fits the adapter")))
            }
        });
        pairs.collect()
    }

    fn add_product(&self, pair: &Pair, weight: &mut [f32]) -> Result<(), ModelError> {
        let LoraSettings { rank, alpha } = self.lora().unwrap_or_default();
        let scale = alpha / rank as f32;
        let values = self.values()?;
        let (a, b) = (&values[pair.a.clone()], &values[pair.b.clone()]);
        for (row, factors) in weight.chunks_mut(a.len() / rank).zip(b.chunks(rank)) {
            for (factor, direction) in factors.iter().zip(a.chunks(row.len())) {
                row.iter_mut().zip(direction).for_each(|(weight, a)| *weight += scale * factor * a);
            }
        }
        Ok(())
    }
}
