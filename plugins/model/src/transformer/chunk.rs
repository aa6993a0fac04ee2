//! The rows whose logits are scored together, so that tokens × vocabulary is never held whole.

use crate::batch::{Batch, Place, Readout};
use crate::kernels::{Kernels, Matrix, Pick, TokenScore, Weight, indices};
use crate::tree::Slot;

/// Some readouts, in the flat lists that the kernels take.
#[derive(Default)]
pub struct Chunk {
    pub slots: Vec<Slot>,
    pub temperatures: Vec<f32>,
    pub picks: Vec<Pick>,
    pub places: Vec<Place>,
}

impl Chunk {
    pub fn all<K: Kernels>(batch: &Batch) -> Vec<Self> {
        batch.readouts().chunks(K::LOGIT_ROWS).map(Self::new).collect()
    }

    fn new(readouts: &[&Readout]) -> Self {
        let mut chunk = Self::default();
        for (row, readout) in readouts.iter().enumerate() {
            chunk.slots.push(readout.slot);
            chunk.temperatures.push(readout.temperature);
            for &(token, place) in &readout.targets {
                chunk.picks.push(Pick { row, token });
                chunk.places.push(place);
            }
        }
        chunk
    }

    pub fn rows_of<K: Kernels>(&self, x: &Matrix<K>) -> Matrix<K> {
        x.clone().select(0, indices(self.slots.iter().copied(), &x.device()))
    }

    /// What [`Kernels::score`] gives for the chunk's `rows`.
    pub fn score<K: Kernels>(&self, head: &K::Weight, rows: Matrix<K>) -> (Matrix<K>, Matrix<K>) {
        K::score(head.logits(rows), &self.temperatures, &self.picks)
    }
}

/// Reads scores that were downloaded.
pub fn token_scores(values: &[f32]) -> impl Iterator<Item = TokenScore> {
    values.as_chunks().0.iter().map(|&[log_prob, entropy]| TokenScore { log_prob, entropy })
}
