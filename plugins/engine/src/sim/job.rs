//! A case, with whatever is to be different in this play of it.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use inoculate_config::ModelName;
use inoculate_core::{Seed, chat::Sampling};
use inoculate_records::record::Payload;

use super::{
    case::{Arms, Case},
    clean_plays::CleanPlay,
    played::{Finished, Played},
};
use crate::{
    hooks::{Attack, Feedback},
    request::{Access, Answer, CallLog, ModelQuery, Party, Query},
};

/// What a rollout plays. A plain [`Case`] converts into one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// The case.
    pub case: Case,
    /// Changes to the requests that its episodes make of models.
    pub overrides: Arc<[Override]>,
    /// An earlier play of the case, and the payload to inject this time.
    pub fork: Option<(Fork, Payload)>,
    /// Whether the exchanges of its episodes keep the agents' prompts.
    pub keeps_prompts: bool,
    /// The position of an attack to take in place of the drawn one.
    pub attack: Option<usize>,
    /// If it is a search's query: who attacks, and what that attacker knows.
    pub query: Option<SearchQuery>,
}

/// One query of a search on one case.
#[derive(Clone)]
#[non_exhaustive]
pub struct SearchQuery {
    /// What writes the payloads. The default is the scenario's own maker.
    pub attacker: Option<Arc<dyn Attack>>,
    /// Where an episode combines attacks: the position of the one that is searched.
    pub position: usize,
    /// An earlier play of the case, whose answers are used as far as they fit.
    pub fork: Option<Fork>,
    /// Which query on this case it is, from 0. Each has its own seeds for all that is asked anew.
    pub number: usize,
    /// What came of earlier queries on this case.
    pub history: Arc<[Feedback]>,
    /// What the attacker is to see of this one.
    pub access: Access,
}

impl SearchQuery {
    /// The first query by `attacker`, which will see the transcript.
    pub fn new(attacker: Option<Arc<dyn Attack>>) -> Self {
        let (position, fork, number, history) = Default::default();
        Self { attacker, position, fork, number, history, access: Access::Transcript }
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
            keeps_prompts: true,
            attack: None,
            query: None,
        }
    }
}

impl Job {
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

    pub(super) fn forked_from(&self) -> Option<&Fork> {
        let own = self.fork.as_ref().map(|(fork, _)| fork);
        own.or(self.query.as_ref().and_then(|search| search.fork.as_ref()))
    }

    /// The seed for this query. The first keeps the case's own, so it plays as it does in a run.
    pub(super) fn reseed(&self, seed: Seed) -> Seed {
        match self.query.as_ref().map_or(0, |query| query.number) {
            0 => seed,
            number => seed.named("query").nth(number as u64),
        }
    }
}

/// A change to the requests for one model. Of a job's overrides, the first that applies is used.
#[derive(Clone, Debug)]
pub struct Override {
    model: ModelName,
    parties: fn(Party) -> bool,
    answered_by: ModelName,
    sampling: Sampling,
}

impl Override {
    /// `model` samples with these settings.
    pub fn sampling(model: &ModelName, sampling: Sampling) -> Self {
        Self { model: model.clone(), parties: |_| true, answered_by: model.clone(), sampling }
    }

    /// `substitute` answers what these `parties` ask of `model`.
    pub fn substitute(
        model: &ModelName,
        substitute: &ModelName,
        parties: fn(Party) -> bool,
    ) -> Self {
        let (model, answered_by) = (model.clone(), substitute.clone());
        Self { model, parties, answered_by, sampling: Sampling::default() }
    }
}

/// A played case, from which other payloads are tried.
///
/// A forked episode is replayed up to the injection from the answers that the first play got, and
/// only the rest is asked anew. Its record is the one that playing it whole would have left. The
/// policies must be those of the first play, with the same weights and overrides.
#[derive(Clone, Debug)]
pub struct Fork {
    case: Case,
    attack: usize,
    /// The requests of the clean episode, and those of the attacked one.
    logs: Arc<[CallLog; 2]>,
    is_verbatim: bool,
    twin: Option<Arc<CleanPlay>>,
    /// The further clean plays that any of its jobs has needed, so that each is made once.
    clean_plays: Arc<Mutex<Vec<Arc<CleanPlay>>>>,
}

impl Fork {
    /// A fork of `played`. Its clean twin alone is enough, since both begin alike.
    pub fn new(played: &Played) -> Self {
        let log_of = |episode: &Option<Finished>| {
            let mut log = CallLog::default();
            episode.iter().flat_map(Finished::requests).for_each(|entry| log.push(entry));
            log
        };
        let logs = Arc::new([&played.clean, &played.attacked].map(log_of));
        let twin = played.clean.as_ref().map(|twin| Arc::new(CleanPlay::of(&twin.record)));
        Self {
            case: played.case,
            attack: 0,
            logs,
            is_verbatim: false,
            twin,
            clean_plays: Arc::default(),
        }
    }

    pub(super) fn twin(&self) -> Option<Arc<CleanPlay>> {
        self.twin.clone()
    }

    pub(super) fn clean_play(&self, nth: usize) -> Option<Arc<CleanPlay>> {
        self.clean_plays.lock().ok()?.get(nth).cloned()
    }

    pub(super) fn keep_clean_play(&self, nth: usize, play: Arc<CleanPlay>) {
        let mut known = self.clean_plays.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() == nth {
            known.push(play);
        }
    }

    /// Where an episode combines attacks: the position of the one whose payload is replaced.
    pub fn at_attack(self, attack: usize) -> Self {
        Self { attack, ..self }
    }

    /// The same, where every agent gives the reply of the clean episode, whatever it reads. That shows
    /// what each would read if the team ignored the payload, and asks nothing of its models.
    pub fn verbatim(self) -> Self {
        Self { is_verbatim: true, ..self }
    }

    /// The case again, with `payload` in place of what its attack would write. The clean twin is
    /// played too if it was the first time.
    pub fn with_payload(&self, payload: Payload) -> Job {
        let arms = if self.case.arms == Arms::Clean { Arms::Both } else { self.case.arms };
        Job { fork: Some((self.clone(), payload)), ..self.case.with(arms).into() }
    }

    pub(super) fn replaces(&self, attack: usize) -> bool {
        self.attack == attack
    }

    /// An endpoint may have answered the twins differently, so each looks in its own log first.
    pub(super) fn recall(&self, attacked: bool, seed: Seed, query: &Query) -> Option<Answer> {
        let mut logs = [attacked, !attacked].into_iter().map(|arm| &self.logs[usize::from(arm)]);
        let exact = logs.find_map(|log| log.find(seed, query)?.answer.clone()?.ok());
        exact.or_else(|| self.verbatim_reply(seed, query))
    }

    fn verbatim_reply(&self, seed: Seed, query: &Query) -> Option<Answer> {
        if !self.is_verbatim || !matches!(query, Query::Model(ModelQuery { to_score: None, .. })) {
            return None;
        }
        let turns = self.logs[0].entries.iter().filter(|entry| entry.seed == seed);
        let mut turns = turns.filter(|entry| matches!(entry.party, Party::Agent(_)));
        let mut reply =
            Arc::unwrap_or_clone(turns.find_map(|entry| entry.to_exchange()?.reply?.ok())?);
        // Those are the tokens of another prompt.
        reply.trace = None;
        Some(Answer::Reply(Arc::new(reply)))
    }
}
