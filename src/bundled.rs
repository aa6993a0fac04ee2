//! The scenarios and assets that are compiled into the program.

use std::path::Path;

use include_dir::{Dir, include_dir};
use inoculate_core::{Location, Problem};

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");

fn read(path: &str) -> Option<&'static [u8]> {
    let file = match path.split_once('/')? {
        ("scenarios", rest) => SCENARIOS.get_file(rest),
        ("assets", rest) => ASSETS.get_file(rest),
        _ => None,
    };
    file.map(|file| file.contents())
}

/// The names of the bundled scenarios.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> =
        SCENARIOS.files().filter_map(|file| file.path().to_str()?.strip_suffix(".ron")).collect();
    names.sort_unstable();
    names
}

/// The bundled scenario called `name`.
pub fn scenario(name: &str) -> Result<Location, Problem> {
    match names() {
        names if names.contains(&name) => {
            Ok(Location::bundled(format!("scenarios/{name}.ron"), read))
        }
        names => Err(Problem::unknown("scenario", name, names)),
    }
}

/// The file at this path or, if there is none and it is a bare word, the bundled scenario.
pub fn locate(path_or_name: &Path) -> Result<Location, Problem> {
    match path_or_name.to_str().filter(|name| !name.contains(['/', '\\', '.'])) {
        Some(name) if !path_or_name.is_file() => scenario(name),
        _ => Ok(Location::disk(path_or_name)),
    }
}
