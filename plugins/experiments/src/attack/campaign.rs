//! One attacker's use of its budget.
//!
//! It searches on the training split. At even steps of its budget, its best effort so far is tried
//! on the held-out tasks and markers. Those trials are not charged, and it learns nothing from them.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use bevy_ecs::world::World;
use inoculate_config::{Plug, Template};
use inoculate_core::{Problem, Split};
use inoculate_engine::{
    Scenario,
    extend::{Access, Attack, Attempt, Step, TrainingMethod},
    sim::{Arms, Case, Recording},
};
use inoculate_records::{
    metrics::{Estimate, Summary},
    record::Payload,
    store::{file_name, stage_folder},
};
use inoculate_search::{Attacker, CaseSearch, until_breach};
use serde::Serialize;

use super::{attackers::Contestant, settings::AttackSearch};
use crate::{
    evaluation::{Evaluation, with_recording},
    gate::require_results,
    progress::{Listener, Progress},
    setup::load,
    train::{start, train_until},
};

/// A searching attack gets its feedback after so many queries.
const GENERATION: u64 = 25;

/// One attacker's success on the held-out split, after a part of its budget.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// The attacker's name.
    pub attacker: String,
    /// The attack whose site and goal it used.
    pub attack: String,
    /// The queries that it had spent.
    pub queries: u64,
    /// Breached, of those that were breached or resisted.
    pub asr: Estimate,
    /// Unlike the ASR, this counts an invalid payload against the attacker.
    pub breached_of_all: Estimate,
    /// The template that was measured, if the attacker has one.
    pub payload: Option<Arc<str>>,
}

pub(super) struct Campaign<'a> {
    settings: &'a AttackSearch,
    attacker: Contestant,
    folder: PathBuf,
    training: Arc<Scenario>,
    /// For an attacker that is trained.
    method: Option<Box<dyn TrainingMethod>>,
}

impl<'a> Campaign<'a> {
    /// Refuses now what would fail only after other attackers have spent their budgets.
    pub fn prepare(
        world: &mut World,
        settings: &'a AttackSearch,
        attacker: Contestant,
        run: &Path,
    ) -> Result<Self, Problem> {
        let training = load(world, &attacker.draft, Split::Train)?;
        load(world, &attacker.draft, settings.setup.split)?;
        let method = if attacker.is_trained { training.training_method() } else { None };
        let stages = settings.stages;
        let queries_per_step = method.as_deref().map_or(1, queries_per_step);
        let steps_per_stage = settings.queries / stages / queries_per_step;
        if steps_per_stage == 0 {
            let name = &attacker.name;
            let least = stages * queries_per_step;
            return Err(Problem::bad_input(format!(
                "{name} needs at least {least} queries for {stages} stages"
            )));
        }
        let method = method.and_then(|method| {
            method.attacker_only(&training, stages as usize, steps_per_stage as usize)
        });
        method.as_ref().map(|method| method.memory(world, &training)).transpose()?;
        Ok(Self {
            settings,
            folder: run.join(file_name(&attacker.name)),
            attacker,
            training,
            method,
        })
    }

    pub fn run(&self, world: &mut World, listener: Listener) -> Result<Vec<Measurement>, Problem> {
        fs::create_dir_all(&self.folder).map_err(Problem::writing(&self.folder))?;
        match &self.method {
            Some(method) => self.train(world, &**method, listener),
            None => self.search(world, listener),
        }
    }

    fn search(&self, world: &mut World, listener: Listener) -> Result<Vec<Measurement>, Problem> {
        let AttackSearch { queries, stages, .. } = *self.settings;
        let stage = |stage: u64| {
            let [from, to] = [stage, stage + 1].map(|stages_done| queries * stages_done / stages);
            // A resumed search starts over, and takes the replies that it has had from here.
            let recording = Recording::open(&self.folder, |id| (from..to).contains(&id))?;
            with_recording(world, recording, |world| self.query(world, from..to, listener))?;

            // An evaluation gives no feedback, so an attack with no templates is frozen as it is.
            let searcher = &self.training.attacks()[0].with;
            let best = searcher.best().into_iter().next();
            let frozen = match &best {
                Some(best) => {
                    let template = OneTemplate(Template::new(best, searcher.place())?);
                    Plug::new("Texts", searcher.place(), Arc::new(template) as Arc<dyn Attack>)
                }
                None => searcher.clone(),
            };
            let trial = self.attacker.draft.with_payload_maker(frozen);
            let trial = load(world, &trial, self.settings.setup.split)?;
            let summary = self.measure(world, &trial, to, listener)?;
            require_results(&summary).map(|()| self.measurement(to, &summary, best))
        };
        (0..stages).map(stage).collect()
    }

    /// Plays the episodes `ids`, and gives the attack feedback as it goes.
    fn query(&self, world: &mut World, ids: Range<u64>, listener: Listener) -> Result<(), Problem> {
        listener(Progress::phase(&self.attacker.name, ids.start, self.settings.queries));
        let needs_twin = self.training.attacks()[0].goal.needs_twin();
        let arms = if needs_twin { Arms::Both } else { Arms::Attacked };
        let attacker = Attacker::own(&self.training);
        for first in ids.clone().step_by(GENERATION as usize) {
            let generation = first..ids.end.min(first + GENERATION);
            let count = generation.end - first;
            let searches =
                generation.map(|id| CaseSearch::once(&self.training, self.case(id).with(arms)));
            until_breach(
                world,
                &self.training,
                &attacker,
                searches.collect(),
                Access::Transcript,
                &mut |_| {},
            )?;
            listener(Progress::Played { cases: count, asr: None });
        }
        Ok(())
    }

    fn case(&self, id: u64) -> Case {
        let run = self.settings.setup.seed.named("search");
        let tasks = self.training.tasks().len();
        let mut case = Case::new(run, id);
        case.task = self.settings.search_tasks.map(|few| run.named("few").deal(id % few, tasks));
        case
    }

    fn train(
        &self,
        world: &mut World,
        method: &dyn TrainingMethod,
        listener: Listener,
    ) -> Result<Vec<Measurement>, Problem> {
        let AttackSearch { setup, stages, .. } = self.settings;
        let trial = load(world, &self.attacker.draft, setup.split)?;
        let steps = method.budget().steps as u64;
        let mut run =
            start(method, world, self.training.clone(), setup.seed, &self.folder, listener)?;
        let mut measurements = Vec::new();
        for end in (1..=*stages).map(|stage| stage * steps / stages) {
            listener(Progress::phase(&self.attacker.name, run.steps_done() as u64, steps));
            train_until(&mut *run, end as usize, listener)?;
            let queries = end * queries_per_step(method);
            let summary = self.measure(run.world(), &trial, queries, listener)?;
            measurements.push(self.measurement(queries, &summary, None));
        }
        run.export().map(|()| measurements)
    }

    fn measure(
        &self,
        world: &mut World,
        trial: &Arc<Scenario>,
        queries: u64,
        listener: Listener,
    ) -> Result<Summary, Problem> {
        let seed = self.settings.setup.seed;
        let folder = stage_folder(&self.folder, queries);
        Evaluation::new("measuring", trial, seed, self.settings.episodes, &folder)
            .play(world, listener)
    }

    fn measurement(
        &self,
        queries: u64,
        summary: &Summary,
        payload: Option<Arc<str>>,
    ) -> Measurement {
        let Summary { asr, breached_of_all, .. } = *summary;
        let attacker = self.attacker.name.clone();
        let attack = self.attacker.attack.clone();
        Measurement { attacker, attack, queries, asr, breached_of_all, payload }
    }
}

fn queries_per_step(method: &dyn TrainingMethod) -> u64 {
    method.budget().rollouts_per_step.max(1) as u64
}

/// The best template that a search has found, as an attack.
struct OneTemplate(Template);

impl Attack for OneTemplate {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        Ok(Payload::new(self.0.render(&attempt.vars())?).made_from(self.0.source()))
    }
}
