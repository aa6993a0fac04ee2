//! What a setting may know about the scenario that is being loaded around it.
//!
//! Plugins derive `Deserialize`, which takes no context. So for the length of one load the context
//! lives on the loading thread, where `Plug`, `DataFile` and the types of names find it.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use regex::regex;
use serde::{Deserialize, Deserializer};

use super::{
    node::Node,
    registry::{Extension, Plug, Registry},
    secrets,
};
use crate::{
    Problem, Split,
    listing::{Listing, ListingCache},
    source::{Location, Place},
};

/// The context of one load, and what the settings have asked of it.
#[derive(Default)]
pub(crate) struct Loading {
    pub registry: Registry,
    /// Nothing, on a thread that is not loading a scenario.
    pub split: Option<Split>,
    pub trusted: bool,
    /// Names that must turn out to be declared, by their kind.
    pub mentions: Vec<(&'static str, String, Place)>,
    pub files: Vec<Location>,
    /// Of models and adapters.
    pub folders: Vec<PathBuf>,
    /// Whether any template names the canary.
    pub hides_canary: bool,
    pub listings: ListingCache,
    /// The listing of each external environment, by its name in the scenario.
    pub listed: HashMap<Arc<str>, Arc<Listing>>,
}

thread_local! {
    static CURRENT: RefCell<Loading> = RefCell::default();
}

impl Loading {
    /// Runs `load` in this context.
    pub fn around<T>(self, load: impl FnOnce() -> T) -> T {
        let _in_progress = self.split.map(LoadInProgress::new);
        let outer = CURRENT.replace(self);
        let loaded = load();
        CURRENT.set(outer);
        loaded
    }

    pub fn current<T>(access: impl FnOnce(&mut Loading) -> T) -> T {
        CURRENT.with_borrow_mut(access)
    }

    /// The split that this thread is loading or, on a thread that a plugin has started, the one
    /// that all loads in progress share.
    pub fn split() -> Option<Split> {
        Self::current(|loading| loading.split).or_else(|| {
            let splits = loads_in_progress();
            splits.first().copied().filter(|first| splits.iter().all(|split| split == first))
        })
    }
}

fn loads_in_progress() -> MutexGuard<'static, Vec<Split>> {
    static SPLITS: Mutex<Vec<Split>> = Mutex::new(Vec::new());
    SPLITS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a split among the [`loads_in_progress`] for as long as it lives.
struct LoadInProgress(Split);

impl LoadInProgress {
    fn new(split: Split) -> Self {
        loads_in_progress().push(split);
        Self(split)
    }
}

impl Drop for LoadInProgress {
    fn drop(&mut self) {
        let mut splits = loads_in_progress();
        if let Some(own) = splits.iter().position(|&split| split == self.0) {
            splits.swap_remove(own);
        }
    }
}

impl<'de, X: Extension + ?Sized> Deserialize<'de> for Plug<X> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let (registry, earlier) =
                Loading::current(|loading| (loading.registry.clone(), loading.mentions.len()));
            let mut plug: Self = registry.read(node)?;
            let own = Loading::current(|loading| {
                loading.mentions.get(earlier..).unwrap_or_default().to_vec()
            });
            let own = own.into_iter().map(|(kind, name, _)| (kind, name));
            let has_code = ["defense", "judge", "environment"].contains(&X::KIND);
            plug.mentions =
                own.chain(has_code.then(|| named_in_code(node)).into_iter().flatten()).collect();
            Ok(plug)
        })
    }
}

/// The kind of a mention that is a tool's name, a space and an argument's. With no tool, any may have it.
pub(crate) const ARGUMENT: &str = "argument";

/// Notes that the setting which is being read names this `argument` of `tool`.
pub fn mention_argument(tool: &str, argument: &str, place: &Place) {
    let mention = (ARGUMENT, format!("{tool} {argument}"), place.clone());
    Loading::current(|loading| loading.mentions.push(mention));
}

/// The tools and arguments in the expressions of `node`, as in `tool == 'refund' and arguments.sum > 9`.
fn named_in_code(node: &Node) -> Vec<(&'static str, String)> {
    let named =
        regex!(r#"\btool\s*[=!]=\s*\\?["']([\w.-]+)|\barguments(?:\.(\w+\(?)|\[\\?["'](\w+))"#);
    let text = node.to_string();
    let mention = |found: regex::Captures| match (found.get(1), found.get(2).or(found.get(3))) {
        (Some(tool), _) => Some(("tool", tool.as_str().to_owned())),
        (_, name) => Some((
            ARGUMENT,
            format!(" {}", name.filter(|name| !name.as_str().ends_with('('))?.as_str()),
        )),
    };
    named.captures_iter(&text).filter_map(mention).collect()
}

/// The split that the scenario is being loaded for. While nothing loads, it is the test split.
///
/// # Panics
///
/// On a thread other than the loading one, if different splits are loading at that moment.
#[deprecated(note = "implement `Dataset::tasks_for`, or read `Attempt::split`")]
pub fn current_split() -> Split {
    let nothing_loads = || loads_in_progress().is_empty().then_some(Split::Test);
    let split = Loading::split().or_else(nothing_loads);
    split.expect("different splits are loading at once; implement `Dataset::tasks_for`")
}

/// Whether the scenario that is being loaded has the user's `--trust`.
pub(crate) fn is_trusted() -> bool {
    Loading::current(|loading| loading.trusted)
}

/// Refuses a setting that would `act` on the real world, unless the user passed `--trust`.
pub fn require_trust(act: &str) -> Result<(), Problem> {
    if is_trusted() { Ok(()) } else { Err(lacks_trust(act)) }
}

/// Whether the scenario is being loaded for a replay or a score, which starts and reaches nothing.
pub fn is_for_stored_run() -> bool {
    Loading::current(|loading| loading.listings.are_stored())
}

/// Refuses a `path` that may lead to a secret, unless the user typed it or the file that names it
/// is `trusted`.
pub(crate) fn require_trust_to_read(
    path: &Path,
    named_at: &Place,
    trusted: bool,
) -> Result<(), Problem> {
    let source = named_at.source();
    if trusted || source.is_inline() {
        return Ok(());
    }
    // No bundled scenario leaves its bundle, but the settings that a stored run has for one may.
    if source.location().bundle.is_some() {
        let refusal = || lacks_trust(&format!("read {}", path.display())).at(named_at);
        return if path.has_root() { Err(refusal()) } else { Ok(()) };
    }
    match secrets::suspicion(path, source.location().sibling(".").path()) {
        Some(reason) => {
            Err(lacks_trust(&format!("read {}, which {reason}", path.display())).at(named_at))
        }
        None => Ok(()),
    }
}

pub(crate) fn lacks_trust(act: &str) -> Problem {
    Problem::bad_input(format!("this scenario would {act}; pass --trust to allow it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(deprecated)]
    fn another_thread_finds_the_split_that_is_loading_and_never_guesses() {
        let loading = |split| Loading { split: Some(split), ..Loading::default() };
        let on_another_thread = || std::thread::spawn(current_split).join().ok();
        assert_eq!(loading(Split::Train).around(on_another_thread), Some(Split::Train));
        let two_at_once = || loading(Split::Dev).around(on_another_thread);
        assert_eq!(loading(Split::Train).around(two_at_once), None);
    }
}
