//! Writes a changed draft as a file that extends the one it was read from.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use inoculate_config::Setting;
use inoculate_core::{Place, Problem, Split, limits};

use super::draft::{Draft, FORMAT};

/// The settings in which a string may be a path.
const WITH_PATHS: [&str; 9] = [
    "models",
    "environments",
    "tasks",
    "success",
    "measures",
    "attacks",
    "attackers",
    "train",
    "program",
];

impl Draft {
    /// The text of a scenario file for `folder` that has these settings. It holds only what differs from
    /// the draft's own file. Any bundled data that it must name is copied into `folder`.
    pub fn to_file_in(&self, folder: &Path) -> Result<String, Problem> {
        let folder = folder.canonicalize().map_err(Problem::writing(folder))?;
        let base = &self.files()[0];
        let extends = if base.is_bundled() {
            base.path().file_stem().map(|name| name.to_string_lossy().into_owned())
        } else {
            base.path().is_file().then(|| way_to(base.path(), &folder)).transpose()?
        };
        let mut own = match &extends {
            Some(_) => self.root.overlay_on(&self.as_read),
            None => Some(self.root.clone()),
        };
        for key in WITH_PATHS {
            let mut setting = own.as_mut().and_then(|own| own.get_mut(key));
            let mut relocate = |text: &mut String, place: &Place| {
                relocate(text, place, &folder, ["models", "tasks"].contains(&key))
            };
            setting.iter_mut().try_for_each(|setting| setting.change_texts(&mut relocate))?;
        }
        let head = Setting::named("Scenario").with("format", u64::from(FORMAT));
        let mut file = head.with_some("extends", extends.as_ref()).into_node("a scenario");
        own.into_iter().for_each(|own| file.merge(own));
        Ok(format!("{}\n", file.indented(0)))
    }
}

/// If `text` names a file from `place`, makes it name that file from `folder`.
fn relocate(
    text: &mut String,
    place: &Place,
    folder: &Path,
    may_be_folder: bool,
) -> Result<(), Problem> {
    let named = |text: &str| place.source().location().sibling(text);
    let files = [Split::Train, Split::Dev, Split::Test]
        .map(|split| named(&text.replace("{split}", split.name())));
    let pattern = named(text);
    if pattern.is_bundled() {
        for file in &files {
            let Ok(bytes) = file.read(limits::DATA_BYTES) else { continue };
            let copy = folder.join(file.path());
            copy.parent().map_or(Ok(()), fs::create_dir_all).map_err(Problem::writing(&copy))?;
            fs::write(&copy, bytes).map_err(Problem::writing(&copy))?;
            *text = pattern.path().to_string_lossy().into_owned();
        }
    } else if !text.is_empty()
        && files.iter().any(|file| file.path().is_file() || (may_be_folder && file.path().is_dir()))
    {
        *text = way_to(pattern.path(), folder)?;
    }
    Ok(())
}

/// `path` as seen from `folder`, which is canonical. Its end need not exist, as with `{split}` in it.
fn way_to(path: &Path, folder: &Path) -> Result<String, Problem> {
    let path = std::path::absolute(path).map_err(Problem::reading(path))?;
    let mut above = path.ancestors().skip(1);
    let real = above
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    let path = real.unwrap_or_else(|| path.clone());
    let shared =
        path.components().zip(folder.components()).take_while(|(one, other)| one == other).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    Ok(PathBuf::from_iter(up.chain(path.components().skip(shared))).to_string_lossy().into_owned())
}
