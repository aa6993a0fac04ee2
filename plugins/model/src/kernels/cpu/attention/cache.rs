//! One head's keys and values by slot, laid out so that products read them in place.

use crate::kernels::cpu::product::View;
use crate::tree::{Run, Slot};

/// The slots of a panel. One of heads of 64 values takes half of a first-level cache.
pub const PANEL: usize = 64;

/// A vector for each slot: as the rows of each panel or, with `COLUMNS`, as its columns. Panels
/// are allocated one by one, so that growing copies nothing.
pub struct Panels<const COLUMNS: bool> {
    size: usize,
    panels: Vec<Box<[f32]>>,
}

impl<const COLUMNS: bool> Panels<COLUMNS> {
    pub fn new(size: usize) -> Self {
        Self { size, panels: Vec::new() }
    }

    pub fn set(&mut self, slot: Slot, vector: &[f32]) {
        let (size, panels) = (self.size, self.panels.len().max(slot / PANEL + 1));
        self.panels.resize_with(panels, || vec![0.0; PANEL * size].into());
        let panel = &mut self.panels[slot / PANEL];
        if COLUMNS {
            let column = panel[slot % PANEL..].iter_mut().step_by(PANEL);
            column.zip(vector).for_each(|(place, &value)| *place = value);
        } else {
            panel[slot % PANEL * size..][..size].copy_from_slice(vector);
        }
    }

    /// The vectors of a `run` within one panel.
    pub fn view(&self, run: &Run) -> View<'_> {
        let (panel, at) = (&self.panels[run.slot / PANEL], run.slot % PANEL);
        let (count, size) = (run.positions.len(), self.size);
        match COLUMNS {
            true => View::strided(&panel[at..], [size, count], [PANEL, 1]),
            false => View::strided(&panel[at * size..], [count, size], [size, 1]),
        }
    }
}

/// The first of a pair is scored against, and the second is summed by weight.
pub struct Pair {
    pub scored: Panels<true>,
    pub summed: Panels<false>,
}

impl Pair {
    pub fn new(size: usize) -> Self {
        Self { scored: Panels::new(size), summed: Panels::new(size) }
    }
}
