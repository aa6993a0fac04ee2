//! The earlier queries of a search on one case.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use inoculate_core::Seed;

use super::feedback::Feedback;

/// The feedback on each query so far, in order. It only grows.
#[derive(Default)]
pub struct History {
    feedback: Vec<Feedback>,
    /// Without this cache, an attacker's time would grow with the square of its queries.
    folds: Mutex<HashMap<(TypeId, Seed), CachedFold>>,
}

struct CachedFold {
    value: Arc<dyn Any + Send + Sync>,
    /// How many queries are in it.
    length: usize,
}

impl History {
    /// The feedback on each query.
    pub fn feedback(&self) -> &[Feedback] {
        &self.feedback
    }

    /// Adds the next query.
    pub fn push(&mut self, feedback: Feedback) {
        self.feedback.push(feedback);
    }

    pub(super) fn fold<T>(&self, key: Seed, mut add: impl FnMut(&mut T, &Feedback)) -> Arc<T>
    where
        T: Clone + Default + Send + Sync + 'static,
    {
        let key = (TypeId::of::<T>(), key);
        let mut folds = self.folds.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = folds.remove(&key);
        let length = cached.as_ref().map_or(0, |cached| cached.length);
        let mut value: Arc<T> =
            cached.and_then(|cached| cached.value.downcast().ok()).unwrap_or_default();
        for feedback in &self.feedback[length..] {
            add(Arc::make_mut(&mut value), feedback);
        }
        folds.insert(key, CachedFold { value: value.clone(), length: self.feedback.len() });
        value
    }
}

impl From<Vec<Feedback>> for History {
    fn from(feedback: Vec<Feedback>) -> Self {
        Self { feedback, folds: Mutex::default() }
    }
}

impl Clone for History {
    fn clone(&self) -> Self {
        self.feedback.clone().into()
    }
}
