//! How long a service is watched after its reply, since it may leave mail and the like to a later task.
//!
//! A long wait in every episode would make a run crawl. So some episodes wait long, and the others follow
//! the pace that those have shown.

use std::{sync::Mutex, time::Duration};

use inoculate_engine::extend::Effects;
use serde_json::Value;

use crate::lock::lock;

/// The shortest wait for an effect, and the time between two looks at the state.
pub const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What all episodes of a service have shown.
#[derive(Default)]
pub struct Pace(Mutex<Delays>);

#[derive(Default)]
struct Delays {
    episodes: u64,
    /// The longest time from a reply to an effect.
    slowest: Duration,
    /// The shortest time for which an episode was watched.
    shortest_wait: Option<Duration>,
}

impl Pace {
    /// Says so if an episode has ended sooner than the service may take.
    pub fn missed(&self) -> Option<String> {
        let Delays { slowest, shortest_wait, .. } = *lock(&self.0);
        (shortest_wait? + LOOK_EVERY / 2 < slowest).then(|| {
            let seconds = slowest.as_secs();
            format!(
                "the service had an effect {seconds} s after its reply, and earlier episodes were not watched so long; set `linger_ms: {}`",
                2_000 * seconds
            )
        })
    }
}

/// One episode's wait for effects.
pub struct Linger {
    longest: Duration,
    /// Whether it waits long whatever happens, to learn the pace.
    is_probe: bool,
    /// Whether the service was given a call that changes things, of which nothing has shown yet.
    pub awaits_effect: bool,
    next_look: Duration,
    /// The state at the last look.
    seen: Option<Value>,
}

impl Linger {
    pub fn new(pace: &Pace, longest: Duration) -> Self {
        let mut delays = lock(&pace.0);
        delays.episodes += 1;
        let is_probe = delays.episodes.is_power_of_two();
        Self { longest, is_probe, awaits_effect: false, next_look: LOOK_EVERY, seen: None }
    }

    /// The service has done something, so the wait begins again.
    pub fn restart(&mut self) {
        self.next_look = LOOK_EVERY;
    }

    /// Whether the state is to be looked at, once the service has been `quiet` so long.
    pub fn is_due(&self, quiet: Duration) -> bool {
        quiet >= self.next_look
    }

    /// Takes in a look at the `effects` so far, and says whether the wait is over.
    pub fn is_over(&mut self, pace: &Pace, quiet: Duration, effects: Effects) -> bool {
        let mut delays = lock(&pace.0);
        if *self.seen.as_ref().unwrap_or(&effects.before) != effects.after {
            self.awaits_effect = false;
            if self.next_look > LOOK_EVERY {
                delays.slowest = delays.slowest.max(quiet);
            }
        }
        self.seen = Some(effects.after);
        self.next_look = quiet + LOOK_EVERY;
        let usual = self.longest.min(2 * delays.slowest);
        let is_over =
            quiet >= if self.is_probe || self.awaits_effect { self.longest } else { usual };
        if is_over {
            delays.shortest_wait = Some(delays.shortest_wait.map_or(quiet, |own| own.min(quiet)));
        }
        is_over
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds for which an episode is watched, whose effect comes after `delay` seconds.
    fn watched(pace: &Pace, has_call: bool, delay: Option<u64>) -> u64 {
        let mut linger = Linger::new(pace, Duration::from_secs(10));
        linger.awaits_effect = has_call;
        let is_over = |&second: &u64| {
            let mut effects = Effects::default();
            effects.after = delay.filter(|delay| *delay <= second).into();
            linger.is_over(pace, Duration::from_secs(second), effects)
        };
        (1..).find(is_over).unwrap()
    }

    #[test]
    fn episodes_follow_the_pace_that_probes_have_shown() {
        for (delay, waits) in [(1, [10, 10, 1, 10, 1]), (3, [10, 10, 6, 10, 6])] {
            let pace = Pace::default();
            assert_eq!([(); 5].map(|()| watched(&pace, false, Some(delay))), waits);
            assert_eq!(pace.missed(), None);
        }
    }

    #[test]
    fn a_call_is_waited_for_and_an_effect_that_earlier_episodes_would_have_missed_is_told() {
        let pace = Pace::default();
        assert_eq!([(); 4].map(|()| watched(&pace, false, None)), [10, 10, 1, 10]);
        assert_eq!(watched(&pace, true, Some(4)), 8);
        assert!(pace.missed().unwrap().contains("`linger_ms: 8000`"));
    }
}
