//! Turns any failure on a GPU into an error.
//!
//! CubeCL works on a thread of its own, and only logs a panic there. After a failed allocation it
//! skips the kernels that use the buffer, and the next read-back succeeds with stale values. Only a
//! panic hook can see that. The failure is kept for good, since any buffer may now be wrong.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;

use crate::ModelError;

/// How the names of CubeCL's device threads start.
const DEVICE_THREADS: [&str; 2] = ["DSD-", "DSU-"];
/// How CubeCL, CUDA and wgpu each say that memory has run out, in lower case.
const OUT_OF_MEMORY: [&str; 4] =
    ["can't allocate buffer", "out_of_memory", "out of memory", "alloc_failed"];
const LONGEST_CAUSE: usize = 400;

/// The first failure. Later ones are only its effects.
static FAILURE: Mutex<Option<String>> = Mutex::new(None);

thread_local! {
    static IS_IN_PASS: Cell<bool> = const { Cell::new(false) };
}

/// Runs `pass`, which must wait for the device before it returns. It gives no result if the device
/// has failed, now or earlier.
pub fn checked<T>(pass: impl FnOnce() -> Result<T, String>) -> Result<T, ModelError> {
    watch_panics();
    check()?;
    let was_in_pass = IS_IN_PASS.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(pass));
    IS_IN_PASS.set(was_in_pass);
    match outcome.unwrap_or_else(|_| Err("a pass through the model was broken off".into())) {
        Ok(result) => check().map(|()| result),
        Err(cause) => Err(describe(first_failure().get_or_insert(cause))),
    }
}

/// Lets another kind of GPU be used, after one has failed before anything was loaded onto it.
pub fn forget() {
    *first_failure() = None;
}

fn check() -> Result<(), ModelError> {
    first_failure().as_deref().map_or(Ok(()), |cause| Err(describe(cause)))
}

fn first_failure() -> MutexGuard<'static, Option<String>> {
    FAILURE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if IS_IN_PASS.get() || is_device_thread() {
                let cause = panic.payload_as_str().unwrap_or("no cause was given");
                first_failure().get_or_insert_with(|| cause.to_owned());
            } else {
                usual(panic);
            }
        }));
    });
}

fn is_device_thread() -> bool {
    let thread = thread::current();
    thread.name().is_some_and(|name| DEVICE_THREADS.iter().any(|start| name.starts_with(start)))
}

fn describe(cause: &str) -> ModelError {
    // A backtrace or a kernel's source may follow the cause.
    let cause = ["Backtrace", "   0: ", "[Source]"]
        .iter()
        .fold(cause, |text, mark| text.split(mark).next().unwrap_or(text));
    let lower_case = cause.to_lowercase();
    if OUT_OF_MEMORY.iter().any(|words| lower_case.contains(words)) {
        return ModelError::OutOfMemory;
    }
    let one_line = Vec::from_iter(cause.split_whitespace()).join(" ");
    ModelError::DeviceFailed(one_line.chars().take(LONGEST_CAUSE).collect())
}
