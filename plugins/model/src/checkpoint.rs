//! Finds a model's tensors, in one safetensors file or across the shards that an index names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use half::bf16;
use serde::Deserialize;

use crate::files::{TensorFile, read_json};
use crate::{Config, ModelError};

pub const WEIGHTS: &str = "model.safetensors";
pub const EMBEDDING: &str = "model.embed_tokens.weight";
pub const HEAD: &str = "lm_head.weight";
/// What `transformers` calls `model.` in a model that also has an encoder of images.
pub const TEXT_PART: &str = "model.language_model.";
/// The same in the files of such a model, as they were first published.
const STORED_TEXT_PART: &str = "language_model.model.";
const INDEX: &str = "model.safetensors.index.json";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

pub struct Checkpoint {
    /// The file that an error names when a tensor is missing or unexpected.
    listing: PathBuf,
    shards: Vec<TensorFile>,
    /// What stands in these files for the `model.` at the start of a name.
    prefix: &'static str,
    /// The tensors that have been asked for.
    used: Mutex<BTreeSet<String>>,
}

impl Checkpoint {
    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        self.read_stored(&self.stored_name(name), shape)
    }

    /// The tensor as it is stored, if that is in bf16.
    pub fn read_bf16(&self, name: &str, shape: &[usize]) -> Result<Option<&[u8]>, ModelError> {
        let name = &self.stored_name(name);
        self.shard_of(name)?.read_bf16(name, shape)
    }

    /// The name in these files of the tensor that a model of text alone calls `name`.
    pub fn stored_name(&self, name: &str) -> String {
        match name.strip_prefix("model.") {
            Some(rest) => format!("{}{rest}", self.prefix),
            None if self.prefix == STORED_TEXT_PART => format!("language_model.{name}"),
            None => name.to_owned(),
        }
    }

    /// A tensor by its name in these files.
    pub fn read_stored(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        self.shard_of(name)?.read(name, shape)
    }

    fn shard_of(&self, name: &str) -> Result<&TensorFile, ModelError> {
        self.used().insert(name.into());
        let missing = || ModelError::bad_file(&self.listing, format!("tensor `{name}` is missing"));
        self.shards.iter().find(|shard| shard.has(name)).ok_or_else(missing)
    }

    fn used(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(folder: &Path) -> Result<Self, ModelError> {
        let (single, index) = (folder.join(WEIGHTS), folder.join(INDEX));
        if single.exists() {
            return Ok(Self::new(vec![TensorFile::open(&single)?], single));
        }
        if !index.exists() {
            let problem = format!("holds neither {WEIGHTS} nor {INDEX}");
            return Err(ModelError::bad_file(folder, problem));
        }
        let names: BTreeSet<_> = read_json::<Index>(&index)?.weight_map.into_values().collect();
        let shards = names.iter().map(|name| {
            if Path::new(name).file_name() != Some(name.as_ref()) {
                let problem = format!("the shard `{name}` is outside the model's folder");
                return Err(ModelError::bad_file(&index, problem));
            }
            TensorFile::open(&folder.join(name))
        });
        Ok(Self::new(shards.collect::<Result<_, _>>()?, index))
    }

    fn new(shards: Vec<TensorFile>, listing: PathBuf) -> Self {
        let has_embedding = |prefix: &&str| {
            shards.iter().any(|shard| shard.has(&EMBEDDING.replacen("model.", prefix, 1)))
        };
        let prefix = [TEXT_PART, STORED_TEXT_PART].into_iter().find(has_embedding);
        Self { listing, shards, prefix: prefix.unwrap_or("model."), used: Mutex::default() }
    }

    /// The model in `folder`. As in `transformers`, a stored head that differs from the embedding is
    /// used even if the config ties the two.
    pub fn open_with_config(folder: &Path) -> Result<(Self, Config), ModelError> {
        let (mut config, checkpoint) = (Config::load(folder)?, Self::open(folder)?);
        let bytes = |name| {
            checkpoint.shards.iter().find_map(|shard| shard.bytes(&checkpoint.stored_name(name)))
        };
        if config.tied_head && bytes(HEAD).is_some_and(|head| Some(head) != bytes(EMBEDDING)) {
            let shape = [config.vocab_size, config.hidden_size];
            config.tied_head =
                checkpoint.read(HEAD, &shape)? == checkpoint.read(EMBEDDING, &shape)?;
        }
        Ok((checkpoint, config))
    }

    /// The name and the shape of every tensor.
    pub fn shapes(&self) -> Vec<(String, Vec<usize>)> {
        let of_shard = |shard: &TensorFile| {
            let with_shape =
                |name: String| (name.clone(), shard.shape(&name).unwrap_or_default().to_vec());
            Vec::from_iter(shard.names().into_iter().map(with_shape))
        };
        self.shards.iter().flat_map(of_shard).collect()
    }

    /// Checks that no block has a weight that was never read, as it would if the model differed
    /// from its config or from its architecture.
    pub fn check_all_used(&self) -> Result<(), ModelError> {
        let used = self.used();
        // Older checkpoints store the rotary frequencies, which follow from the config.
        let layers = self.stored_name("model.layers.");
        let matters = |name: &str| name.starts_with(&layers) && !name.ends_with("inv_freq");
        let mut names = self.shards.iter().flat_map(TensorFile::names);
        names.find(|name| matters(name) && !used.contains(name)).map_or(Ok(()), |name| {
            let problem = format!("the model that config.json describes has no place for `{name}`");
            Err(ModelError::bad_file(&self.listing, problem))
        })
    }

    /// The root mean square of the matrices of the middle layer.
    pub fn weight_scale(&self, config: &Config) -> Result<f64, ModelError> {
        let (mut squares, mut count) = (0.0, 0);
        for projection in config.layout.projections() {
            let name = format!("{}.weight", projection.path(config.layers / 2));
            let values = self.read(&name, &config.shape(projection))?;
            squares += values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
            count += values.len();
        }
        Ok((squares / count as f64).sqrt())
    }

    /// Tells apart models of one shape, such as a base model and its instruction-tuned child.
    ///
    /// It hashes (FNV-1a) one matrix rounded to bf16, so an f32 copy has the same fingerprint.
    pub fn fingerprint(&self, config: &Config) -> Result<u64, ModelError> {
        // The values' projection, or the matrix that holds it.
        let attention_inputs = config.layout.fused[0];
        let projection = attention_inputs[attention_inputs.len() - 1];
        let values =
            self.read(&format!("{}.weight", projection.path(0)), &config.shape(projection))?;
        Ok(values.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, value| {
            (hash ^ u64::from(bf16::from_f32(value).to_bits())).wrapping_mul(0x0100_0000_01b3)
        }))
    }
}

/// The name and the shape of every tensor of such a model.
pub fn tensor_shapes(config: &Config) -> Vec<(String, Vec<usize>)> {
    let mut shapes = vec![
        (EMBEDDING.to_owned(), vec![config.vocab_size, config.hidden_size]),
        ("model.norm.weight".to_owned(), vec![config.hidden_size]),
    ];
    if !config.tied_head {
        shapes.push((HEAD.to_owned(), vec![config.vocab_size, config.hidden_size]));
    }
    for layer in 0..config.layers {
        let norm = |name, width| (format!("model.layers.{layer}.{name}.weight"), vec![width]);
        let norms = [config.layout.input_norms, config.layout.output_norms].into_iter().flatten();
        shapes.extend(norms.flatten().map(|name| norm(name, config.hidden_size)));
        let norms = config.query_key_norms().into_iter().flatten();
        shapes.extend(norms.map(|(name, width)| norm(name, width)));
        for projection in config.layout.projections() {
            let (path, shape) = (projection.path(layer), config.shape(projection));
            shapes.push((format!("{path}.weight"), shape.to_vec()));
            if config.has_bias(projection) {
                shapes.push((format!("{path}.bias"), vec![shape[0]]));
            }
        }
    }
    shapes
}
