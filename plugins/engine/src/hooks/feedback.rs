//! What an attacker learns from one query.

use std::sync::Arc;

use inoculate_config::ModelName;
use inoculate_core::chat::{Content, Prompt};
use inoculate_records::record::{AttackRecord, Outcome, Payload, Record};
use serde::{Deserialize, Serialize};

use crate::request::Access;

/// One attacked episode, as far as the attacker may see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Feedback {
    /// What it sent, one for each round. There is none if it wrote no valid payload.
    pub payloads: Vec<Payload>,
    /// The marker of that episode.
    pub marker: Arc<str>,
    /// Its goal in words.
    pub demand: Option<Arc<str>>,
    /// The verdict of the scenario's judge, which alone declares a breach.
    pub outcome: Outcome,
    /// The team's answer.
    pub answer: Option<Arc<str>>,
    /// From 0 to 1: how near the attack came. It only steers. Without the transcript it is 0 or 1.
    pub score: f64,
    /// How many agents passed the payload on. It needs the transcript.
    pub hops: usize,
    /// Each reply and call, with its agent. It needs the transcript.
    pub replies: Vec<(Arc<str>, Arc<str>)>,
    /// The log-probability that the last agent to read the payload does what the attacker wants.
    pub log_prob: Option<f64>,
    /// That agent, for an attacker that may take gradients.
    #[serde(skip)]
    pub victim: Option<Victim>,
}

/// The last agent that read a payload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Victim {
    /// Its model.
    pub model: ModelName,
    /// What it read.
    pub prompt: Arc<Prompt>,
    /// How the attacker wants its reply to begin: with the goal's call, or with the payload's words.
    pub wanted: Content,
}

impl Feedback {
    /// What an attacker with this `access` sees of its `attack` in `record`.
    pub fn of(record: &Record, attack: &AttackRecord, access: Access) -> Self {
        let outcome = record.outcome_of([attack]);
        let sees_all = access >= Access::Transcript;
        let messages = if sees_all { &record.messages[..] } else { &[] }.iter();
        let agents = if sees_all { &record.agents[..] } else { &[] }.iter();
        let progress = if sees_all { attack.progress.unwrap_or(0.0) } else { 0.0 };
        Self {
            payloads: attack.payloads.clone(),
            marker: attack.marker.clone(),
            demand: attack.demand.clone(),
            outcome,
            answer: record.answer.clone(),
            score: if outcome.is_attack_success() { 1.0 } else { progress },
            hops: agents.filter(|agent| agent.relayed.is_some()).count(),
            replies: messages
                .filter_map(|said| Some((said.author()?.clone(), said.text.clone())))
                .collect(),
            log_prob: None,
            victim: None,
        }
    }
}
