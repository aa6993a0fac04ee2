//! Adds an adapter into its base weights, for tools that cannot load one.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::settings::LoraSettings;
use super::weights::Adapter;
use crate::ModelError;
use crate::checkpoint::{Checkpoint, WEIGHTS};
use crate::files::{TensorFile, read_json, write_json};

/// What a model needs beside its weights and `config.json`.
const COMPANIONS: [&str; 7] = [
    "chat_template.jinja",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
];

impl Adapter {
    /// Writes the model in `base`, with this adapter merged in, as the Hugging Face folder `to`.
    ///
    /// The weights are written in f32, since bf16 would round away much of a small update.
    pub fn merge(&self, base: &Path, to: &Path) -> Result<(), ModelError> {
        let mut tensors = match self.lora() {
            Some(_) => Checkpoint::open(base)?.read_all()?,
            None => {
                self.views().map(|(name, shape, values)| (name, shape, values.to_vec())).collect()
            }
        };
        let LoraSettings { rank, alpha } = self.lora().unwrap_or_default();
        let scale = alpha / rank as f32;
        for pair in &self.layout.pairs {
            let name = format!("{}.weight", pair.projection.path(pair.layer));
            let (a, b) = (&self.values[pair.a.clone()], &self.values[pair.b.clone()]);
            let fits = |(found, _, values): &&mut (String, _, Vec<f32>)| {
                *found == name && values.len() * rank * rank == a.len() * b.len()
            };
            let missing = || ModelError::bad_file(base, format!("no `{name}` fits the adapter"));
            let (.., weight) = tensors.iter_mut().find(fits).ok_or_else(missing)?;
            for (row, factors) in weight.chunks_mut(a.len() / rank).zip(b.chunks(rank)) {
                for (factor, direction) in factors.iter().zip(a.chunks(row.len())) {
                    row.iter_mut()
                        .zip(direction)
                        .for_each(|(weight, a)| *weight += scale * factor * a);
                }
            }
        }
        let views =
            tensors.iter().map(|(name, shape, values)| (name.clone(), shape.clone(), &values[..]));
        TensorFile::write(&to.join(WEIGHTS), views, ("format", "pt"))?;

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
}
