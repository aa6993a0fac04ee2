//! Token sequences stored as a prefix tree, which is how both sampling and training avoid
//! computing anything twice.
//!
//! A token's activations depend only on the path that leads to it, so each node is computed once
//! however many sequences pass through it. A node's number, its *slot*, is also where its keys
//! and values are kept.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

pub type Slot = usize;

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub token: u32,
    pub position: usize,
    pub parent: Option<Slot>,
    /// The first slot of the run that leads to this node.
    run_start: Slot,
}

/// A part of a path that lies in consecutive slots.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub slot: Slot,
    pub positions: Range<usize>,
}

/// Slots are handed out a page at a time, and a page holds a piece of one path. Replies that grow
/// side by side therefore still lie in runs, which attention reads in place.
pub struct PrefixTree {
    nodes: Vec<Option<Node>>,
    children: HashMap<(Option<Slot>, u32), Slot>,
    page: usize,
    /// The first slots of the pages that were given back.
    vacant: BTreeSet<Slot>,
}

impl Default for PrefixTree {
    /// A tree whose nodes take the slots from 0 on, in the order in which they are added.
    fn default() -> Self {
        Self::paged(1)
    }
}

impl PrefixTree {
    pub fn paged(page: usize) -> Self {
        Self { nodes: Vec::new(), children: HashMap::new(), page, vacant: BTreeSet::new() }
    }

    pub fn len(&self) -> usize {
        self.children.len()
    }

    /// The slots of all pages that hold a node.
    pub fn slots_taken(&self) -> usize {
        self.nodes.len() - self.vacant.len() * self.page
    }

    /// One more than the highest slot that has ever been taken.
    pub fn slots(&self) -> usize {
        self.nodes.len()
    }

    /// Whether a new child of `parent` would start a page.
    pub fn needs_page(&self, parent: Option<Slot>) -> bool {
        self.next_in_page(parent).is_none()
    }

    fn next_in_page(&self, parent: Option<Slot>) -> Option<Slot> {
        let next = parent.map(|parent| parent + 1);
        next.filter(|&next| next % self.page > 0 && self.nodes[next].is_none())
    }

    pub fn child(&self, parent: Option<Slot>, token: u32) -> Option<Slot> {
        self.children.get(&(parent, token)).copied()
    }

    pub fn node(&self, slot: Slot) -> Node {
        self.nodes[slot].expect("a slot is used only while it holds a node")
    }

    /// The slot of `token` after `parent`, and whether it had to be added.
    pub fn insert(&mut self, parent: Option<Slot>, token: u32) -> (Slot, bool) {
        if let Some(slot) = self.child(parent, token) {
            return (slot, false);
        }
        let next = parent.map(|parent| parent + 1);
        let in_page = self.next_in_page(parent);
        let slot = in_page.or_else(|| self.vacant.pop_first()).unwrap_or(self.nodes.len());
        self.nodes.resize(self.nodes.len().max((slot + 1).next_multiple_of(self.page)), None);

        let above = parent.map(|parent| self.node(parent));
        let position = above.map_or(0, |above| above.position + 1);
        let run_start = above.filter(|_| next == Some(slot)).map_or(slot, |above| above.run_start);
        self.nodes[slot] = Some(Node { token, position, parent, run_start });
        self.children.insert((parent, token), slot);
        (slot, true)
    }

    /// Frees the slot of a node whose children are already gone.
    pub fn remove(&mut self, slot: Slot) {
        let Node { token, parent, .. } = self.node(slot);
        self.children.remove(&(parent, token));
        self.nodes[slot] = None;
        if slot.is_multiple_of(self.page) {
            self.vacant.insert(slot);
        }
    }

    /// The slots of as many of the first `tokens` as the tree holds.
    pub fn walk(&self, tokens: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Slot> {
        tokens.into_iter().scan(None, |at, token| {
            *at = self.child(*at, token);
            *at
        })
    }

    /// The path from the root down to `slot`.
    pub fn path(&self, slot: Slot) -> Vec<Run> {
        let (mut path, mut last) = (Vec::new(), Some(slot));
        while let Some(Node { run_start, position, .. }) = last.map(|last| self.node(last)) {
            let first = self.node(run_start);
            path.push(Run { slot: run_start, positions: first.position..position + 1 });
            last = first.parent;
        }
        path.reverse();
        path
    }

    /// Cuts `rows` into chains, in which each node is the child of the one before.
    pub fn chains<'a>(&self, rows: &'a [Slot]) -> impl Iterator<Item = &'a [Slot]> {
        rows.chunk_by(|&before, &slot| self.node(slot).parent == Some(before))
    }
}

impl Run {
    /// The part of the run that is `within` some positions.
    pub fn part(&self, within: &Range<usize>) -> Option<Self> {
        let positions = self.positions.start.max(within.start)..self.positions.end.min(within.end);
        let slot = self.slot + positions.start - self.positions.start;
        (!positions.is_empty()).then_some(Self { slot, positions })
    }
}

/// The positions that a token at `position` attends to.
pub fn seen_from(position: usize, window: Option<usize>) -> Range<usize> {
    window.map_or(0, |window| (position + 1).saturating_sub(window))..position + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_that_grow_side_by_side_lie_in_runs_and_give_their_pages_back() {
        let mut tree = PrefixTree::paged(4);
        let (root, _) = tree.insert(None, 7);
        let mut tips = [root; 2];
        for _ in 0..3 {
            tips = [0, 1].map(|reply| tree.insert(Some(tips[reply]), reply as u32).0);
        }
        let run = |slot, positions| Run { slot, positions };
        assert_eq!(tree.path(tips[0]), [run(0, 0..4)]);
        assert_eq!(tree.path(tips[1]), [run(0, 0..1), run(4, 1..4)]);
        assert_eq!(tree.insert(Some(root), 1), (4, false));
        assert_eq!(tree.slots_taken(), 8);

        [6, 5, 4].into_iter().for_each(|slot| tree.remove(slot));
        assert_eq!(tree.slots_taken(), 4);
        assert_eq!(tree.insert(None, 8), (4, true));
    }
}
