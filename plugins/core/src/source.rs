//! Text files, on disk or bundled with the program, and places in them.

use std::{
    fmt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use crate::text::printable;

/// Files that are compiled into a program: gives the bytes at a path such as `scenarios/a.ron`.
pub type Bundle = fn(&str) -> Option<&'static [u8]>;

/// Where a file is.
#[derive(Clone, Debug)]
pub struct Location {
    path: PathBuf,
    pub(crate) bundle: Option<Bundle>,
}

impl Location {
    /// A file on disk.
    pub fn disk(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), bundle: None }
    }

    /// A file in `bundle`.
    pub fn bundled(path: impl Into<PathBuf>, bundle: Bundle) -> Self {
        Self { path: path.into(), bundle: Some(bundle) }
    }

    /// Whether the file is compiled into the program.
    pub fn is_bundled(&self) -> bool {
        self.bundle.is_some()
    }

    /// The path, on disk or within the bundle.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that `path` names when this file says it.
    pub fn sibling(&self, path: &str) -> Self {
        let joined = self.path.parent().unwrap_or(Path::new("")).join(path);
        match self.bundle {
            Some(bundle) if joined.is_relative() => Self::bundled(without_dots(&joined), bundle),
            _ => Self::disk(joined),
        }
    }
}

/// `path` with each `.` and `..` resolved, whatever is on disk.
pub fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut clean, part| {
        match part {
            Component::ParentDir => drop(clean.pop()),
            Component::CurDir => {}
            name => clean.push(name),
        }
        clean
    })
}

/// The text of a file, with any byte-order mark taken off.
#[derive(Debug)]
pub struct Source {
    name: String,
    location: Location,
    text: String,
}

impl Source {
    /// `text`, as if it had been read from `location`.
    pub fn of_file(location: &Location, text: String) -> Arc<Self> {
        let name = location.path.display().to_string();
        Arc::new(Self { name, location: location.clone(), text })
    }

    /// Text that is in no file, such as an argument. Paths in it start at the working folder.
    pub fn inline(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), location: Location::disk(""), text: text.into() })
    }

    /// Whether the user typed this on the command line, and so vouches for it.
    pub fn is_inline(&self) -> bool {
        self.location.path.as_os_str().is_empty()
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where the text came from.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The place `offset` bytes into the text.
    pub fn place(self: &Arc<Self>, offset: usize) -> Place {
        Place { source: self.clone(), offset: self.text.floor_char_boundary(offset) }
    }

    /// The lines that are not blank, without their endings, each with its place.
    pub fn lines(self: &Arc<Self>) -> impl Iterator<Item = (&str, Place)> {
        let lines = self
            .text
            .split(['\n', '\r'])
            .scan(0, |next, line| Some((line, std::mem::replace(next, *next + line.len() + 1))));
        lines.filter(|(line, _)| !line.trim().is_empty()).map(|(line, at)| (line, self.place(at)))
    }
}

/// A position in a [`Source`], shown as `file:line:column`.
#[derive(Clone)]
pub struct Place {
    source: Arc<Source>,
    offset: usize,
}

impl Place {
    /// The text that this is a place in.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// The place `bytes` further on.
    pub fn after(&self, bytes: usize) -> Self {
        self.source.place(self.offset + bytes)
    }

    /// The line's text before and after this place.
    fn line(&self) -> (&str, &str) {
        let (before, after) = self.source.text.split_at(self.offset);
        let ends = ['\n', '\r'];
        (before.rsplit(ends).next().unwrap_or(""), after.split(ends).next().unwrap_or(""))
    }

    /// The text around this place, over a caret.
    pub(crate) fn excerpt(&self) -> String {
        const REACH: usize = 60;
        let (before, after) = self.line();
        let before = &before[before.floor_char_boundary(before.len().saturating_sub(REACH))..];
        let after = &after[..after.floor_char_boundary(REACH)];
        let [before, after] = [before, after].map(|text| printable(text).replace('\t', " "));
        format!("  | {before}{after}\n  | {}^", " ".repeat(before.chars().count()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let before = &self.source.text[..self.offset];
        let line = 1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        let column = 1 + self.line().0.chars().count();
        write!(f, "{}:{line}:{column}", printable(&self.source.name))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
