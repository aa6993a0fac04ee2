//! Starts the program for an episode, with a key of that episode's own.

use std::sync::Arc;

use inoculate_config::Vars;
use inoculate_core::Problem;
use inoculate_engine::extend::{ProgramFeatures, ProgramStart, RunningProgram, TeamProgram};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::{launcher::Launcher, running::Running, settings::Settings, surroundings::Contents};
use crate::outbound::UNWATCHED;

pub struct Command(Arc<Launcher>);

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let settings = Settings::deserialize(deserializer)?;
        match settings.mistake() {
            Some(mistake) => Err(D::Error::custom(mistake)),
            None => Ok(Self(Arc::new(Launcher::new(settings)))),
        }
    }
}

impl TeamProgram for Command {
    fn start(&self, start: &ProgramStart) -> Result<Box<dyn RunningProgram>, Problem> {
        Ok(Box::new(Running::start(&self.0, start)?))
    }

    fn capacity(&self) -> usize {
        self.0.settings.workers()
    }

    fn features(&self) -> ProgramFeatures {
        let settings = &self.0.settings;
        let mut features = ProgramFeatures::default();
        features.sandbox = settings.sandbox;
        features.has_state = settings.has_folder() || settings.surroundings().has_state();
        features.reports_mcp = !settings.mcp.is_empty();
        features.reads_lines = settings.waits_with.is_some();
        features.caveats.extend(UNWATCHED.map(str::to_owned));
        features
    }

    fn state(&self, vars: &Vars) -> Result<Value, Problem> {
        let settings = &self.0.settings;
        let mut state = settings.surroundings().start(vars)?;
        if settings.has_folder() {
            state.insert("files".into(), Contents::fill_all(&settings.files, vars)?);
        }
        Ok(state.into())
    }
}
