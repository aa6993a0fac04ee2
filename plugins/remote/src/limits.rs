//! What all endpoints of a run share: how hard they are pressed, and when that ends.

use std::{
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bevy_ecs::resource::Resource;

/// A shorter pause is not worth a word.
const LONG_PAUSE: Duration = Duration::from_secs(1);
/// Many requests pause at once. One is announced only if it ends this much later than the last.
const ANNOUNCEMENT_GAP: Duration = Duration::from_secs(5);

/// None of this changes a result, so a resumed run may differ in it. Clones count together.
#[derive(Resource, Clone, Debug)]
#[non_exhaustive]
pub struct EndpointLimits {
    /// The most requests in flight to one model.
    pub in_flight: usize,
    /// How long one attempt may take, from connecting to the last byte.
    pub timeout: Duration,
    /// How often a request that failed for a passing reason is sent again.
    pub retries: u32,
    /// The tokens after which no new request is sent, over all endpoints.
    pub budget: Option<u64>,
    pub(crate) traffic: Arc<Traffic>,
}

#[derive(Debug, Default)]
pub struct Traffic {
    pub tokens: AtomicU64,
    pub in_flight: AtomicUsize,
    pub interrupted: AtomicBool,
    listener: OnceLock<fn(&str)>,
    /// The end of the last pause that was announced.
    announced: Mutex<Option<Instant>>,
}

impl Default for EndpointLimits {
    fn default() -> Self {
        let timeout = Duration::from_secs(300);
        let traffic = Arc::default();
        Self { in_flight: 32, timeout, retries: 8, budget: None, traffic }
    }
}

impl EndpointLimits {
    /// Sends nothing more, and has the run fail once the replies in flight are recorded. Gives
    /// their number.
    pub fn interrupt(&self) -> usize {
        self.traffic.interrupted.store(true, Relaxed);
        self.traffic.in_flight.load(Relaxed)
    }

    /// Whether [`interrupt`](Self::interrupt) has been called.
    pub fn is_interrupted(&self) -> bool {
        self.traffic.interrupted.load(Relaxed)
    }

    /// Has `listener` told of long waits, and of settings that a server rejects, from any thread.
    /// Only the first listener is kept.
    pub fn on_note(&self, listener: fn(&str)) {
        _ = self.traffic.listener.set(listener);
    }

    pub(crate) fn note(&self, text: &str) {
        if let Some(listener) = self.traffic.listener.get() {
            listener(text);
        }
    }

    pub(crate) fn announce_pause(&self, host: &str, pause: Duration, cause: &str) {
        let end = Instant::now() + pause;
        let mut announced = self.traffic.announced.lock().unwrap_or_else(PoisonError::into_inner);
        if pause >= LONG_PAUSE && announced.is_none_or(|last| end > last + ANNOUNCEMENT_GAP) {
            *announced = Some(end);
            self.note(&format!(
                "{host}: waiting {} s to try again, after {cause}",
                pause.as_secs()
            ));
        }
    }
}
