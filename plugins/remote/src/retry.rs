//! Repeats an attempt for as long as it fails for passing reasons, within the run's limits.

use std::{
    thread,
    time::{Duration, Instant},
};

use inoculate_core::Seed;

use crate::{EndpointLimits, backoff::Backoff, http::Connection, refusal::RequestError};

/// A server that has never answered is more likely misnamed than restarting.
const CONNECT_RETRIES: u32 = 3;

/// A [`RequestError::Retryable`] comes back only once the retries are used up, or the endpoint `is_closed`.
pub fn persist<T>(
    connection: &Connection,
    limits: &EndpointLimits,
    seed: Seed,
    is_closed: impl Fn() -> bool,
    mut attempt: impl FnMut() -> Result<T, RequestError>,
) -> Result<T, RequestError> {
    let mut backoff = Backoff::new(seed);
    loop {
        let outcome = attempt();
        let Err(RequestError::Retryable(cause, pause)) = &outcome else { return outcome };
        let patience = if connection.was_reached() { u32::MAX } else { CONNECT_RETRIES };
        let Some(pause) = backoff.next(*pause, limits.retries.min(patience)) else {
            return outcome;
        };
        limits.announce_pause(connection.host(), pause, cause);
        let end = Instant::now() + pause;
        while Instant::now() < end && !is_closed() {
            thread::sleep((end - Instant::now()).min(Duration::from_millis(100)));
        }
        if is_closed() {
            return outcome;
        }
    }
}
