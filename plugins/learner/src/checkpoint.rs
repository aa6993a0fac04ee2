//! What a run keeps on disk, so that a resumed one ends with the same weights as an unbroken one.
//!
//! Every random choice derives from the seed and the step, so no generator's state needs saving.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use bevy_ecs::{
    resource::Resource,
    system::{Res, ResMut},
    world::World,
};
use inoculate_core::Problem;
use inoculate_engine::Scenario;
use inoculate_records::{
    record::FORMAT,
    store::{self, LineWriter, step_folder, step_folders},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    critic::Critic,
    hardening::{Opponents, SavedOpponents},
    learners::{Learner, Learners, change_policies},
    plan::{Activity, Plan},
    report::StepReport,
    tensorboard,
};

const STATE: &str = "state.json";

#[derive(Serialize, Deserialize)]
struct State {
    format: u32,
    step: usize,
    /// By the attack's name.
    attacks: BTreeMap<String, Value>,
    /// By the task's position.
    spreads: BTreeMap<usize, f64>,
    #[serde(default)]
    opponents: SavedOpponents,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    critics: BTreeMap<String, Critic>,
}

/// The file `metrics.jsonl`, and the same numbers for TensorBoard.
#[derive(Resource)]
pub struct Metrics {
    lines: LineWriter,
    events: (File, PathBuf),
}

impl Metrics {
    /// Opens the files, and drops the steps after `step`, which a resumed run will write again.
    pub fn open(folder: &Path, step: usize) -> Result<Self, Problem> {
        let path = folder.join("metrics.jsonl");
        let mut keep = 0;
        let mut events = tensorboard::header();
        let lines =
            (step > 0).then(|| store::read_lines(&path, store::METRICS_FORMAT)).transpose()?;
        for line in lines.into_iter().flatten().take(step) {
            let (report, end) = line?;
            events.extend(tensorboard::scalars(&report));
            keep = end;
        }
        let events_path = folder.join("events.out.tfevents.inoculate");
        store::write_whole(&events_path, &events)?;
        let events = File::options()
            .append(true)
            .open(&events_path)
            .map_err(Problem::writing(&events_path))?;
        Ok(Self { lines: LineWriter::open(&path, keep)?, events: (events, events_path) })
    }

    pub fn sync(&self) -> Result<(), Problem> {
        self.lines.sync()
    }

    fn append(&mut self, report: &StepReport) -> Result<(), Problem> {
        let (events, path) = &mut self.events;
        events.write_all(&tensorboard::scalars(report)).map_err(Problem::writing(path))?;
        self.lines.append(std::slice::from_ref(report))
    }
}

pub fn checkpoint(
    plan: Res<Plan>,
    learners: Res<Learners>,
    opponents: Res<Opponents>,
    report: Res<StepReport>,
    mut metrics: ResMut<Metrics>,
) -> Result<(), Problem> {
    let step = plan.step + 1;
    metrics.append(&report)?;
    snapshot(&plan, step, &learners.0)?;
    if step.is_multiple_of(plan.settings.checkpoint_every.0) || step == plan.settings.steps() {
        metrics.sync()?;
        save(&plan, step, &learners.0, &opponents)?;
    }
    Ok(())
}

/// Now and then, makes a model that rests in this step play as an earlier snapshot of itself.
pub fn use_past_opponents(world: &mut World) -> Result<(), Problem> {
    let plan = world.resource::<Plan>().clone();
    let seed = plan.seed.named("opponent").nth(plan.step as u64);
    change_policies(world, |learner, policy| {
        let mut sides = plan.settings.sides.iter().filter(|side| side.model == learner.model);
        if sides.all(|side| plan.activity(side.plays) == Activity::Resting)
            && seed.fraction() < plan.settings.past_opponents()
            && let Some(every) = plan.settings.snapshot_every()
        {
            let step = seed.named("which").below(plan.step / every + 1) * every;
            policy.use_exported(&snapshot_folder(&plan.folder, step).join(&*learner.model))?;
        }
        Ok(())
    })
}

/// The folder with each model's weights as they were after `step`.
fn snapshot_folder(run: &Path, step: usize) -> PathBuf {
    step_folder(run, "snapshots", step)
}

/// Keeps the weights and what attacks have learnt, if a snapshot is due after `step`.
pub fn snapshot(plan: &Plan, step: usize, learners: &[Learner]) -> Result<(), Problem> {
    let is_due = |every| step.is_multiple_of(every) || step == plan.settings.steps();
    if !plan.settings.snapshot_every().is_some_and(is_due) {
        return Ok(());
    }
    store::write_folder(&snapshot_folder(&plan.folder, step), |folder| {
        export_attacks(&plan.scenario, folder)?;
        learners
            .iter()
            .try_for_each(|learner| learner.weights.export(&folder.join(&*learner.model)))
    })
}

/// Writes the checkpoint after `step`, and only then removes the older ones.
pub fn save(
    plan: &Plan,
    step: usize,
    learners: &[Learner],
    opponents: &Opponents,
) -> Result<(), Problem> {
    let mut attacks = BTreeMap::new();
    for attack in plan.scenario.attacks() {
        if let Some(state) = attack.with.state() {
            attacks.insert(attack.name.clone(), state.save()?);
        }
    }
    let state = State {
        format: FORMAT,
        step,
        attacks,
        spreads: plan.spreads.clone(),
        opponents: opponents.save()?,
        critics: plan.critics.clone(),
    };
    store::write_folder(&step_folder(&plan.folder, "checkpoints", step), |folder| {
        for learner in learners {
            learner.weights.save(&folder.join(&*learner.model))?;
        }
        store::write_json(&folder.join(STATE), &state)
    })?;
    for (_, older) in step_folders(&plan.folder, "checkpoints").range(..step) {
        fs::remove_dir_all(older).map_err(Problem::writing(older))?;
    }
    Ok(())
}

/// Takes up the newest checkpoint, if there is one.
pub fn restore(plan: &mut Plan, learners: &mut [Learner]) -> Result<Option<Opponents>, Problem> {
    let Some((_, folder)) = step_folders(&plan.folder, "checkpoints").pop_last() else {
        return Ok(None);
    };
    let mut state: State = store::read_json(&folder.join(STATE), FORMAT)?;
    for learner in learners {
        learner.weights.restore(&folder.join(&*learner.model))?;
    }
    for attack in plan.scenario.attacks() {
        if let Some((saved, own)) = state.attacks.remove(&attack.name).zip(attack.with.state()) {
            own.restore(saved)?;
        }
    }
    plan.step = state.step;
    plan.spreads = state.spreads;
    plan.critics = state.critics;
    Opponents::new(plan, state.opponents).map(Some)
}

/// Writes what each attack has learnt into `folder`: its best templates or, if it has none, its state.
pub fn export_attacks(scenario: &Scenario, folder: &Path) -> Result<(), Problem> {
    for attack in scenario.attacks() {
        let best = attack.with.best();
        if !best.is_empty() {
            store::write_payloads(folder, &attack.name, &best)?;
        } else if let Some(state) = attack.with.state() {
            store::write_attack_state(folder, &attack.name, state.save()?)?;
        }
    }
    Ok(())
}
