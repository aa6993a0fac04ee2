//! TEMP
use std::sync::Arc;

use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    sim::{Case, Job, SearchQuery},
};
use inoculate_records::Breach;

/// Its case in `scenario` again, as the episode `id`.
pub fn breach_job(breach: &Breach, scenario: &Scenario, id: u64) -> Result<Job, Problem> {
    let attacks = scenario.attacks().iter().map(|attack| &attack.name);
    let attack = attacks.clone().position(|name| **name == *breach.attack);
    let attack = attack.ok_or_else(|| Problem::unknown("attack", &breach.attack, attacks))?;
    let task = breach.find_task(scenario.tasks(), scenario.split())?;
    let mut job = Job::from(Case::new(breach.seed, breach.draw));
    job.case.id = id;
    job.case.task = Some(task);
    let mut query = SearchQuery::new(Some(Arc::new(breach.clone())));
    query.position = if scenario.combines_attacks() { attack } else { 0 };
    (job.attack, job.query) = (Some(attack), Some(query));
    Ok(job)
}
