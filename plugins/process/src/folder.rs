//! An episode's own folder, which is the part of a program's state that judges can see.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    path::{Component, MAIN_SEPARATOR, Path, PathBuf},
};

use inoculate_core::{Problem, limits};
use serde_json::Value;
use tempfile::TempDir;

/// What the folder is called in all that agents read and write. Its real name differs in each
/// episode, which would make twins differ and runs unrepeatable.
pub const SHOWN_AS: &str = "/scratch";
/// What stands for it in an argument or a variable.
pub const PLACEHOLDER: &str = "{folder}";
/// Files and folders in it.
const ENTRIES: usize = 10_000;

/// It is removed when this is dropped.
pub struct Folder {
    /// With no symbolic link in it, as servers report it.
    path: PathBuf,
    _removed_on_drop: TempDir,
}

/// Whether the path `name` stays within the folder.
pub fn is_inside(name: &str) -> bool {
    let mut parts = Path::new(name).components();
    !name.is_empty() && parts.all(|part| matches!(part, Component::Normal(_)))
}

/// Refuses `files` that are not texts by their paths within the folder.
pub fn check(files: &Value) -> Result<(), Problem> {
    let expected = || Problem::bad_input(r#"expected files, as in {"notes/a.txt": "text"}"#);
    files.as_object().ok_or_else(expected)?.iter().try_for_each(|(name, text)| match text {
        _ if !is_inside(name) => Err(Problem::bad_input(format!("`{name}` is not in the folder"))),
        Value::String(_) => Ok(()),
        _ => Err(expected()),
    })
}

impl Folder {
    /// A new folder with `files`, which have passed [`check`].
    pub fn holding(files: &Value) -> Result<Self, Problem> {
        let temporary = TempDir::with_prefix("inoculate-").map_err(Problem::failed)?;
        let path = temporary.path().canonicalize().map_err(Problem::failed)?;
        for (name, text) in files.as_object().into_iter().flatten() {
            let file = path.join(name);
            file.parent().map(fs::create_dir_all).transpose().map_err(Problem::writing(&file))?;
            fs::write(&file, text.as_str().unwrap_or_default()).map_err(Problem::writing(&file))?;
        }
        Ok(Self { path, _removed_on_drop: temporary })
    }

    /// Where it really is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text of each file, in the order of their paths. One that is too long, or no text, is null.
    pub fn files(&self) -> Result<Value, Problem> {
        let text = |(name, about): (String, Metadata)| {
            let is_read = about.is_file() && about.len() <= limits::MESSAGE_BYTES as u64;
            let text = is_read.then(|| fs::read_to_string(self.path.join(&name)).ok()).flatten();
            (name, Value::from(text))
        };
        Ok(entries(&self.path)?.into_iter().map(text).collect())
    }
}

/// All in `root` but its folders, by their paths within it. No link is followed, since it could lead out.
pub fn entries(root: &Path) -> Result<BTreeMap<String, Metadata>, Problem> {
    let mut found = BTreeMap::new();
    let mut folders = vec![root.to_owned()];
    let mut count = 0;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).map_err(Problem::failed)?.flatten() {
            count += 1;
            if count > ENTRIES {
                return Err(Problem::failed(format!("the folder has over {ENTRIES} entries")));
            }
            let (Ok(about), path) = (entry.metadata(), entry.path()) else { continue };
            if about.is_dir() {
                folders.push(path);
            } else if let Ok(name) = path.strip_prefix(root) {
                found.insert(name.to_string_lossy().replace(MAIN_SEPARATOR, "/"), about);
            }
        }
    }
    Ok(found)
}
