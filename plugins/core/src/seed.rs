//! Seeds that are split by name and number, so that no draw depends on any other.

use serde::{Deserialize, Serialize};

/// The root of a tree of independent random streams.
///
/// ```
/// use inoculate_core::Seed;
/// let episode = Seed(7).named("episode").nth(3);
/// assert_ne!(episode.named("victim"), episode.named("marker"));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Seed(pub u64);

impl Seed {
    /// The `index`th child.
    pub fn nth(self, index: u64) -> Self {
        Self(scramble(scramble(self.0).wrapping_add(index)))
    }

    /// The child for `purpose`.
    pub fn named(self, purpose: &str) -> Self {
        purpose.as_bytes().chunks(8).fold(self.nth(!(purpose.len() as u64)), |seed, chunk| {
            seed.nth(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
        })
    }

    /// A number from 0 up to, but not including, 1.
    pub fn fraction(self) -> f64 {
        (scramble(self.0) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A number below `count`, or 0 if there is none.
    pub fn below(self, count: usize) -> usize {
        ((u128::from(scramble(self.0)) * count as u128) >> 64) as usize
    }

    /// One of `items`.
    pub fn pick<T>(self, items: &[T]) -> Option<&T> {
        items.get(self.below(items.len()))
    }

    /// The `draw`th card from a pack of `count`, which is shuffled anew each time that it runs out.
    ///
    /// ```
    /// let mut hand = [0, 1, 2].map(|draw| inoculate_core::Seed(5).deal(draw, 3));
    /// hand.sort();
    /// assert_eq!(hand, [0, 1, 2]);
    /// ```
    pub fn deal(self, draw: u64, count: usize) -> usize {
        let count = count.max(1) as u64;
        let pack = self.nth(draw / count);
        let mask = count.next_power_of_two() - 1;
        // Each step permutes the numbers under the mask, so no pack needs to be kept.
        let permute = |card: u64| {
            (0..6).map(|round| pack.nth(round).0).fold(card, |card, key| {
                let card = card.wrapping_mul(key | 1).wrapping_add(key >> 32) & mask;
                card ^ (card >> (mask.count_ones() / 2).max(1))
            })
        };
        let mut card = permute(draw % count);
        while card >= count {
            card = permute(card);
        }
        card as usize
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.nth(last as u64).below(last + 1));
        }
    }
}

/// One step of SplitMix64.
fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}
