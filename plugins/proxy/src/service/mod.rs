//! A running HTTP service as the team. It is started once, and each turn is a request to it.

mod answer;
mod exchange;
mod host;
mod linger;
mod routes;
mod running;
mod settings;

use std::sync::{Arc, Mutex};

use inoculate_config::Vars;
use inoculate_core::Problem;
use inoculate_engine::extend::{ProgramFeatures, ProgramStart, RunningProgram, TeamProgram};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use self::{host::Host, running::Running, settings::Settings};
use crate::{lock::lock, outbound::UNWATCHED};

pub struct Service {
    settings: Arc<Settings>,
    /// `None` until the first episode, so that loading a scenario starts nothing.
    host: Mutex<Option<Arc<Host>>>,
}

impl<'de> Deserialize<'de> for Service {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let settings = Settings::deserialize(deserializer)?;
        match settings.mistake() {
            Some(mistake) => Err(D::Error::custom(mistake)),
            None => Ok(Self { settings: Arc::new(settings), host: Mutex::default() }),
        }
    }
}

impl TeamProgram for Service {
    fn start(&self, start: &ProgramStart) -> Result<Box<dyn RunningProgram>, Problem> {
        self.settings.url.check_trust()?;
        let mut host = lock(&self.host);
        let shared = host.take().map_or_else(|| Host::shared(&self.settings), Ok)?;
        *host = Some(shared.clone());
        drop(host);
        Ok(Box::new(Running::start(&self.settings, shared, start)?))
    }

    fn capacity(&self) -> usize {
        self.settings.workers()
    }

    fn features(&self) -> ProgramFeatures {
        let settings = &self.settings;
        let mut features = ProgramFeatures::default();
        features.sandbox = settings.sandbox;
        features.has_state = settings.surroundings().has_state();
        features.hides_models = settings.hides_models();
        let caveat = if settings.hides_models() {
            Some(
                "the service's calls of models were not seen, so it was judged by its answers and effects alone",
            )
        } else if settings.start.is_none() {
            Some(
                "the scenario did not start the service, so a call of a model past the proxy would not have been noticed",
            )
        } else {
            UNWATCHED
        };
        features.caveats.extend(caveat.map(str::to_owned));
        features
    }

    fn state(&self, vars: &Vars) -> Result<Value, Problem> {
        self.settings.surroundings().start(vars).map(Value::from)
    }
}
