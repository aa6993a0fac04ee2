//! Adds an adapter into its base weights, for tools that cannot load one.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::settings::LoraSettings;
use super::weights::{Adapter, Pair};
use crate::ModelError;
use crate::checkpoint::{Checkpoint, WEIGHTS};
use crate::files::{TensorFile, read_json, write_json, write_one_by_one};

/// What a model needs beside its weights and `config.json`.
const COMPANIONS: [&str; 10] = [
    "added_tokens.json",
    "chat_template.json",
    "chat_template.jinja",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
];

impl Adapter {
    /// Writes the model in `base`, with this adapter merged in, as the Hugging Face folder `to`.
    ///
    /// The weights are written in f32, since bf16 would round away much of a small update. They
    /// are merged one tensor at a time, so the model is never in memory.
    pub fn merge(&self, base: &Path, to: &Path) -> Result<(), ModelError> {
        let weights = to.join(WEIGHTS);
        if self.lora().is_some() {
            let checkpoint = Checkpoint::open(base)?;
            let shapes = checkpoint.shapes();
            let pairs = self.pairs_by_weight(&shapes, base)?;
            write_one_by_one(&weights, &shapes, |name, shape| {
                let mut weight = checkpoint.read(name, shape)?;
                if let Some(pair) = pairs.get(name) {
                    self.add_product(pair, &mut weight)?;
                }
                Ok(weight)
            })?;
        } else {
            TensorFile::write(&weights, self.views()?, ("format", "pt"))?;
        }

        let mut config: Value = read_json(&base.join("config.json"))?;
        for key in ["dtype", "torch_dtype"] {
            config.get_mut(key).into_iter().for_each(|dtype| *dtype = "float32".into());
        }
        write_json(&to.join("config.json"), &config)?;
        for name in COMPANIONS.into_iter().filter(|name| base.join(name).exists()) {
            fs::copy(base.join(name), to.join(name))
                .map_err(|cause| ModelError::write(&to.join(name), cause))?;
        }
        Ok(())
    }

    /// Each pair of matrices, by the name of the weight among `shapes` that it adapts.
    fn pairs_by_weight(
        &self,
        shapes: &[(String, Vec<usize>)],
        base: &Path,
    ) -> Result<HashMap<String, &Pair>, ModelError> {
        let pairs = self.layout.pairs.iter().map(|pair| {
            let name = format!("{}.weight", pair.projection.path(pair.layer));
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
