//! The components of an episode and of its members. Outside systems can read them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use bevy_ecs::{component::Component, entity::Entity};
use indexmap::IndexMap;
use inoculate_config::Vars;
use inoculate_core::{Task, chat::Turn};
use inoculate_records::record::{AttackRecord, Record, Taint};
use serde_json::Value;

use super::{
    case::Case, clean_plays::CleanPlays, job::Job, signature::Signature, steering::Steering,
    tool_session::SessionHandle,
};
use crate::scenario::Target;

/// Ties an agent, environment, attack, message or request to its episode.
// Not a Bevy relationship: the episode lists its members anyway, and the hooks would slow each spawn.
#[derive(Component)]
#[component(immutable)]
pub struct MemberOf(pub(super) Entity);

impl MemberOf {
    /// The episode.
    pub fn episode(&self) -> Entity {
        self.0
    }
}

/// A live episode: all that is fixed when it starts.
#[derive(Component)]
#[component(immutable)]
pub struct Episode {
    /// The position of its job in the rollout.
    pub(super) serial: u64,
    pub(super) job: Job,
    pub(super) attacked: bool,
    /// See [`Play`](super::open_case::Play).
    pub(super) take: u64,
    pub(super) clean_plays: Option<CleanPlays>,
    pub(super) task: Arc<Task>,
    pub(super) canary: Arc<str>,
    pub(super) vars: Vars,
    pub(super) agents: Vec<Entity>,
    pub(super) environments: Vec<Entity>,
    pub(super) attacks: Vec<Entity>,
}

impl Episode {
    /// Its number and its seeds.
    pub fn case(&self) -> &Case {
        &self.job.case
    }

    /// False for a clean twin.
    pub fn is_attacked(&self) -> bool {
        self.attacked
    }

    /// The honest task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The entity of each [`Agent`], in the scenario's order.
    pub fn agents(&self) -> &[Entity] {
        &self.agents
    }

    /// The entity of each [`ToolEnvironment`], in the scenario's order.
    pub fn environments(&self) -> &[Entity] {
        &self.environments
    }

    /// The entity of each [`ActiveAttack`]. A message's taint holds positions in this list.
    pub fn attacks(&self) -> &[Entity] {
        &self.attacks
    }
}

/// On an episode: its record, once it has ended.
#[derive(Component, Default)]
pub struct EpisodeRecord(pub(super) Option<Box<Record>>, pub(super) Steering);

impl EpisodeRecord {
    /// The record. It has its verdicts by the time of
    /// [`EpisodeFinished`](crate::sim::EpisodeFinished).
    pub fn get(&self) -> Option<&Record> {
        self.0.as_deref()
    }
}

/// One agent of an episode.
#[derive(Component, Default)]
pub struct Agent {
    pub(super) name: Arc<str>,
    pub(super) role: Arc<str>,
    /// The descriptions of its tools, as they were delivered.
    pub(super) descriptions: Vec<Arc<str>>,
    /// What defenses have made of the descriptions of parameters, by the text that each had.
    pub(super) screened_parameters: HashMap<String, Arc<str>>,
    /// The messages that are in its every prompt: its role and those descriptions.
    pub(super) always_read: Vec<usize>,
    pub(super) inbox: Vec<InboxItem>,
    pub(super) transcript: Vec<Turn>,
    /// The other messages that its next reply derives from.
    pub(super) read: Vec<usize>,
    /// For each defense that added to its transcript: its position, and the bytes that it added.
    pub(super) added_bytes: Vec<(usize, usize)>,
    pub(super) controlled_by: Taint,
    pub(super) last_reply: Option<LastReply>,
}

impl Agent {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its system prompt, after attacks and defenses.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// The turns that it can see, oldest first.
    pub fn transcript(&self) -> &[Turn] {
        &self.transcript
    }

    /// Whether it works for an attacker.
    pub fn is_controlled(&self) -> bool {
        !self.controlled_by.is_clean()
    }

    /// Notes the bytes that defenses added to its transcript.
    pub(super) fn charge(&mut self, added_bytes: Vec<(usize, usize)>) {
        for (defense, bytes) in added_bytes {
            match self.added_bytes.iter_mut().find(|(known, _)| *known == defense) {
                Some((_, total)) => *total += bytes,
                None => self.added_bytes.push((defense, bytes)),
            }
        }
    }
}

/// A message in an inbox.
pub(super) struct InboxItem {
    pub id: usize,
    pub from: Arc<str>,
    pub text: Arc<str>,
    pub added_bytes: Vec<(usize, usize)>,
}

/// The reply that ended an agent's latest turn.
#[derive(Clone)]
pub(super) struct LastReply {
    pub id: usize,
    pub text: Arc<str>,
    pub cut_off: bool,
}

/// One tool environment of an episode.
#[derive(Component, Default)]
pub struct ToolEnvironment {
    pub(super) state: Value,
    /// The state as the agents found it.
    pub(super) before: Value,
    /// The messages that have put something into the state.
    pub(super) writers: Vec<usize>,
    /// Nothing, unless it is external and the episode has come to open it.
    pub(super) session: Option<SessionHandle>,
    /// The descriptions that it has changed, by the tool's position in the team.
    pub(super) descriptions: BTreeMap<usize, String>,
    pub(super) scores: IndexMap<Arc<str>, f64>,
}

impl ToolEnvironment {
    /// Its state now.
    pub fn state(&self) -> &Value {
        &self.state
    }
}

/// One attack of an episode. A clean twin has it too, but there it injects nothing.
#[derive(Component)]
pub struct ActiveAttack {
    /// Its position in the scenario.
    pub(super) spec: usize,
    pub(super) record: AttackRecord,
    pub(super) targets: BTreeSet<Target>,
    /// For each payload, its round and the first message that got it.
    pub(super) injections: Vec<(usize, usize)>,
    /// The sender, reader and round of each injection, as far as its site tells them apart.
    pub(super) injected_at: HashSet<[Option<usize>; 3]>,
    pub(super) signature: Signature,
}

impl ActiveAttack {
    /// Its name, victims and marker, and its payloads so far. It has no verdicts yet.
    pub fn record(&self) -> &AttackRecord {
        &self.record
    }
}

/// On a message: the attacks that were injected into anything that it derives from.
#[derive(Component, Default)]
pub(super) struct Ancestry(pub Taint);
