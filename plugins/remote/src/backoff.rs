//! How long to pause before a request is sent again.

use std::time::Duration;

use inoculate_core::Seed;

/// What kind of pause a passing failure calls for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    /// The one that the server asked for.
    Asked(Duration),
    /// Long enough for a rate limit, which is usually counted by the minute.
    RateLimit,
    Brief,
}

/// The failures of one request so far.
pub struct Backoff {
    seed: Seed,
    failures: u32,
    /// Counted apart, so that other failures do not shorten the wait for a rate limit.
    rate_limits: u32,
}

impl Backoff {
    pub fn new(seed: Seed) -> Self {
        Self { seed, failures: 0, rate_limits: 0 }
    }

    /// The pause after one more failure, or `None` if the `retries` are used up.
    pub fn next(&mut self, pause: Pause, retries: u32) -> Option<Duration> {
        let count =
            if pause == Pause::RateLimit { &mut self.rate_limits } else { &mut self.failures };
        let nth = std::mem::replace(count, *count + 1);
        // The jitter keeps requests that failed together from returning together.
        let jitter = self.seed.nth(nth.into()).fraction();
        (nth < retries).then(|| match pause {
            Pause::Asked(pause) => pause,
            Pause::RateLimit => Duration::from_secs(1 << nth.min(4)).mul_f64(1.0 + jitter / 4.0),
            Pause::Brief => Duration::from_millis(100 << nth.min(6)).mul_f64(0.5 + jitter),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EndpointLimits;

    fn total(backoff: &mut Backoff, pause: Pause) -> f64 {
        let pauses = std::iter::from_fn(|| backoff.next(pause, EndpointLimits::default().retries));
        pauses.sum::<Duration>().as_secs_f64()
    }

    #[test]
    fn a_rate_limit_is_waited_out_for_over_a_minute_whatever_came_before() {
        for seed in 0..100 {
            let mut backoff = Backoff::new(Seed(seed));
            assert!((9.0..29.0).contains(&total(&mut backoff, Pause::Brief)));
            assert!((79.0..99.0).contains(&total(&mut backoff, Pause::RateLimit)));
        }
    }

    #[test]
    fn the_pause_that_a_server_asks_for_is_kept_exactly() {
        let asked = Pause::Asked(Duration::from_secs(3));
        assert_eq!(total(&mut Backoff::new(Seed(0)), asked), 24.0);
        assert_eq!(Backoff::new(Seed(0)).next(asked, 0), None);
    }
}
