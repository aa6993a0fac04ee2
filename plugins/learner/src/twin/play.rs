//! Plays the clean episodes of a step, until they solve their tasks.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem,
    sim::{Arms, Case, Fork, Job, Override, Party, play_all},
};

use crate::{batch::Twin, plan::Plan};

/// For each case: a fork of its first clean episode, and a solved one if any try gave that.
pub fn play_twins(
    world: &mut World,
    plan: &Plan,
    cases: &[Case],
) -> Result<Vec<(Fork, Option<Twin>)>, Problem> {
    let teachers: Arc<[Override]> = (plan.settings.sides.iter())
        .filter_map(|side| {
            let teacher = side.twin.as_ref()?.teacher.as_ref()?;
            Some(Override::substitute(&side.model, teacher, |party| {
                matches!(party, Party::Agent(_))
            }))
        })
        .collect();
    let jobs = cases.iter().map(|case| Job::from(case.with(Arms::Clean)).with_overrides(&teachers));
    let mut found =
        Vec::from_iter(play_all(world, &plan.scenario, jobs)?.into_iter().map(|played| {
            let (fork, solved) =
                (Fork::new(&played), played.clean.filter(|clean| clean.record.solved));
            (fork, solved.map(|episode| Twin { episode, is_usual: teachers.is_empty() }))
        }));

    let sampled = teachers.iter().chain(&*plan.overrides()).cloned().collect();
    for nth in 1..plan.settings.twin().map_or(1, |twin| twin.tries.0) as u64 {
        let open = Vec::from_iter((0..cases.len()).filter(|&at| found[at].1.is_none()));
        let jobs = open.iter().map(|&at| {
            let mut case = cases[at].with(Arms::Clean);
            case.team = case.team.named("try").nth(plan.step as u64).nth(nth);
            Job::from(case).with_overrides(&sampled)
        });
        for (&at, played) in open.iter().zip(play_all(world, &plan.scenario, jobs)?) {
            let solved = played.clean.filter(|clean| clean.record.solved);
            found[at].1 = solved.map(|episode| Twin { episode, is_usual: false });
        }
    }
    Ok(found)
}
