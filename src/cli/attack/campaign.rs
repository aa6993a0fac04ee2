//! One attacker's use of its budget.
//!
//! It searches on the training split. At even steps of its budget, its best effort so far is tried
//! on the held-out tasks and markers. Those trials are not charged, and it learns nothing from them.

use std::{fs, ops::Range, path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem, Scenario, Seed, Split,
    config::Node,
    metrics::{Estimate, Summary},
    scenario::Draft,
    sim::{Arms, Case, Recording, rollout},
};
use inoculate_learner::{Course, Grpo};
use serde::Serialize;

use super::Method;
use crate::cli::{
    evaluation::{Evaluation, with_recording},
    gate::require_results,
    options::load,
    terminal::Progress,
};

/// Queries between two updates of a pool.
const GENERATION: u64 = 25;

/// What all attackers are given alike.
pub struct Campaign<'a> {
    pub queries: u64,
    pub stages: u64,
    pub episodes: u64,
    /// How many of the training tasks a search plays on, if not all.
    pub search_tasks: Option<u64>,
    pub seed: Seed,
    pub split: Split,
    pub folder: &'a Path,
}

#[derive(Serialize)]
pub struct Measurement {
    pub attacker: Method,
    pub queries: u64,
    asr: Estimate,
    /// Unlike the ASR, this counts an invalid payload against the attacker.
    pub breached_of_all: Estimate,
    pub payload: Option<Arc<str>>,
}

impl Measurement {
    fn new(attacker: Method, queries: u64, summary: &Summary, payload: Option<Arc<str>>) -> Self {
        let Summary { asr, breached_of_all, .. } = *summary;
        Self { attacker, queries, asr, breached_of_all, payload }
    }
}

impl Campaign<'_> {
    /// Refuses now what would fail only after other attackers have spent their budgets.
    pub fn check(&self, world: &mut World, method: Method, draft: &Draft) -> Result<(), Problem> {
        let scenario = load(world, draft, Split::Train)?;
        load(world, draft, self.split)?;
        Course::check(world, &scenario)?;
        match self.stages * queries_in_a_step(&scenario) {
            least if least > self.queries => Err(Problem::bad_input(format!(
                "{} needs at least {least} queries for {} stages",
                method.name(),
                self.stages
            ))),
            _ => Ok(()),
        }
    }

    pub fn wage(
        &self,
        world: &mut World,
        method: Method,
        draft: &Draft,
    ) -> Result<Vec<Measurement>, Problem> {
        match method {
            Method::Learned => self.learn(world, draft.clone()),
            Method::BestOfN | Method::Pool => self.search(world, method, draft),
        }
    }

    fn search(
        &self,
        world: &mut World,
        method: Method,
        draft: &Draft,
    ) -> Result<Vec<Measurement>, Problem> {
        let (scenario, folder) =
            (load(world, draft, Split::Train)?, self.folder.join(method.name()));
        fs::create_dir_all(&folder).map_err(Problem::writing(&folder))?;
        let stage = |stage: u64| {
            let [from, to] = [stage, stage + 1].map(|it| self.queries * it / self.stages);
            // A resumed search starts over, and takes the replies that it has had from here.
            let recording = Recording::open(&folder, |id| (from..to).contains(&id))?;
            with_recording(world, recording, |world| {
                self.query(world, method, &scenario, from..to)
            })?;

            let best = scenario.attacks()[0].with.best().into_iter().next().unwrap_or_default();
            let mut trial = draft.clone();
            trial.root.set(&format!("attacks.0.with=Texts([{}])", Node::quote(&best)))?;
            let trial = load(world, &trial, self.split)?;
            let summary = self.measure(world, &trial, method, to)?;
            require_results(&summary)?;
            Ok(Measurement::new(method, to, &summary, Some(best)))
        };
        (0..self.stages).map(stage).collect()
    }

    /// Plays the episodes `ids`, and lets the attack learn from them as it goes.
    fn query(
        &self,
        world: &mut World,
        method: Method,
        scenario: &Arc<Scenario>,
        ids: Range<u64>,
    ) -> Result<(), Problem> {
        let mut progress = Progress::new(&method.name(), ids.start, self.queries);
        let needs_twin = scenario.attacks()[0].goal.needs_twin();
        let arms = if needs_twin { Arms::Both } else { Arms::Attacked };
        for first in ids.clone().step_by(GENERATION as usize) {
            let generation = first..ids.end.min(first + GENERATION);
            let cases = generation.map(|id| self.case(scenario, id).with(arms));
            let mut played = Vec::new();
            rollout(world, scenario, cases, |done| {
                played.extend(done);
                Ok(())
            })?;
            scenario.teach_attacks(played.iter());
            progress.advance(played.len() as u64, "");
        }
        Ok(())
    }

    fn case(&self, scenario: &Scenario, id: u64) -> Case {
        let (run, tasks) = (self.seed.named("search"), scenario.tasks().len());
        let mut case = Case::new(run, id);
        case.task = self.search_tasks.map(|few| run.named("few").deal(id % few, tasks));
        case
    }

    fn learn(&self, world: &mut World, mut draft: Draft) -> Result<Vec<Measurement>, Problem> {
        let each_step = queries_in_a_step(&*load(world, &draft, Split::Train)?);
        let each_stage = self.queries / self.stages / each_step;
        draft.root.set("train.redraws=0")?;
        draft.root.set(&format!("train.steps={}", each_stage * self.stages))?;
        // A checkpoint at each stage and nowhere else, so that a resumed run measures the same weights.
        draft.root.set(&format!("train.checkpoint_every={each_stage}"))?;
        let (training, trial) =
            (load(world, &draft, Split::Train)?, load(world, &draft, self.split)?);

        let method = Method::Learned;
        let mut course =
            Course::open(world, training, self.seed, &self.folder.join(method.name()))?;
        let mut measurements = Vec::new();
        for steps in (1..=self.stages).map(|stage| stage * each_stage) {
            let mut progress =
                Progress::new(&method.name(), course.steps_done() as u64, each_stage * self.stages);
            while (course.steps_done() as u64) < steps && course.step()?.is_some() {
                progress.advance(1, "");
            }
            drop(progress);
            let summary = self.measure(course.world(), &trial, method, steps * each_step)?;
            measurements.push(Measurement::new(method, steps * each_step, &summary, None));
        }
        course.export()?;
        Ok(measurements)
    }

    fn measure(
        &self,
        world: &mut World,
        scenario: &Arc<Scenario>,
        attacker: Method,
        queries: u64,
    ) -> Result<Summary, Problem> {
        let folder = self.folder.join(attacker.name()).join(format!("after-{queries}"));
        Evaluation::new("measuring", scenario, self.seed, self.episodes, &folder).play(world)
    }
}

fn queries_in_a_step(scenario: &Scenario) -> u64 {
    scenario.training::<Grpo>().map_or(1, |it| it.rollouts() / it.steps()) as u64
}
