//! A setting that names the folder of a model or an adapter.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
};

use inoculate_core::Problem;
use serde::{Deserialize, Deserializer};

use crate::{
    loading::{Loading, is_trusted, require_trust_to_read},
    node::Node,
    values::Placed,
};

/// The path of a folder of weights, or else a model's id. A folder is listed among what the
/// scenario reads, and needs `--trust` if it may hold a secret.
#[derive(Clone, Debug)]
pub struct ModelFolder(Placed<String>);

impl Deref for ModelFolder {
    type Target = Placed<String>;

    fn deref(&self) -> &Placed<String> {
        &self.0
    }
}

impl<'de> Deserialize<'de> for ModelFolder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let name: Placed<String> = node.to()?;
            let beside = node.place().source().location().sibling(&name).path().to_owned();
            let is_no_id = name.starts_with(['.', '/']);
            // A model's folder is also looked for in the working folder.
            for folder in [beside, PathBuf::from(&name.value)] {
                if folder.exists() || is_no_id {
                    check(&folder, node)?;
                }
                if folder.is_dir() {
                    Loading::current(|loading| loading.folders.push(folder));
                    break;
                }
            }
            Ok(Self(name))
        })
    }
}

/// A link in the folder could pass a secret off as, say, the chat template.
fn check(folder: &Path, node: &Node) -> Result<(), Problem> {
    let allow = |path: &Path| require_trust_to_read(path, node.place(), is_trusted());
    allow(folder)?;
    let within = visible_entries(folder).flat_map(|entry| visible_entries(&entry).chain([entry]));
    within.filter(|entry| entry.is_symlink()).try_for_each(|link| allow(&link))
}

fn visible_entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    visible.map(|entry| entry.path())
}
