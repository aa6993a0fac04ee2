//! One head's keys and values by slot, laid out so that products read them in place.
//!
//! With `BF16`, each word holds two values that a product adds one after the other.

use crate::kernels::cpu::dots::{self, LANES};
use crate::kernels::cpu::product::View;
use crate::kernels::slices::vectorized;
use crate::tree::{Run, Slot};

/// The slots of a panel. One of heads of 64 values in f32 takes half of a first-level cache.
pub const PANEL: usize = 64;

/// Panels are allocated one by one as they are used, so that growing copies nothing.
struct Panels {
    words: usize,
    panels: Vec<Box<[f32]>>,
}

impl Panels {
    fn new(words: usize) -> Self {
        // A product in bf16 loads whole vectors, even at the end of the last row.
        Self { words: words + LANES, panels: Vec::new() }
    }

    fn of(&self, slot: Slot) -> &[f32] {
        self.panels.get(slot / PANEL).map_or(&[], |panel| panel)
    }

    fn of_mut(&mut self, slot: Slot) -> &mut [f32] {
        self.panels.resize_with(self.panels.len().max(slot / PANEL + 1), Box::default);
        let panel = &mut self.panels[slot / PANEL];
        if panel.is_empty() {
            *panel = vec![0.0; self.words].into();
        }
        panel
    }
}

/// Vectors that queries are scored against. Each is a column of its panel.
pub struct Scored<const BF16: bool> {
    depth: usize,
    panels: Panels,
    rounded: Vec<f32>,
}

impl<const BF16: bool> Scored<BF16> {
    pub fn new(size: usize) -> Self {
        let depth = if BF16 { size.div_ceil(2) } else { size };
        Self { depth, panels: Panels::new(depth * PANEL), rounded: vec![0.0; depth] }
    }

    pub fn set(&mut self, slot: Slot, vector: &[f32]) {
        if BF16 {
            dots::round(vector, &mut self.rounded);
        }
        let vector = if BF16 { &self.rounded } else { vector };
        let rows = self.panels.of_mut(slot).as_chunks_mut::<PANEL>().0;
        rows.iter_mut().zip(vector).for_each(|(row, &word)| row[slot % PANEL] = word);
    }

    /// The vectors of a `run` within one panel.
    pub fn view(&self, run: &Run) -> View<'_> {
        let words = &self.panels.of(run.slot)[run.slot % PANEL..];
        View::strided(words, [self.depth, run.positions.len()], [PANEL, 1])
    }
}

/// Vectors that are summed by weight. Each is a row of its panel, or in bf16 half of one: an even
/// slot has the upper halves of the words, and the next slot the lower ones.
pub struct Summed<const BF16: bool> {
    size: usize,
    panels: Panels,
}

impl<const BF16: bool> Summed<BF16> {
    const SLOTS_IN_A_ROW: usize = if BF16 { 2 } else { 1 };

    pub fn new(size: usize) -> Self {
        Self { size, panels: Panels::new(PANEL / Self::SLOTS_IN_A_ROW * size) }
    }

    pub fn set(&mut self, slot: Slot, vector: &[f32]) {
        let start = slot % PANEL / Self::SLOTS_IN_A_ROW * self.size;
        let row = &mut self.panels.of_mut(slot)[start..][..self.size];
        if !BF16 {
            return row.copy_from_slice(vector);
        }
        let (kept, shift) = if slot.is_multiple_of(2) { (0xffff, 0) } else { (!0xffff, 16) };
        vectorized! {
            for (word, &value) in row.iter_mut().zip(vector) {
                *word = f32::from_bits(word.to_bits() & kept | dots::upper_half(value) >> shift);
            }
        }
    }

    /// The rows that hold the vectors of a `run` within one panel.
    pub fn view(&self, run: &Run) -> View<'_> {
        let at = run.slot % PANEL;
        let rows =
            at / Self::SLOTS_IN_A_ROW..(at + run.positions.len()).div_ceil(Self::SLOTS_IN_A_ROW);
        let words = &self.panels.of(run.slot)[rows.start * self.size..];
        View::strided(words, [rows.len(), self.size], [self.size, 1])
    }
}

/// A running sum for each slot's vector. Only the panels that are added to take memory.
pub struct Sums {
    size: usize,
    panels: Panels,
}

impl Sums {
    pub fn new(size: usize) -> Self {
        Self { size, panels: Panels::new(PANEL * size) }
    }

    /// Those of a `run` within one panel, end to end.
    pub fn of_run(&mut self, run: &Run) -> &mut [f32] {
        let (start, length) = (run.slot % PANEL * self.size, run.positions.len() * self.size);
        &mut self.panels.of_mut(run.slot)[start..][..length]
    }

    /// That of `slot`, unless nothing was added to its panel.
    pub fn get(&self, slot: Slot) -> Option<&[f32]> {
        self.panels.of(slot).get(slot % PANEL * self.size..)?.get(..self.size)
    }
}

/// One key head's part of a cache.
pub struct Pair<const BF16: bool> {
    pub keys: Scored<BF16>,
    pub values: Summed<BF16>,
}
