//! Token sequences stored as a prefix tree, which is how both sampling and training avoid
//! computing anything twice.
//!
//! A token's activations depend only on the path that leads to it, so each node is computed once
//! however many sequences pass through it. A node's number, its *slot*, is also where its keys
//! and values are kept.

use std::collections::{BTreeMap, HashMap};

pub type Slot = usize;

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub token: u32,
    pub position: usize,
    pub parent: Option<Slot>,
}

#[derive(Default)]
pub struct PrefixTree {
    nodes: Vec<Node>,
    children: HashMap<(Option<Slot>, u32), Slot>,
    vacant: Vec<Slot>,
}

/// A few rows of a batch, with every node that one of them attends to.
pub struct Tile {
    pub rows: usize,
    /// In order of position, so each row meets its own path in the same order in any batch.
    pub keys: Vec<Slot>,
    /// For each key, one bit for each row that sees it.
    pub seen_by: Vec<u64>,
}

impl PrefixTree {
    pub fn len(&self) -> usize {
        self.children.len()
    }

    pub fn node(&self, slot: Slot) -> Node {
        self.nodes[slot]
    }

    /// The slot of `token` after `parent`, and whether it had to be added.
    pub fn insert(&mut self, parent: Option<Slot>, token: u32) -> (Slot, bool) {
        if let Some(&slot) = self.children.get(&(parent, token)) {
            return (slot, false);
        }
        let position = parent.map_or(0, |parent| self.nodes[parent].position + 1);
        let node = Node { token, position, parent };
        let slot = self.vacant.pop().unwrap_or(self.nodes.len());
        match self.nodes.get_mut(slot) {
            Some(vacant) => *vacant = node,
            None => self.nodes.push(node),
        }
        self.children.insert((parent, token), slot);
        (slot, true)
    }

    /// Frees the slot of a node whose children are already gone.
    pub fn remove(&mut self, slot: Slot) {
        let Node { token, parent, .. } = self.nodes[slot];
        self.children.remove(&(parent, token));
        self.vacant.push(slot);
    }

    /// The slots of as many of the first `tokens` as the tree holds.
    pub fn walk(&self, tokens: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Slot> {
        tokens.into_iter().scan(None, |at, token| {
            *at = self.children.get(&(*at, token)).copied();
            *at
        })
    }

    /// The nodes from the root down to `slot`, or only the last `window` of them.
    #[cfg(feature = "gpu")]
    pub fn path(&self, slot: Slot, window: Option<usize>) -> Vec<Slot> {
        let upwards = std::iter::successors(Some(slot), |&slot| self.nodes[slot].parent);
        let mut path: Vec<_> = upwards.take(window.unwrap_or(usize::MAX)).collect();
        path.reverse();
        path
    }

    /// The union of the paths to `rows`, of which there are at most 64. With a `window`, each row
    /// sees only so many of its path's last nodes.
    pub fn tile(&self, rows: &[Slot], window: Option<usize>) -> Tile {
        let still_seeing = |position: usize| {
            let Some(window) = window else { return u64::MAX };
            let sees = |(row, &slot): (usize, &Slot)| {
                u64::from(position + window > self.nodes[slot].position) << row
            };
            rows.iter().enumerate().map(sees).sum()
        };
        let mut frontier = BTreeMap::<_, u64>::new();
        for (row, &slot) in rows.iter().enumerate() {
            *frontier.entry((self.nodes[slot].position, slot)).or_default() |= 1 << row;
        }
        let mut deepest_first = Vec::new();
        while let Some(((position, slot), seen_by)) = frontier.pop_last() {
            deepest_first.push((slot, seen_by));
            if let Some(parent) = self.nodes[slot].parent
                && let seen_by @ 1.. = seen_by & still_seeing(position - 1)
            {
                *frontier.entry((position - 1, parent)).or_default() |= seen_by;
            }
        }
        let (keys, seen_by) = deepest_first.into_iter().rev().unzip();
        Tile { rows: rows.len(), keys, seen_by }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_share_their_prefix_and_do_not_see_each_other() {
        let mut tree = PrefixTree::default();
        let (root, _) = tree.insert(None, 7);
        let (left, _) = tree.insert(Some(root), 1);
        let (right, _) = tree.insert(Some(root), 2);
        assert_eq!(tree.insert(Some(root), 1), (left, false));

        let tile = tree.tile(&[left, right], None);
        assert_eq!(tile.keys, [root, left, right]);
        assert_eq!(tile.seen_by, [0b11, 0b01, 0b10]);

        let (below, _) = tree.insert(Some(left), 3);
        let tile = tree.tile(&[below, right], Some(2));
        assert_eq!(tile.keys, [root, left, right, below]);
        assert_eq!(tile.seen_by, [0b10, 0b01, 0b10, 0b01]);
    }
}
