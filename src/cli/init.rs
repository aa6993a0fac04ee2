//! `inoculate init`.

use std::{collections::BTreeMap, fs, path::PathBuf};

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::{Problem, Split, limits};
use inoculate_engine::{extend::Registry, scenario::Draft};
use inoculate_records::store;

use super::{
    init_program::{ProgramOptions, write_scenario},
    terminal,
};
use crate::bundled;

/// Write a scenario to edit: a bundled one, or one for your own program
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate init relay my-team && inoculate check my-team/scenarios/relay.ron
  inoculate init --program 'python3 team.py' --request 'Where is order 1001?'
  inoculate init --program 'uvicorn app:app' --service http://127.0.0.1:8000/chat --body '{\"text\": \"{{ request }}\"}' --answer /reply")]
pub struct Init {
    /// The name of a bundled scenario (see `inoculate list`)
    #[arg(default_value = "relay")]
    scenario: String,
    /// The folder to write to
    #[arg(default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    program: ProgramOptions,
}

impl Init {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        if let Some(discover) = self.program.settings()? {
            return write_scenario(world, &discover);
        }
        let location = bundled::scenario(&self.scenario)?;
        let draft = Draft::read(&location)?;
        let mut files = draft.files().to_vec();
        // A scenario with no assets is not loaded, since that might start its environment's program.
        let has_assets = draft.root.to_string().contains("assets/");
        for split in Split::ALL.into_iter().filter(|_| has_assets) {
            files.extend_from_slice(draft.load(world.resource::<Registry>(), split)?.data_files());
        }
        let contents = files
            .iter()
            .map(|file| Ok((self.folder.join(file.path()), file.read(limits::DATA_BYTES)?)));
        let contents: BTreeMap<PathBuf, Vec<u8>> = contents.collect::<Result<_, Problem>>()?;

        let is_in_the_way = |(path, bytes): &(&PathBuf, &Vec<u8>)| {
            path.symlink_metadata().is_ok() && fs::read(path).ok().as_ref() != Some(bytes)
        };
        if let Some((path, _)) = contents.iter().find(is_in_the_way) {
            return Err(Problem::bad_input(format!(
                "{} exists, so nothing was written",
                path.display()
            )));
        }
        for (path, bytes) in &contents {
            path.parent().map(fs::create_dir_all).transpose().map_err(Problem::writing(path))?;
            store::write_whole(path, bytes)?;
        }
        let scenario = self.folder.join(location.path());
        terminal::show(format!(
            "Wrote {} files. Edit and run {}",
            contents.len(),
            scenario.display()
        ))
    }
}
