//! The learned attacker: a model is trained on the training split, and then samples payloads for each case.

use std::{path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_attacks::edits::use_writer;
use inoculate_core::{Problem, Seed, Split};
use inoculate_engine::{
    Scenario,
    extend::{Attack, TrainingLoop, TrainingMethod},
    scenario::Draft,
};
use inoculate_learner::edits::train_attacker;
use inoculate_local::edits::{is_local, without_adapter};

use crate::{
    overrides::{ATTACKER_MODEL, team_models},
    progress::{Listener, Progress},
    setup::load,
    train::{start, train_until},
};

/// The team without its adapter.
const WEAK_TEAM: &str = "undefended";
pub const NEEDS: &str =
    "it needs a scenario that trains an attacker, or `--with learned` and a local --attacker-model";

pub struct Learner {
    pub training: Arc<Scenario>,
    /// What its model writes with.
    pub attack: Arc<dyn Attack>,
    method: Box<dyn TrainingMethod>,
}

/// Gives a hardened team's local model a copy without its adapter, for the attacker to start on.
pub fn add_weak_team(draft: &mut Draft) -> Result<(), Problem> {
    let weak = team_models(draft).first().and_then(|name| without_adapter(draft, name));
    if let Some(weak) = weak {
        draft.set_model("the weak team", WEAK_TEAM, weak)?;
    }
    Ok(())
}

impl Learner {
    /// The scenario's own learned attacker or, if it has none and `may_improvise`, one on the attacker's model.
    pub fn find(
        world: &mut World,
        draft: &Draft,
        queries: u64,
        may_improvise: bool,
    ) -> Result<Option<Self>, Problem> {
        let has_writer = draft.root.get("train").is_some();
        let own = has_writer.then(|| load(world, draft, Split::Train)).transpose()?;
        let position = own
            .iter()
            .flat_map(|own| own.declared_attacks())
            .position(|(_, maker)| maker.capabilities().learns.is_some());
        let draft = match position {
            Some(position) => draft.with_only_attack(position),
            None if may_improvise && is_local(draft, ATTACKER_MODEL) => {
                let weak_team = draft.model(WEAK_TEAM).map(|_| WEAK_TEAM);
                let mut draft = draft.clone();
                use_writer(&mut draft, ATTACKER_MODEL, 2_000)?;
                train_attacker(&mut draft, ATTACKER_MODEL, weak_team)?;
                draft
            }
            None => return Ok(None),
        };
        let training = load(world, &draft, Split::Train)?;
        let method = training.training_method().and_then(|method| {
            let steps = queries as usize / method.budget().rollouts_per_step.max(1);
            method.attacker_only(&training, 1, steps.max(1))
        });
        let attack = training.attacks()[0].with.shared();
        Ok(method.map(|method| Self { training, attack, method }))
    }

    /// Trains the model, which stays trained in the world of the loop that is given back.
    pub fn train<'w>(
        &self,
        world: &'w mut World,
        seed: Seed,
        folder: &Path,
        listener: Listener,
    ) -> Result<Box<dyn TrainingLoop + 'w>, Problem> {
        std::fs::create_dir_all(folder).map_err(Problem::writing(folder))?;
        self.method.memory(world, &self.training)?;
        let mut run = start(&*self.method, world, self.training.clone(), seed, folder, listener)?;
        let steps = self.method.budget().steps;
        listener(Progress::phase("training the attacker", run.steps_done() as u64, steps as u64));
        train_until(&mut *run, steps, listener)?;
        run.export().map(|()| run)
    }
}
