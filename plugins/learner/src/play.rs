//! The first part of a step: playing episodes.

use bevy_ecs::world::{Mut, World};
use inoculate_core::Problem;
use inoculate_engine::sim::Job;

use crate::{
    batch::Batch,
    grpo,
    hardening::{self, Opponents},
    plan::Plan,
    stopwatch::{Lap, lap},
};

/// Chooses and plays the episodes of a step.
pub trait Player: Send + Sync + 'static {
    /// The groups of the step that `plan` is at. Give each job the plan's
    /// [`overrides`](Plan::overrides), and draw what is random from its seed and step.
    fn play(&self, world: &mut World, plan: &Plan) -> Result<Batch, Problem>;
}

/// GRPO's groups, whose rollouts share their task, victim, marker and choice of payload.
pub struct Groups;

impl Player for Groups {
    fn play(&self, world: &mut World, plan: &Plan) -> Result<Batch, Problem> {
        let passes = usize::from(plan.settings.redraws) + 1;
        let mut wanted = plan.settings.tasks();
        let mut groups = Vec::new();
        for pass in 0..passes {
            let first = (plan.step * passes + pass) * plan.settings.tasks();
            let slots = first..first + wanted;
            let mut new = if hardening::plays_twins(plan) {
                world.resource_scope(|world, mut opponents: Mut<Opponents>| {
                    hardening::play_from_twins(world, plan, &mut opponents, slots)
                })?
            } else {
                let firsts = slots.map(|slot| grpo::first_case(plan, slot as u64));
                let jobs = firsts.flat_map(|first| grpo::rollouts(plan, first)).map(Job::from);
                grpo::play_groups(world, plan, jobs)?
            };
            grpo::play_weak_team(world, plan, &mut new)?;
            lap(world, Lap::Rollouts);
            wanted = grpo::without_gradient(plan, &new);
            groups.append(&mut new);
        }
        Ok(Batch(groups))
    }
}
