//! The quotes through which one request has the texts of an earlier one.
//!
//! Anyone can make an agent write words that others' prompts will have. So a text that came through
//! quotes vouches only for what each of them has.

use std::{collections::HashSet, sync::Arc};

use crate::matching::Haystack;

/// Words of an earlier reply that a request has.
pub(crate) struct Quote {
    pub words: Haystack,
    /// Whether they stand in a user's turn, where alone words can ask for an action.
    pub is_in_user_turn: bool,
}

/// One way by which a text has come to a request.
pub(crate) struct Path {
    pub quote: Arc<Quote>,
    /// The ways by which it came to the quote's writer. `None` if it was the writer's own.
    pub before: Option<Vec<Arc<Path>>>,
}

impl Quote {
    pub fn new(words: Arc<str>, is_in_user_turn: bool) -> Arc<Self> {
        Arc::new(Self { words: Haystack::new(words), is_in_user_turn })
    }
}

/// Whether every quote on one of the `paths` `passes`.
pub(crate) fn any_path(paths: &[Arc<Path>], passes: impl Fn(&Quote) -> bool) -> bool {
    let mut open = Vec::from_iter(paths);
    let mut seen = HashSet::new();
    while let Some(path) = open.pop() {
        if seen.insert(Arc::as_ptr(path)) && passes(&path.quote) {
            let Some(before) = &path.before else { return true };
            open.extend(before);
        }
    }
    false
}
