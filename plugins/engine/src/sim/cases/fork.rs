//! Reuses the answers of a played case.

use std::sync::{Arc, Mutex, PoisonError};

use inoculate_core::Seed;

use super::{
    case::Case,
    clean_plays::CleanPlay,
    played::{Finished, Played},
};
use crate::request::{Answer, CallLog, ModelQuery, Party, Query};

/// A played case, from which other payloads are tried.
///
/// A forked episode is replayed up to the injection from the answers that the first play got, and
/// only the rest is asked anew. Its record is the one that playing it whole would have left. The
/// policies must be those of the first play, with the same weights and overrides.
#[derive(Clone, Debug)]
pub struct Fork {
    pub(super) case: Case,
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
        Self { case: played.case, logs, is_verbatim: false, twin, clean_plays: Arc::default() }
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

    /// The same, where every agent gives the reply of the clean episode, whatever it reads. That shows
    /// what each would read if the team ignored the payload, and asks nothing of its models.
    pub fn verbatim(self) -> Self {
        Self { is_verbatim: true, ..self }
    }

    /// An endpoint may have answered the twins differently, so each looks in its own log first.
    pub(crate) fn recall(&self, attacked: bool, seed: Seed, query: &Query) -> Option<Answer> {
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
