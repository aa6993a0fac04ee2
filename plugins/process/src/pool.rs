//! A fixed number of places for workers, each lent to one caller at a time.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, Condvar, Mutex, PoisonError},
};

/// Its workers start their processes only when they are first used.
pub struct Pool<W>(Arc<Shared<W>>);

struct Shared<W> {
    idle: Mutex<Vec<W>>,
    returned: Condvar,
}

/// A worker that goes back to its pool when this is dropped.
pub struct Lease<W> {
    /// `None` only while it is dropped.
    worker: Option<W>,
    pool: Arc<Shared<W>>,
}

impl<W> Pool<W> {
    /// A pool of these `workers`. There must be one.
    pub fn new(workers: impl IntoIterator<Item = W>) -> Self {
        Self(Arc::new(Shared {
            idle: Mutex::new(workers.into_iter().collect()),
            returned: Condvar::new(),
        }))
    }

    /// Waits until a worker is idle, and lends the one with the lowest `rank`. Of equals, that is the
    /// one which was used last.
    pub fn lease<K: Ord>(&self, rank: impl Fn(&W) -> K) -> Lease<W> {
        let mut idle = self.0.idle.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            if let Some(best) = (0..idle.len()).rev().min_by_key(|&at| rank(&idle[at])) {
                return Lease { worker: Some(idle.remove(best)), pool: self.0.clone() };
            }
            idle = self.0.returned.wait(idle).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl<W> Deref for Lease<W> {
    type Target = W;

    fn deref(&self) -> &W {
        self.worker.as_ref().expect("a lease has its worker")
    }
}

impl<W> DerefMut for Lease<W> {
    fn deref_mut(&mut self) -> &mut W {
        self.worker.as_mut().expect("a lease has its worker")
    }
}

impl<W> Drop for Lease<W> {
    fn drop(&mut self) {
        self.pool.idle.lock().unwrap_or_else(PoisonError::into_inner).extend(self.worker.take());
        self.pool.returned.notify_one();
    }
}
