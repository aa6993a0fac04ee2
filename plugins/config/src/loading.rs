//! What a setting may know about the scenario that is being loaded around it.
//!
//! Plugins derive `Deserialize`, which takes no context. So for the length of one load the context
//! lives on the loading thread, where `Plug`, `DataFile` and the types of names find it.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use inoculate_core::{Listing, Location, Place, Problem, Split};
use regex::regex;
use serde::{Deserialize, Deserializer};

use crate::{
    listings::ListingCache,
    node::Node,
    registry::{Extension, Plug, TypeRegistry},
    secrets,
};

/// The context of one load, and what the settings have asked of it.
#[derive(Default)]
pub struct Loading {
    /// The types that the scenario may name.
    pub registry: TypeRegistry,
    /// The split that is being loaded. `None` on a thread that is not loading a scenario.
    pub split: Option<Split>,
    /// Whether the user passed `--trust`.
    pub trusted: bool,
    /// Names that must turn out to be declared, by their kind.
    pub mentions: Vec<(&'static str, String, Place)>,
    /// The data files that settings have named.
    pub files: Vec<Location>,
    /// The folders of the models and adapters that settings have named.
    pub folders: Vec<PathBuf>,
    /// Whether any template names the canary.
    pub hides_canary: bool,
    /// What external environments have offered so far.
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
        let outer = CURRENT.replace(self);
        let loaded = load();
        CURRENT.set(outer);
        loaded
    }

    /// Gives `access` the context of the load on this thread.
    pub fn current<T>(access: impl FnOnce(&mut Loading) -> T) -> T {
        CURRENT.with_borrow_mut(access)
    }

    /// The split that this thread is loading.
    pub fn split() -> Option<Split> {
        Self::current(|loading| loading.split)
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
pub const ARGUMENT: &str = "argument";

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

/// Whether the scenario that is being loaded has the user's `--trust`.
pub fn is_trusted() -> bool {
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
pub fn require_trust_to_read(path: &Path, named_at: &Place, trusted: bool) -> Result<(), Problem> {
    let source = named_at.source();
    if trusted || source.is_inline() {
        return Ok(());
    }
    // No bundled scenario leaves its bundle, but the settings that a stored run has for one may.
    if source.location().is_bundled() {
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

/// The error for a scenario that would `act` on the real world without `--trust`.
pub fn lacks_trust(act: &str) -> Problem {
    Problem::bad_input(format!("this scenario would {act}; pass --trust to allow it"))
}
