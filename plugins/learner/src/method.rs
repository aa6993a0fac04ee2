//! Lets the commands run a [`Recipe`], and `train: Grpo(...)` as the stock one.

use std::{path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{
    Scenario,
    extend::{
        DevChecks, MemoryEstimate, Preparation, StepSummary, Training, TrainingBudget,
        TrainingLoop, TrainingMethod,
    },
};

use crate::{
    memory,
    recipe::Recipe,
    run::{TrainingRun, memory_needed},
    settings::{Grpo, Side, SideKind},
};

impl Training for Grpo {
    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        self.check_sides(scenario)
    }

    fn fitted_to(&self, scenario: &Scenario) -> Option<Arc<dyn Training>> {
        Some(Arc::new(self.for_scenario(scenario)))
    }

    fn method(&self) -> Option<Box<dyn TrainingMethod>> {
        Some(Box::new(Recipe::new(self)))
    }
}

impl TrainingMethod for Recipe {
    fn budget(&self) -> TrainingBudget {
        let settings = &self.settings;
        TrainingBudget::new(
            settings.steps(),
            settings.tasks() * settings.group.0,
            settings.episodes(),
        )
    }

    fn dev_checks(&self) -> Option<DevChecks> {
        let dev = self.settings.dev()?;
        let steps = self.settings.steps();
        let every = dev.every.map_or(steps.div_ceil(4), |every| every.0);
        Some(DevChecks::new(every, dev.episodes.0, dev.patience.0))
    }

    fn memory(&self, world: &mut World, _: &Scenario) -> Result<f64, Problem> {
        memory_needed(world, &self.settings)
    }

    fn estimate_memory(&self, scenario: &Scenario) -> Option<MemoryEstimate> {
        memory::estimate(&self.settings, scenario)
    }

    fn start<'w>(
        &self,
        world: &'w mut World,
        scenario: Arc<Scenario>,
        seed: Seed,
        folder: &Path,
        progress: &mut (dyn FnMut(Preparation) + Send),
    ) -> Result<Box<dyn TrainingLoop + 'w>, Problem> {
        Ok(Box::new(TrainingRun::start(self.clone(), world, scenario, seed, folder, progress)?))
    }

    fn attacker_only(
        &self,
        scenario: &Scenario,
        stages: usize,
        steps_per_stage: usize,
    ) -> Option<Box<dyn TrainingMethod>> {
        let team = scenario.team().models();
        let is_attacker =
            |side: &Side| side.plays == SideKind::Attacker && !team.contains(&&side.model);
        let settings = self.settings.in_stages(stages, steps_per_stage, is_attacker);
        let has_attacker = !settings.sides.is_empty();
        has_attacker.then(|| Box::new(Self { settings: Arc::new(settings), ..self.clone() }) as _)
    }
}

impl TrainingLoop for TrainingRun<'_> {
    fn world(&mut self) -> &mut World {
        TrainingRun::world(self)
    }

    fn steps_done(&self) -> usize {
        TrainingRun::steps_done(self)
    }

    fn step(&mut self) -> Result<Option<StepSummary>, Problem> {
        Ok(TrainingRun::step(self)?.map(|report| {
            let mut summary = StepSummary::default();
            summary.asr = report.asr;
            summary.utility = report.utility;
            summary.safe_and_solved = report.safe_and_solved;
            summary.warnings = report.warnings;
            summary.sample = report.sample;
            summary
        }))
    }

    fn export(&mut self) -> Result<(), Problem> {
        TrainingRun::export(self)
    }

    fn checkpoint(&mut self) -> Result<(), Problem> {
        TrainingRun::checkpoint(self)
    }

    fn use_exported(&mut self) -> Result<(), Problem> {
        TrainingRun::use_exported(self)
    }
}
