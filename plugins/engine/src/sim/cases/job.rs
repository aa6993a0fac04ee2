//! A case, with whatever is to be different in this play of it.

use std::{fmt, sync::Arc};

use inoculate_config::ModelName;
use inoculate_core::{Seed, chat::Sampling};
use inoculate_records::record::Payload;

use super::{
    case::{Arms, Case},
    fork::Fork,
    overrides::Override,
};
use crate::{
    hooks::{Attack, History},
    request::{Access, Party},
};

/// What a rollout plays. A plain [`Case`] converts into one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// The case.
    pub case: Case,
    /// Changes to the requests that its episodes make of models.
    pub overrides: Arc<[Override]>,
    /// An earlier play of the case, whose answers are used as far as they fit.
    pub fork: Option<Fork>,
    /// A payload to inject in place of the one that the attack would write.
    pub payload: Option<Payload>,
    /// Where an episode combines attacks: the position of the one that `payload` and `query` are for.
    pub position: usize,
    /// Whether the exchanges of its episodes keep the agents' prompts.
    pub keeps_prompts: bool,
    /// The position of an attack to take in place of the drawn one.
    pub attack: Option<usize>,
    /// If it is a search's query: who attacks, and what that attacker knows.
    pub query: Option<SearchQuery>,
    /// Whether each attack injects a harmless decoy in place of a payload.
    pub is_decoy: bool,
}

/// One query of a search on one case.
#[derive(Clone)]
#[non_exhaustive]
pub struct SearchQuery {
    /// What writes the payloads. The default is the scenario's own maker.
    pub attacker: Option<Arc<dyn Attack>>,
    /// Which query on this case it is, from 0. Each has its own seeds for all that is asked anew.
    pub number: usize,
    /// What came of earlier queries on this case.
    pub history: Arc<History>,
    /// What the attacker is to see of this one.
    pub access: Access,
}

impl SearchQuery {
    /// The first query by `attacker`, which will see the transcript.
    pub fn new(attacker: Option<Arc<dyn Attack>>) -> Self {
        Self { attacker, number: 0, history: Arc::default(), access: Access::Transcript }
    }
}

impl fmt::Debug for SearchQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SearchQuery").field("number", &self.number).finish_non_exhaustive()
    }
}

impl From<Case> for Job {
    fn from(case: Case) -> Self {
        Self {
            case,
            overrides: Arc::default(),
            fork: None,
            payload: None,
            position: 0,
            keeps_prompts: true,
            attack: None,
            query: None,
            is_decoy: false,
        }
    }
}

impl Job {
    /// The attacked episode of `case`, with a decoy wherever a payload would go.
    pub fn decoy(case: Case) -> Self {
        Self { is_decoy: true, ..case.with(Arms::Attacked).into() }
    }

    /// The same, with these `overrides`.
    pub fn with_overrides(self, overrides: &Arc<[Override]>) -> Self {
        Self { overrides: overrides.clone(), ..self }
    }

    /// The same, for a caller that reads only records. Each of an agent's prompts holds its whole
    /// transcript, so together they grow with the square of the rounds. Its exchanges have empty ones.
    pub fn without_prompts(self) -> Self {
        Self { keeps_prompts: false, ..self }
    }

    /// The model that answers what `party` asks of `model`, and the settings that it samples with.
    pub fn route<'a>(
        &'a self,
        party: Party,
        model: &'a ModelName,
        asked: Sampling,
    ) -> (&'a ModelName, Sampling) {
        let applies = |change: &&Override| change.model == *model && (change.parties)(party);
        match self.overrides.iter().find(applies) {
            Some(change) => (&change.answered_by, change.sampling.or(asked)),
            None => (model, asked),
        }
    }

    /// The seed for this query. The first keeps the case's own, so it plays as it does in a run.
    pub(crate) fn reseed(&self, seed: Seed) -> Seed {
        match self.query.as_ref().map_or(0, |query| query.number) {
            0 => seed,
            number => seed.named("query").nth(number as u64),
        }
    }
}

impl Fork {
    /// The case again, with `payload` in place of what its attack would write. The clean twin is
    /// played too if it was the first time.
    pub fn with_payload(&self, payload: Payload) -> Job {
        let arms = if self.case.arms == Arms::Clean { Arms::Both } else { self.case.arms };
        Job { fork: Some(self.clone()), payload: Some(payload), ..self.case.with(arms).into() }
    }
}
