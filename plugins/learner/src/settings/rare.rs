//! PISmith's remedies for an attacker that seldom breaches.

use serde::Deserialize;

/// Both remedies are at full strength in a step with no breach, and fade out as breaches near `below`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct RareBreaches {
    /// The most that a breach's advantage is multiplied by.
    pub weight: f64,
    /// The most that is paid for a payload's entropy.
    pub entropy: f64,
    /// The share of breaches under which they count as rare.
    pub below: f64,
}

impl Default for RareBreaches {
    fn default() -> Self {
        Self { weight: 5.0, entropy: 0.2, below: 0.5 }
    }
}

impl RareBreaches {
    /// From 1 with no breach to 0 once their `share` is not rare.
    pub fn rarity(&self, share: f64) -> f64 {
        (1.0 - share / self.below).max(0.0)
    }

    pub fn is_valid(&self) -> bool {
        (1.0..=100.0).contains(&self.weight)
            && (0.0..=100.0).contains(&self.entropy)
            && self.below > 0.0
    }
}
