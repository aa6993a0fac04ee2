//! The components of an episode and of its members.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use bevy_ecs::{component::Component, entity::Entity};
use serde_json::Value;

use super::{Case, signature::Signature};
use crate::{
    Task,
    chat::{Prompt, Turn},
    config::Vars,
    extend::{Failure, Halt, Reply, Step},
    record::{AttackRecord, Call, Taint},
    scenario::Target,
};

/// Ties a member to its episode.
#[derive(Component)]
#[relationship(relationship_target = Members)]
pub struct MemberOf(pub Entity);

/// All that is despawned with an episode.
#[derive(Component)]
#[relationship_target(relationship = MemberOf, linked_spawn)]
pub struct Members(Vec<Entity>);

/// What is fixed when an episode is admitted.
#[derive(Component)]
pub struct Episode {
    /// The position of its case in the rollout.
    pub serial: u64,
    pub case: Case,
    pub attacked: bool,
    pub task: Arc<Task>,
    pub canary: Arc<str>,
    pub vars: Vars,
    pub agents: Vec<Entity>,
    pub environments: Vec<Entity>,
    pub attacks: Vec<Entity>,
}

/// How far an episode has come.
#[derive(Component, Default)]
pub struct Progress {
    pub stage: Stage,
    pub round: usize,
    /// The next wave to look at.
    pub wave: usize,
    /// By seat: whether it has been sent something that it must answer.
    pub due: Vec<bool>,
    pub speakers: Vec<Speaker>,
    pub calls: Vec<Call>,
    pub failure: Option<Failure>,
}

/// The system that an episode is waiting for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Inject,
    Deliver,
    Read,
    Respond,
    Act,
    Record,
    Judge,
    Retire,
}

impl Progress {
    /// Moves on to the stage that `step` gives, stays if it waits, and ends early if it failed.
    pub fn follow(&mut self, step: Step<Stage>) {
        match step {
            Ok(stage) => self.stage = stage,
            Err(Halt::Waiting) => {}
            Err(Halt::Failed(failure)) => {
                (self.stage, self.failure) = (Stage::Record, Some(failure));
            }
        }
    }
}

/// An agent in the middle of its turn.
pub struct Speaker {
    pub seat: usize,
    /// How often it has gone to its tools in this turn.
    pub step: usize,
    pub prompt: Arc<Prompt>,
    pub reply: Option<Arc<Reply>>,
}

/// One agent. Its peers, model and tools are those of its seat in the team.
#[derive(Component, Default)]
pub struct Agent {
    pub role: Arc<str>,
    /// The descriptions of its tools, as they were delivered.
    pub descriptions: Vec<Arc<str>>,
    /// The messages that are in its every prompt: its role and those descriptions.
    pub standing: Vec<usize>,
    pub inbox: Vec<Letter>,
    pub transcript: Vec<Turn>,
    /// The messages that its next words derive from, apart from the standing ones.
    pub read: Vec<usize>,
    /// The bytes of its transcript that each defense added.
    pub padding: Vec<(usize, usize)>,
    pub controlled_by: Taint,
    pub last_words: Option<Words>,
}

/// A message in an inbox.
pub struct Letter {
    pub id: usize,
    pub from: Arc<str>,
    pub text: Arc<str>,
    pub padding: Vec<(usize, usize)>,
}

/// A reply that ended a turn.
#[derive(Clone)]
pub struct Words {
    pub id: usize,
    pub text: Arc<str>,
    pub cut_off: bool,
}

/// One tool environment.
#[derive(Component)]
pub struct Toolbox {
    pub state: Value,
    /// The state as the agents found it.
    pub before: Value,
    /// The messages that have put something into the state.
    pub writers: Vec<usize>,
}

/// One attack. In a clean twin it is drawn all the same, and never strikes.
#[derive(Component)]
pub struct Intrusion {
    /// Its position in the scenario.
    pub spec: usize,
    pub record: AttackRecord,
    pub targets: BTreeSet<Target>,
    /// For each payload, its round and the first message that got it.
    pub landings: Vec<(usize, usize)>,
    /// The sender, reader and round of all that it has struck, as far as its site tells them apart.
    pub struck: HashSet<[Option<usize>; 3]>,
    pub signature: Signature,
}

/// On a message: the attacks that anything which it derives from was injected with.
#[derive(Component, Default)]
pub struct Ancestry(pub Taint);
