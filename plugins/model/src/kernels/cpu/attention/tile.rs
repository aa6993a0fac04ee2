//! A few rows of a batch, and which of them read which keys.

use std::ops::Range;

use super::cache::PANEL;
use crate::tree::{PrefixTree, Run, Slot, seen_from};

pub struct Tile {
    /// For each row, the positions that it attends to.
    pub seen: Vec<Range<usize>>,
    /// The smallest range that holds all of those.
    pub positions: Range<usize>,
    /// Each row meets its own in order of position, in any batch.
    pub spans: Vec<Span>,
}

/// Keys within one panel, which are on the path of all of some rows, or later in the same chain.
#[derive(Debug, PartialEq)]
pub struct Span {
    pub rows: Range<usize>,
    pub keys: Run,
}

struct Chain {
    rows: Range<usize>,
    path: Vec<Run>,
    length: usize,
}

impl Tile {
    pub fn new(tree: &PrefixTree, rows: &[Slot], window: Option<usize>) -> Self {
        let seen =
            Vec::from_iter(rows.iter().map(|&row| seen_from(tree.node(row).position, window)));
        let mut end = 0;
        let chains = Vec::from_iter(tree.chains(rows).map(|chain| {
            end += chain.len();
            let path = tree.path(rows[end - 1]);
            Chain { rows: end - chain.len()..end, path, length: seen[end - 1].end }
        }));
        let mut tile = Self { positions: hull(&seen), seen, spans: Vec::new() };
        tile.add_spans(&chains, 0);
        tile
    }

    /// How many pairs of a row and a key it scores.
    pub fn work(&self) -> usize {
        self.spans.iter().map(|span| span.rows.len() * span.keys.positions.len()).sum()
    }

    /// Adds what all the `chains` share from the position `start` on, and then what only some do.
    fn add_spans(&mut self, chains: &[Chain], start: usize) {
        let (first, last) = (&chains[0], &chains[chains.len() - 1]);
        let shared = chains.windows(2).map(|pair| pair[0].shared_with(&pair[1])).min();
        let end = shared.unwrap_or(first.length);
        let rows = first.rows.start..last.rows.end;
        let wanted = start.max(hull(&self.seen[rows.clone()]).start)..end;
        for keys in first.path.iter().filter_map(|run| run.part(&wanted)).flat_map(by_panel) {
            self.spans.push(Span { rows: rows.clone(), keys });
        }
        if shared.is_some() {
            for closer in chains.chunk_by(|left, right| left.shared_with(right) > end) {
                self.add_spans(closer, end);
            }
        }
    }
}

impl Chain {
    /// How many nodes are on both paths.
    fn shared_with(&self, other: &Self) -> usize {
        let pairs = self.path.iter().zip(&other.path);
        let last = pairs.take_while(|(ours, theirs)| ours.slot == theirs.slot).last();
        last.map_or(0, |(ours, theirs)| ours.positions.end.min(theirs.positions.end))
    }
}

fn hull(ranges: &[Range<usize>]) -> Range<usize> {
    let wider =
        |all: Range<usize>, one: &Range<usize>| all.start.min(one.start)..all.end.max(one.end);
    ranges.iter().fold(ranges[0].clone(), wider)
}

fn by_panel(run: Run) -> impl Iterator<Item = Run> {
    let position = move |slot: Slot| (run.positions.start + slot).saturating_sub(run.slot);
    let panels = run.slot / PANEL..(run.slot + run.positions.len()).div_ceil(PANEL);
    panels.filter_map(move |panel| {
        run.part(&(position(panel * PANEL)..position((panel + 1) * PANEL)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_read_their_prefix_together_and_do_not_see_each_other() {
        let mut tree = PrefixTree::default();
        let prompt = (0..PANEL + 2).fold(None, |parent, _| Some(tree.insert(parent, 0).0));
        let tips = [1, 2].map(|token| tree.insert(prompt, token).0);
        let span = |rows, slot, positions| Span { rows, keys: Run { slot, positions } };
        let own = PANEL + 2..PANEL + 3;

        let spans = Tile::new(&tree, &tips, None).spans;
        assert_eq!(spans[..2], [span(0..2, 0, 0..PANEL), span(0..2, PANEL, PANEL..PANEL + 2)]);
        assert_eq!(spans[2..], [span(0..1, tips[0], own.clone()), span(1..2, tips[1], own)]);

        let spans = Tile::new(&tree, &tips, Some(2)).spans;
        assert_eq!(spans[0], span(0..2, PANEL + 1, PANEL + 1..PANEL + 2));
    }
}
