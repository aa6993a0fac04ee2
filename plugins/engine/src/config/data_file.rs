//! A setting that names a file of data.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::{loading::Loading, node::Node, values::Placed};
use crate::{
    Problem, Split, limits,
    source::{Location, Place, Source},
};

/// A path, relative to the file that gives it, in which `{split}` stands for the split's name.
#[derive(Clone, Debug)]
pub struct DataFile {
    location: Location,
    place: Place,
}

impl DataFile {
    fn named(path: &str, place: &Place, split: Split) -> Self {
        let location = place.source().location().sibling(&path.replace("{split}", split.name()));
        Loading::current(|loading| loading.files.push(location.clone()));
        Self { location, place: place.clone() }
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
        Source::read(&self.location, limits::DATA_BYTES).map_err(|problem| problem.at(&self.place))
    }

    /// One `item` for each line that is neither blank nor a `# comment`. There must be one.
    pub fn items<T>(
        &self,
        item: impl Fn(&str, &Place) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        let source = self.read()?;
        let lines = source.lines().filter(|(line, _)| !line.starts_with("# ") && *line != "#");
        let items =
            lines.map(|(line, place)| item(line, &place).map_err(|problem| problem.at(&place)));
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

impl<'de> Deserialize<'de> for DataFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let path: String = node.to()?;
            Ok(Self::named(&path, node.place(), split_for(&path)?))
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
}

impl<'de> Deserialize<'de> for DataFolder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let path: Placed<String> = node.to()?;
            Ok(Self { split: split_for(&path)?, path })
        })
    }
}

impl DataFolder {
    /// Its file `name`. Call this while the scenario loads, so that the manifest learns of the file.
    pub fn file(&self, name: &str) -> DataFile {
        DataFile::named(&format!("{}/{name}", self.path.value), &self.path.place, self.split)
    }
}
