//! A setting that names a file of data.

use std::{borrow::Cow, sync::Arc};

use inoculate_core::{Location, Place, Problem, Source, Split, limits};
use serde::{Deserialize, Deserializer};

use crate::{
    loading::{Loading, is_trusted, require_trust_to_read},
    node::Node,
    values::Placed,
};

/// A path, relative to the file that gives it, in which `{split}` stands for the split's name.
///
/// A hidden file, or one that may hold credentials, needs `--trust`.
#[derive(Clone, Debug)]
pub struct DataFile {
    location: Location,
    place: Place,
    trusted: bool,
}

impl DataFile {
    fn named(path: &str, place: &Place, split: Split, trusted: bool) -> Self {
        let location = place.source().location().sibling(&path.replace("{split}", split.name()));
        Loading::current(|loading| loading.files.push(location.clone()));
        Self { location, place: place.clone(), trusted }
    }

    fn allowed(&self) -> Result<&Location, Problem> {
        require_trust_to_read(self.location.path(), &self.place, self.trusted)?;
        Ok(&self.location)
    }

    /// Where the file is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Where the scenario names the file.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The file's text.
    pub fn read(&self) -> Result<Arc<Source>, Problem> {
        Source::read(self.allowed()?, limits::DATA_BYTES).map_err(|problem| problem.at(&self.place))
    }

    /// The file's bytes, unpacked if it is gzipped.
    pub fn bytes(&self) -> Result<Vec<u8>, Problem> {
        let bytes = self.allowed()?.read_unpacked(limits::DATA_BYTES);
        bytes.map_err(|problem| problem.at(&self.place))
    }

    /// One `item` for each line that is neither blank nor a `# comment`. There must be one.
    ///
    /// Space at the end of a line is dropped, as are the quotes around the lines of a `.csv` file.
    pub fn items<T>(
        &self,
        item: impl Fn(&str, &Place) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        let source = self.read()?;
        let lines = source.lines().filter(|(line, _)| !line.starts_with("# ") && *line != "#");
        let is_csv =
            self.location.path().extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"));
        let items = lines.map(|(line, place)| {
            let line = if is_csv { unquote(line.trim_end()) } else { Ok(line.trim_end().into()) };
            line.and_then(|line| item(&line, &place)).map_err(|problem| problem.at(&place))
        });
        match items.collect::<Result<Vec<T>, Problem>>()? {
            items if items.is_empty() => Err(self.problem("is empty")),
            items => Ok(items),
        }
    }

    /// Bad input, because the file `is_wrong` in some way.
    pub fn problem(&self, is_wrong: &str) -> Problem {
        Problem::bad_input(format!("{} {is_wrong}", self.location.path().display())).at(&self.place)
    }
}

/// A line of a one-column sheet, which a spreadsheet quotes if it holds a comma or a quote.
fn unquote(line: &str) -> Result<Cow<'_, str>, Problem> {
    match line.strip_prefix('"').map(|rest| rest.strip_suffix('"')) {
        None => Ok(line.into()),
        Some(Some(cell)) => Ok(cell.replace("\"\"", "\"").into()),
        Some(None) => {
            Err(Problem::bad_input("expected one column, whose cells have one line each"))
        }
    }
}

impl<'de> Deserialize<'de> for DataFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let path: String = node.to()?;
            let file = Self::named(&path, node.place(), split_for(&path)?, is_trusted());
            file.allowed()?;
            Ok(file)
        })
    }
}

/// Guessing the split could mix test data into training, so a path that needs it must be loaded.
fn split_for(path: &str) -> Result<Split, Problem> {
    match Loading::split() {
        None if path.contains("{split}") => {
            Err(Problem::bad_input("a path with `{split}` can be read only while a scenario loads"))
        }
        split => Ok(split.unwrap_or_default()),
    }
}

/// A folder of data files with fixed names. Its path is as a [`DataFile`]'s.
#[derive(Clone, Debug)]
pub struct DataFolder {
    path: Placed<String>,
    split: Split,
    trusted: bool,
}

impl<'de> Deserialize<'de> for DataFolder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let path: Placed<String> = node.to()?;
            Ok(Self { split: split_for(&path)?, path, trusted: is_trusted() })
        })
    }
}

impl DataFolder {
    /// Its file `name`. Call this while the scenario loads, so that the manifest learns of the file.
    pub fn file(&self, name: &str) -> DataFile {
        let path = format!("{}/{name}", self.path.value);
        DataFile::named(&path, &self.path.place, self.split, self.trusted)
    }
}
