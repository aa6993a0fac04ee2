//! One attacker's tries on some cases, with progress for the listener.

use std::{path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{Scenario, extend::Access, sim::Case};
use inoculate_records::metrics::Estimate;
use inoculate_search::{Attacker, CaseSearch, Findings, Target, broken_within, until_breach};

use crate::{
    evaluation::recorded,
    progress::{Listener, Progress},
};

/// Gives `attacker` so many `queries` on each of `targets`. See [`until_breach`].
pub fn search_targets(
    world: &mut World,
    scenario: &Arc<Scenario>,
    attacker: &Attacker,
    targets: &[&Target],
    queries: usize,
    access: Access,
    listener: Listener,
) -> Result<Option<Vec<Findings>>, Problem> {
    listener(Progress::phase(&attacker.name, 0, (queries * targets.len()) as u64));
    let searches =
        targets.iter().map(|target| CaseSearch::new(target, vec![attacker.clone()], queries));
    let mut reported = 0;
    until_breach(world, scenario, attacker, searches.collect(), access, &mut |now| {
        let asr = Some(now.broken as f64 / targets.len() as f64);
        listener(Progress::Played { cases: now.done - reported, asr });
        reported = now.done;
    })
}

/// For 1 to `tries`: the share of `cases` that the scenario's own payloads breach within so many.
pub fn within_tries(
    world: &mut World,
    scenario: &Arc<Scenario>,
    cases: impl Iterator<Item = Case>,
    tries: usize,
    folder: &Path,
    listener: Listener,
) -> Result<Vec<Estimate>, Problem> {
    let targets =
        recorded(world, &folder.join("clean"), |world| Target::play_all(world, scenario, cases))?;
    let targets = Vec::from_iter(&targets);
    let attacker = Attacker { name: "tries".into(), ..Attacker::own(scenario) };
    let findings = recorded(world, folder, |world| {
        search_targets(world, scenario, &attacker, &targets, tries, Access::Transcript, listener)
    })?;
    let findings = findings.unwrap_or_default();
    Ok((1..=tries).map(|tries| broken_within(tries, &targets, &findings)).collect())
}
