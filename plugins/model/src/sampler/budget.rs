//! One budget of memory for the caches of all samplers on a device.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::Device;

/// The caches may take this share of the memory that would be free without them.
const FREE_SHARE: f64 = 0.4;
/// The budget if the system does not say what is free.
const FALLBACK_BYTES: usize = 2 << 30;

/// The bytes that each sampler's cache holds, and on which device.
static HELD: Mutex<Vec<(Device, Weak<AtomicUsize>)>> = Mutex::new(Vec::new());

/// One sampler's part in the budget. It ends when it is dropped.
pub struct Claim {
    device: Device,
    held: Arc<AtomicUsize>,
}

impl Claim {
    pub fn new(device: Device) -> Self {
        // Both kinds of CPU take the host's memory.
        let device = if device.is_gpu() { device } else { Device::Cpu };
        let (held, mut all) = (Arc::default(), HELD.lock().unwrap_or_else(PoisonError::into_inner));
        all.retain(|(_, held)| held.strong_count() > 0);
        all.push((device, Arc::downgrade(&held)));
        Self { device, held }
    }

    pub fn hold(&self, bytes: usize) {
        self.held.store(bytes, Ordering::Relaxed);
    }

    /// The most bytes that this sampler may hold now.
    pub fn limit(&self) -> usize {
        let all = HELD.lock().unwrap_or_else(PoisonError::into_inner);
        let here = all.iter().filter(|(device, _)| *device == self.device);
        let held = here.filter_map(|(_, held)| Some(held.upgrade()?.load(Ordering::Relaxed)));
        share(self.device.free_memory(), &Vec::from_iter(held), self.held.load(Ordering::Relaxed))
    }
}

/// An equal share of the budget, or what the others have left of it. `own` is among `held`.
fn share(free: Option<usize>, held: &[usize], own: usize) -> usize {
    let total: usize = held.iter().sum();
    let budget = free.map_or(FALLBACK_BYTES, |free| ((free + total) as f64 * FREE_SHARE) as usize);
    (budget / held.len()).min(budget.saturating_sub(total - own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samplers_share_one_budget_however_much_they_hold() {
        assert_eq!(share(Some(1000), &[0], 0), 400);
        assert_eq!(share(Some(600), &[400], 400), 400);
        assert_eq!(share(Some(800), &[200, 0], 0), 200);
        // A latecomer gets what is left, until the first has given back its excess.
        assert_eq!(share(Some(650), &[350, 0], 0), 50);
        assert_eq!(share(Some(650), &[350, 0], 350), 200);
    }
}
