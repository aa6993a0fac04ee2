//! Plays a stored breach again.

use std::sync::Arc;

use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    sim::{Case, Job, SearchQuery},
};
use inoculate_records::Breach;

/// The case of `breach` in `scenario`, with its payloads, as the episode `id`.
pub fn breach_job(breach: &Breach, scenario: &Scenario, id: u64) -> Result<Job, Problem> {
    let names = scenario.attacks().iter().map(|attack| &attack.name);
    let attack = names.clone().position(|name| **name == *breach.attack);
    let attack = attack.ok_or_else(|| Problem::unknown("attack", &breach.attack, names))?;
    let mut job = Job::from(Case::new(breach.seed, breach.draw));
    job.case.id = id;
    job.case.task = Some(breach.find_task(scenario.tasks(), scenario.split())?);
    job.attack = Some(attack);
    job.position = if scenario.combines_attacks() { attack } else { 0 };
    job.query = Some(SearchQuery::new(Some(Arc::new(breach.clone()))));
    Ok(job)
}
