//! A program's folder for one episode, and what it changes there.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    path::Path,
};

use inoculate_core::{Problem, limits};
use inoculate_process::folder::{Folder, entries};
use regex::bytes::regex;
use serde_json::{Map, Value};

/// The most bytes that are copied for one episode.
const COPIED_BYTES: u64 = 256 << 20;
/// The most bytes of a changed file that are read. Of a database, only the texts are kept.
const READ_BYTES: u64 = 64 << 20;

pub struct Workspace {
    folder: Folder,
    /// The files that were only copied, as they were then.
    copied: BTreeMap<String, Metadata>,
}

impl Workspace {
    /// A folder with `files`, and with a `copy` of these paths within `home`.
    pub fn new(files: &Value, home: &Path, copy: &[String]) -> Result<Self, Problem> {
        let folder = Folder::holding(files)?;
        let mut copied = BTreeMap::new();
        let mut bytes = 0;
        for name in copy {
            let root = home.join(name);
            let names = if root.is_dir() {
                entries(&root)?
                    .keys()
                    .map(|inner| format!("{}/{inner}", name.trim_end_matches('/')))
                    .collect()
            } else {
                vec![name.clone()]
            };
            for name in names.into_iter().filter(|name| files.get(name).is_none()) {
                let (from, to) = (home.join(&name), folder.path().join(&name));
                to.parent().map(fs::create_dir_all).transpose().map_err(Problem::writing(&to))?;
                bytes += fs::metadata(&from).map_err(Problem::reading(&from))?.len();
                if bytes > COPIED_BYTES {
                    return Err(Problem::failed(format!(
                        "`copy` may hold {} MiB",
                        COPIED_BYTES >> 20
                    )));
                }
                fs::copy(&from, &to).map_err(Problem::reading(&from))?;
                copied.insert(name, fs::metadata(&to).map_err(Problem::reading(&to))?);
            }
        }
        Ok(Self { folder, copied })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The text of each file, but for copies that are unchanged. One that cannot be read is added to `unseen`.
    pub fn files(&self, unseen: &mut Vec<String>) -> Result<Map<String, Value>, Problem> {
        let stamp = |about: &Metadata| (about.len(), about.modified().ok());
        let mut files = Map::new();
        for (name, about) in entries(self.path())? {
            let is_unchanged =
                self.copied.get(&name).is_some_and(|old| stamp(old) == stamp(&about));
            if is_unchanged || !about.is_file() || name.contains("__pycache__/") {
                continue;
            }
            let bytes = (about.len() <= READ_BYTES).then(|| fs::read(self.path().join(&name)).ok());
            let text =
                bytes.flatten().map(texts_in).filter(|text| text.len() <= limits::MESSAGE_BYTES);
            if text.is_none() {
                unseen.push(format!(
                    "the program wrote `{name}`, which has over 1 MiB of text or cannot be read"
                ));
            }
            files.insert(name, text.into());
        }
        Ok(files)
    }
}

/// All of a text file. Of any other, each run of printable characters on a line.
fn texts_in(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|other| {
        let runs = regex!(r"\P{Cc}{4,}").find_iter(other.as_bytes());
        runs.map(|run| String::from_utf8_lossy(run.as_bytes()) + "\n").collect()
    })
}
