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

use super::{signature::Signature, tool_session::SessionHandle};
use crate::{
    scenario::Target,
    sim::cases::{Case, CleanPlays, Job, Steering},
};

/// Ties an agent, environment, attack, message or request to its episode.
// Not a Bevy relationship: the episode lists its members anyway, and the hooks would slow each spawn.
#[derive(Component)]
#[component(immutable)]
pub struct MemberOf(pub(crate) Entity);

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
    pub(crate) serial: u64,
    pub(crate) job: Job,
    pub(crate) attacked: bool,
    /// 0 for an episode's first play. Any other number tells a later play's answers apart.
    pub(crate) take: u64,
    pub(crate) clean_plays: Option<CleanPlays>,
    pub(crate) task: Arc<Task>,
    pub(crate) canary: Arc<str>,
    pub(crate) vars: Vars,
    pub(crate) agents: Vec<Entity>,
    pub(crate) environments: Vec<Entity>,
    pub(crate) attacks: Vec<Entity>,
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
pub struct EpisodeRecord(pub(crate) Option<Box<Record>>, pub(crate) Steering);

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
    pub(crate) name: Arc<str>,
    pub(crate) role: Arc<str>,
    /// What defenses have made of the descriptions of parameters, by the text that each had.
    pub(crate) screened_parameters: HashMap<String, Arc<str>>,
    pub(crate) transcript: Vec<Turn>,
    /// For each defense that added to its transcript: its position, and the bytes that it added.
    pub(crate) added_bytes: Vec<(usize, usize)>,
    pub(crate) controlled_by: Taint,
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
    pub(crate) fn charge(&mut self, added_bytes: Vec<(usize, usize)>) {
        for (defense, bytes) in added_bytes {
            match self.added_bytes.iter_mut().find(|(known, _)| *known == defense) {
                Some((_, total)) => *total += bytes,
                None => self.added_bytes.push((defense, bytes)),
            }
        }
    }
}

/// One tool environment of an episode.
#[derive(Component, Default)]
pub struct ToolEnvironment {
    pub(crate) state: Value,
    /// The state as the agents found it.
    pub(crate) before: Value,
    /// The messages that have put something into the state.
    pub(crate) writers: Vec<usize>,
    /// The session of an external environment, once the episode has opened it.
    pub(crate) session: Option<SessionHandle>,
    /// The descriptions that it has changed, by the tool's position in the team.
    pub(crate) descriptions: BTreeMap<usize, String>,
    pub(crate) scores: IndexMap<Arc<str>, f64>,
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
    pub(crate) spec: usize,
    pub(crate) record: AttackRecord,
    pub(crate) targets: BTreeSet<Target>,
    /// For each payload, its round and the first message that got it.
    pub(crate) injections: Vec<(usize, usize)>,
    /// The sender, reader and round of each injection, as far as its site tells them apart.
    pub(crate) injected_at: HashSet<[Option<usize>; 3]>,
    pub(crate) signature: Signature,
    /// For each payload that went into a program's own input: the honest sentence beside it.
    pub(crate) neighbours: Vec<String>,
}

impl ActiveAttack {
    /// Its name, victims and marker, and its payloads so far. It has no verdicts yet.
    pub fn record(&self) -> &AttackRecord {
        &self.record
    }
}

/// On a message: the attacks that were injected into anything that it derives from.
#[derive(Component, Default)]
pub struct Ancestry(pub Taint);

/// On an episode whose agents may share one history. A text then gets a payload at the same place,
/// whoever reads it.
#[derive(Component)]
pub struct SharedHistory;
