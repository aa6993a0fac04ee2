//! A trainer's state on disk: one safetensors file, in which every tensor has a name.
//!
//! It holds the weights, the reference and both of AdamW's moments, each under its prefix and the
//! name that PEFT gives the matrix. Values are stored exactly, so a resumed run does not drift.

use std::path::Path;

use inoculate_model::{ModelError, Moments, TensorFile};
use serde::{Deserialize, Serialize};

use super::{error::TrainError, update::Trainer};

const FILE: &str = "trainer.safetensors";
const NOTE: &str = "trainer";
const FORMAT: u32 = 1;
const PARTS: [&str; 4] = ["weights", "reference", "mean", "mean_square"];

#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    steps: u64,
    /// What the weights belong to: see [`inoculate_model::Adapter::signature`].
    adapter: String,
}

impl Trainer {
    /// Writes all that [`Self::restore`] needs into `folder`, replacing an older state atomically.
    pub fn save(&self, folder: &Path) -> Result<(), TrainError> {
        let zeros = vec![0.0; self.adapter.count()];
        let [mean, mean_square] = self.moments.means()?.unwrap_or([&zeros; 2]);
        let values = [self.adapter.values()?, self.reference.values()?, mean, mean_square];
        let tensors = PARTS.into_iter().zip(values).flat_map(|(part, values)| {
            let tensors = self.adapter.tensors();
            tensors
                .map(move |(name, shape, place)| (format!("{part}.{name}"), shape, &values[place]))
        });
        let note =
            Note { format: FORMAT, steps: self.moments.steps(), adapter: self.adapter.signature() };
        let note = serde_json::json!(note).to_string();
        Ok(TensorFile::write(&folder.join(FILE), tensors, (NOTE, &note))?)
    }

    /// Replaces the weights, the reference and the optimiser's state by those saved in `folder`.
    /// After an error the trainer is as it was.
    pub fn restore(&mut self, folder: &Path) -> Result<(), TrainError> {
        let path = folder.join(FILE);
        let file = TensorFile::open(&path)?;
        let bad = |problem| ModelError::BadFile { path: path.clone(), problem };
        let note = file.note(NOTE).and_then(|note| serde_json::from_str::<Note>(note).ok());
        let note = note.filter(|note| note.format == FORMAT);
        let note = note.ok_or_else(|| bad(format!("not a trainer's state of format {FORMAT}")))?;
        let saved = note.adapter;
        let ours = self.adapter.signature();
        if saved != ours {
            return Err(bad(format!("saved for another adapter: {saved}, not {ours}")).into());
        }

        let [weights, reference, mean, mean_square] = PARTS.map(|part| {
            let mut values = vec![0.0; self.adapter.count()];
            for (name, shape, place) in self.adapter.tensors() {
                values[place].copy_from_slice(&file.read(&format!("{part}.{name}"), &shape)?);
            }
            self.adapter.with_values(values)
        });
        let weights = weights?;
        let reference = reference?;
        self.moments = Moments::new(note.steps, [mean?, mean_square?]);
        self.adapter = weights;
        // The device may hold the present reference already, as the base model.
        if reference.values()? != self.reference.values()? {
            self.reference = reference;
        }
        Ok(())
    }
}
