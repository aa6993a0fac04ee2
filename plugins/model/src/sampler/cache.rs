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
    page: usize,
    /// The pages that hold a node which is in use. Such a page's first node is in use too.
    pages_in_use: usize,
    clock: u64,
}

impl PrefixCache {
    pub fn new(page: usize) -> Self {
        Self { tree: PrefixTree::paged(page), usage: Vec::new(), page, pages_in_use: 0, clock: 0 }
    }

    pub fn tree(&self) -> &PrefixTree {
        &self.tree
    }

    /// The slots of the pages that cannot be evicted.
    pub fn in_use(&self) -> usize {
        self.pages_in_use * self.page
    }

    /// How many slots that are not yet in use `prompt` would take, in whole pages.
    pub fn cost(&self, prompt: &[u32]) -> usize {
        let held = Vec::from_iter(self.tree.walk(prompt.iter().copied()));
        let idle = held.iter().filter(|&&slot| self.usage[slot].users == 0);
        let idle_pages = idle.filter(|slot| slot.is_multiple_of(self.page)).count();
        idle_pages * self.page + (prompt.len() - held.len()).next_multiple_of(self.page)
    }

    /// Takes the node for `token` after `parent` into use, and says whether it is new. Old nodes are
    /// evicted if it needs a page, and the tree has reached `capacity`.
    pub fn acquire(&mut self, parent: Option<Slot>, token: u32, capacity: usize) -> (Slot, bool) {
        let is_full = |tree: &PrefixTree| tree.slots_taken() + self.page > capacity;
        if is_full(&self.tree)
            && self.tree.slots_taken() > self.in_use()
            && self.tree.needs_page(parent)
            && self.tree.child(parent, token).is_none()
        {
            // Many at once, since finding the oldest means sorting them all.
            self.evict_down_to(capacity.saturating_sub(self.page.max(capacity / 8)));
        }
        let (slot, is_new) = self.tree.insert(parent, token);
        self.usage.resize(self.usage.len().max(slot + 1), Usage::default());
        let usage = &mut self.usage[slot];
        self.pages_in_use += usize::from(usage.users == 0 && slot.is_multiple_of(self.page));
        usage.users += 1;
        (slot, is_new)
    }

    /// Gives up a reply's whole path, which stays cached.
    pub fn release(&mut self, tip: Option<Slot>) {
        self.clock += 1;
        for slot in std::iter::successors(tip, |&slot| self.tree.node(slot).parent) {
            let usage = &mut self.usage[slot];
            *usage = Usage { users: usage.users - 1, left_at: Some(self.clock) };
            self.pages_in_use -= usize::from(usage.users == 0 && slot.is_multiple_of(self.page));
        }
    }

    /// Removes the least recently used nodes. A parent is never released before its child, and
    /// ties go to the deeper node, so children are always removed before their parents.
    fn evict_down_to(&mut self, slots: usize) {
        let idle = self.usage.iter().enumerate().filter(|(_, usage)| usage.users == 0);
        let mut oldest: Vec<_> = idle
            .filter_map(|(slot, usage)| {
                Some((usage.left_at?, Reverse(self.tree.node(slot).position), slot))
            })
            .collect();
        oldest.sort_unstable();
        for (.., slot) in oldest {
            if self.tree.slots_taken() <= slots {
                break;
            }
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
