//! A trainer's state on disk: one safetensors file, in which every tensor has a name.
//!
//! It holds the weights, the reference and both of AdamW's moments, each under its prefix and the
//! name that PEFT gives the matrix. Values are stored exactly, so a resumed run does not drift.

use std::path::{Path, PathBuf};

use inoculate_model::{ModelError, Moments, TensorFile};
use serde::{Deserialize, Serialize};

use super::{error::TrainError, update::Trainer};

const FORMAT: u32 = 1;
const PARTS: [&str; 4] = ["weights", "reference", "mean", "mean_square"];

#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    steps: u64,
    /// What the weights belong to: see [`inoculate_model::Adapter::signature`].
    adapter: String,
}

/// The open file. Both backends write it alike.
pub struct StateFile {
    tensors: TensorFile,
    note: Note,
}

impl StateFile {
    /// The key of the note in its header.
    pub const NOTE: &str = "trainer";

    pub fn path(folder: &Path) -> PathBuf {
        folder.join("trainer.safetensors")
    }

    pub fn note(steps: u64, adapter: &str) -> String {
        serde_json::json!(Note { format: FORMAT, steps, adapter: adapter.into() }).to_string()
    }

    pub fn open(folder: &Path) -> Result<Self, TrainError> {
        let path = Self::path(folder);
        let tensors = TensorFile::open(&path)?;
        let note =
            tensors.note(Self::NOTE).and_then(|note| serde_json::from_str::<Note>(note).ok());
        let problem = format!("not a trainer's state of format {FORMAT}");
        let note = note.filter(|note| note.format == FORMAT);
        Ok(Self { tensors, note: note.ok_or(ModelError::BadFile { path, problem })? })
    }

    /// How many steps AdamW had taken.
    pub fn steps(&self) -> u64 {
        self.note.steps
    }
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
        let note = StateFile::note(self.moments.steps(), &self.adapter.signature());
        Ok(TensorFile::write(&StateFile::path(folder), tensors, (StateFile::NOTE, &note))?)
    }

    /// Replaces the weights, the reference and the optimiser's state by those saved in `folder`.
    /// After an error the trainer is as it was.
    pub fn restore(&mut self, folder: &Path) -> Result<(), TrainError> {
        let StateFile { tensors: file, note } = StateFile::open(folder)?;
        let saved = note.adapter;
        let ours = self.adapter.signature();
        if saved != ours {
            let problem = format!("saved for another adapter: {saved}, not {ours}");
            return Err(ModelError::BadFile { path: StateFile::path(folder), problem }.into());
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
