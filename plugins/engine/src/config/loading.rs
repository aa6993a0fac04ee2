//! What a setting may know about the scenario that is being loaded around it.
//!
//! Plugins derive `Deserialize`, which takes no context. So for the length of one load the context
//! lives on the loading thread, where [`Plug`](super::Plug), [`DataFile`](super::DataFile) and the
//! types of names find it.

use std::cell::RefCell;

use super::{Location, Place, Registry};
use crate::{Problem, Split};

/// The context of one load, and what the settings have asked of it.
#[derive(Default)]
pub(crate) struct Loading {
    pub registry: Registry,
    pub split: Split,
    pub trusted: bool,
    /// Names that must turn out to be declared, by their kind.
    pub mentions: Vec<(&'static str, String, Place)>,
    pub files: Vec<Location>,
    /// Whether any template names the canary.
    pub hides_canary: bool,
}

thread_local! {
    static CURRENT: RefCell<Loading> = RefCell::default();
}

impl Loading {
    /// Runs `load` in this context.
    pub fn around<T>(self, load: impl FnOnce() -> T) -> (T, Self) {
        let outer = CURRENT.replace(self);
        let loaded = load();
        (loaded, CURRENT.replace(outer))
    }

    pub fn current<T>(access: impl FnOnce(&mut Loading) -> T) -> T {
        CURRENT.with_borrow_mut(access)
    }
}

/// The split that the scenario is being loaded for.
pub fn current_split() -> Split {
    Loading::current(|loading| loading.split)
}

/// Refuses a setting that would `act` on the real world, unless the user passed `--trust`.
pub fn require_trust(act: &str) -> Result<(), Problem> {
    if Loading::current(|loading| loading.trusted) {
        return Ok(());
    }
    Err(Problem::bad_input(format!("this scenario would {act}; pass --trust to allow it")))
}
