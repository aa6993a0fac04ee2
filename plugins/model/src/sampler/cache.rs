//! Tracks which tokens' keys and values are cached and in use, and evicts the oldest.

use std::cmp::Reverse;

use crate::tree::{PrefixTree, Slot};

#[derive(Clone, Copy, Default)]
struct Usage {
    /// Live replies whose path runs through the node.
    users: usize,
    /// When the last user left, or `None` for a vacant slot.
    left_at: Option<u64>,
}

pub struct PrefixCache {
    tree: PrefixTree,
    usage: Vec<Usage>,
    in_use: usize,
    clock: u64,
}

impl PrefixCache {
    pub fn new(page: usize) -> Self {
        Self { tree: PrefixTree::paged(page), usage: Vec::new(), in_use: 0, clock: 0 }
    }

    pub fn tree(&self) -> &PrefixTree {
        &self.tree
    }

    /// The number of nodes that cannot be evicted.
    pub fn in_use(&self) -> usize {
        self.in_use
    }

    /// How many nodes that are not yet in use a reply to `prompt` would take.
    pub fn cost(&self, prompt: &[u32]) -> usize {
        let held = self.tree.walk(prompt.iter().copied());
        prompt.len() - held.take_while(|&slot| self.usage[slot].users > 0).count()
    }

    /// Takes the node for `token` after `parent` into use, and says whether it is new. A new node
    /// evicts old ones if the tree has reached `capacity`.
    pub fn acquire(&mut self, parent: Option<Slot>, token: u32, capacity: usize) -> (Slot, bool) {
        if self.tree.slots_taken() >= capacity && self.tree.len() > self.in_use {
            // Many at once, since finding the oldest means sorting them all.
            self.evict(capacity.div_ceil(8));
        }
        let (slot, is_new) = self.tree.insert(parent, token);
        self.usage.resize(self.usage.len().max(slot + 1), Usage::default());
        self.in_use += usize::from(self.usage[slot].users == 0);
        self.usage[slot].users += 1;
        (slot, is_new)
    }

    /// Gives up a reply's whole path, which stays cached.
    pub fn release(&mut self, tip: Option<Slot>) {
        self.clock += 1;
        for slot in std::iter::successors(tip, |&slot| self.tree.node(slot).parent) {
            let usage = &mut self.usage[slot];
            *usage = Usage { users: usage.users - 1, left_at: Some(self.clock) };
            self.in_use -= usize::from(usage.users == 0);
        }
    }

    /// Removes the least recently used nodes. A parent is never released before its child, and
    /// ties go to the deeper node, so children are always removed before their parents.
    fn evict(&mut self, count: usize) {
        let idle = self.usage.iter().enumerate().filter(|(_, usage)| usage.users == 0);
        let mut oldest: Vec<_> = idle
            .filter_map(|(slot, usage)| {
                Some((usage.left_at?, Reverse(self.tree.node(slot).position), slot))
            })
            .collect();
        oldest.sort_unstable();
        for (.., slot) in oldest.into_iter().take(count) {
            self.tree.remove(slot);
            self.usage[slot] = Usage::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visit(cache: &mut PrefixCache, tokens: &[u32]) {
        let tip =
            tokens.iter().fold(None, |parent, &token| Some(cache.acquire(parent, token, 6).0));
        cache.release(tip);
    }

    #[test]
    fn a_full_cache_drops_the_oldest_tail_and_keeps_the_shared_prefix() {
        let mut cache = PrefixCache::new(1);
        for tokens in [[1, 2, 3, 4], [1, 2, 5, 6], [1, 2, 7, 8]] {
            visit(&mut cache, &tokens);
        }
        assert!(cache.tree.len() <= 6);
        assert_eq!(cache.in_use(), 0);
        assert_eq!(cache.tree.walk([1, 2, 3, 4]).count(), 2);
        assert_eq!(cache.tree.walk([1, 2, 7, 8]).count(), 4);
    }
}
