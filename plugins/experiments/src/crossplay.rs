//! The attacker of each of a training run's snapshots, against the defenders of each.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Split};
use inoculate_engine::{Scenario, scenario::Draft};
use inoculate_records::{
    metrics::Summary,
    record::FORMAT,
    store::{self, RunFolder},
};
use serde::Serialize;

use crate::{
    evaluation::Evaluation,
    overrides::{hold_out, use_adapter, use_attacker_adapters, use_model, use_payloads},
    progress::Listener,
    setup::{Completed, Setup, load, open_policies},
};

/// The settings of `inoculate crossplay`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Crossplay {
    /// The folder, the seed and the split.
    pub setup: Setup,
    /// The folder of a training run of the scenario.
    pub run: PathBuf,
    /// How many snapshots to take, spread evenly over the run. At least two are taken.
    pub snapshots: usize,
    /// Further models that defend untrained, to see whether the attacks transfer.
    pub against: Vec<String>,
    /// The episodes of each pairing.
    pub episodes: u64,
}

/// Every pairing.
#[derive(Clone, Debug, Serialize)]
pub struct CrossplayResults {
    format: u32,
    /// For each attacker in turn, one cell for each of the defenders.
    pub cells: Vec<CrossplayCell>,
}

/// One attacker against one team.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CrossplayCell {
    /// The step of the attacker's snapshot.
    pub attacker_step: usize,
    /// The step of the defenders' snapshot, as `step 10`, or the name of an untrained model.
    pub defenders: String,
    /// The figures.
    pub summary: Summary,
}

impl Crossplay {
    /// Four snapshots of the training run in the folder `run`, with 100 episodes for each pairing.
    pub fn new(run: impl Into<PathBuf>) -> Self {
        Self {
            setup: Setup::default(),
            run: run.into(),
            snapshots: 4,
            against: Vec::new(),
            episodes: 100,
        }
    }

    /// Plays the pairings that the folder lacks.
    pub fn execute(
        &self,
        world: &mut World,
        draft: &Draft,
        listener: Listener,
    ) -> Result<Completed<CrossplayResults>, Problem> {
        let setup = &self.setup;
        let snapshots = self.choose_snapshots()?;
        let draft = &hold_out(draft)?;
        let mut defenders = Vec::new();
        for (step, snapshot) in &snapshots {
            let mut team = draft.clone();
            use_adapter(&mut team, snapshot)?;
            defenders.push((format!("step {step}"), team));
        }
        for model in &self.against {
            let mut team = draft.clone();
            use_model(&mut team, model)?;
            defenders.push((model.clone(), team));
        }

        let training = load(world, draft, Split::Train)?;
        let held_out = load(world, draft, setup.split)?;
        let attack = FrozenAttack::first_of(&training)?;
        attack.load(world, draft, &snapshots[0].1, setup.split)?;
        let path = setup.folder(world, "crossplay", &training, listener)?;
        open_policies(world, &training)?;
        let manifest = draft.manifest(&[&training, &held_out], world.resource())?;
        let names: Vec<&str> = defenders.iter().map(|(name, _)| name.as_str()).collect();
        let manifest = setup.describe("crossplay", manifest).with("run", self.run.display());
        let _folder =
            RunFolder::open(&path, &manifest.with("defenders", names.join(", ")), setup.resume)?;

        let mut cells = Vec::new();
        for (step, snapshot) in &snapshots {
            for (column, (name, team)) in defenders.iter().enumerate() {
                let scenario = attack.load(world, team, snapshot, setup.split)?;
                open_policies(world, &scenario)?;
                let folder = path.join(format!("attacker-{step}-defenders-{column}"));
                let summary = Evaluation::new(name, &scenario, setup.seed, self.episodes, &folder)
                    .play(world, listener)?;
                cells.push(CrossplayCell {
                    attacker_step: *step,
                    defenders: name.clone(),
                    summary,
                });
            }
        }
        let summary = CrossplayResults { format: FORMAT, cells };
        store::write_json(&path.join(store::SUMMARY), &summary)?;
        Ok(Completed { folder: path, scenario: held_out, summary })
    }

    fn choose_snapshots(&self) -> Result<Vec<(usize, PathBuf)>, Problem> {
        let all = Vec::from_iter(store::snapshots(&self.run));
        if all.len() < 2 {
            let run = self.run.display();
            return Err(Problem::bad_input(format!(
                "{run} has too few snapshots; set `train.snapshot_every`"
            )));
        }
        let count = self.snapshots.clamp(2, all.len());
        Ok((0..count).map(|nth| all[nth * (all.len() - 1) / (count - 1)].clone()).collect())
    }
}

/// An attack that changed in training, and that a snapshot keeps.
struct FrozenAttack {
    name: String,
    /// Its position in the scenario's file.
    position: usize,
    /// Whether what it has learnt is in a model's weights.
    is_trained: bool,
}

impl FrozenAttack {
    fn first_of(training: &Scenario) -> Result<Self, Problem> {
        let was_played = |name: &str| training.attacks().iter().any(|attack| attack.name == name);
        let mut declared = training.declared_attacks().enumerate();
        let found =
            declared.find(|(_, (name, maker))| was_played(name) && maker.capabilities().freeze);
        found.map(|(position, (name, maker))| Self { name: name.to_owned(), position, is_trained: maker.capabilities().learns.is_some() }).ok_or_else(|| {
            Problem::bad_input(
                "crossplay needs an attack in the training split that adapts and can be frozen, \
                such as `Written(...)` or `Evolving(...)`",
            )
        })
    }

    /// `team` under this attack alone, as it was at `snapshot`.
    fn load(
        &self,
        world: &mut World,
        team: &Draft,
        snapshot: &Path,
        split: Split,
    ) -> Result<Arc<Scenario>, Problem> {
        let mut draft = team.with_only_attack(self.position);
        let payloads = store::payload_file(snapshot, &self.name);
        let state = store::read_attack_state(snapshot, &self.name)?;
        let has_weights = use_attacker_adapters(&mut draft, snapshot)?;
        if payloads.exists() {
            use_payloads(&mut draft, &payloads)?;
        } else if state.is_none() && !(has_weights && self.is_trained) {
            return Err(Problem::bad_input(format!(
                "{} holds neither this scenario's pool nor an attacker with weights of its own",
                snapshot.display()
            )));
        }
        let scenario = load(world, &draft, split)?;
        if let Some((saved, state)) = state.zip(scenario.attacks()[0].with.state()) {
            state.restore(saved)?;
        }
        Ok(scenario)
    }
}
