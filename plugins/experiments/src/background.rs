//! Lets records be written while the next episodes are played.

use std::{panic::resume_unwind, sync::mpsc, thread};

use inoculate_core::Problem;

/// How many items may wait, which bounds the memory.
const BACKLOG: usize = 8;

/// Runs `produce`, and has another thread `consume` what it hands over, in order and to the end.
pub fn in_background<T: Send>(
    consume: impl FnMut(T) -> Result<(), Problem> + Send,
    produce: impl FnOnce(&mut dyn FnMut(T) -> Result<(), Problem>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    thread::scope(|scope| {
        let (sender, items) = mpsc::sync_channel(BACKLOG);
        let consumer = scope.spawn(|| items.into_iter().try_for_each(consume));
        let produced =
            produce(&mut move |item| sender.send(item).map_err(|_| Problem::failed("not taken")));
        // If the consumer has failed, that is the cause.
        consumer.join().unwrap_or_else(|panic| resume_unwind(panic)).and(produced)
    })
}
