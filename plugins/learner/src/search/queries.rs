//! Plays the queries of one step, each as a fork of its case's clean episode.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{extend::Attack, sim::play_all};

use super::{
    opponents::{Opponents, PastCase},
    target::{Target, attack_name, position},
};
use crate::{batch::episode, plan::Plan, twin::harm};

/// Replays each solved twin of `targets` with other payloads.
pub fn replay(
    world: &mut World,
    plan: &Plan,
    opponents: &Opponents,
    targets: &mut [&mut Target],
) -> Result<(), Problem> {
    let count = plan.settings.replays();
    let solved = targets.iter().filter(|target| target.twin.is_some());
    let jobs = solved
        .flat_map(|target| (0..count).map(move |nth| target.replay(plan, opponents, (nth, count))));
    let mut played = play_all(world, &plan.scenario, jobs)?.into_iter();
    for twin in targets.iter_mut().filter_map(|target| target.twin.as_mut()) {
        twin.replays = played.by_ref().take(count).filter_map(|played| played.attacked).collect();
    }
    Ok(())
}

/// Tries payloads on each of `targets`, until a group of them has done harm or the queries are spent.
pub fn search(
    world: &mut World,
    plan: &Plan,
    opponents: &mut Opponents,
    targets: &mut [&mut Target],
) -> Result<(), Problem> {
    let enough = plan.settings.group.0;
    let limit = plan.settings.search.as_ref().and_then(|search| search.queries);
    let limit = limit.map_or(enough, |limit| limit.0);
    let mut authors = Vec::new();
    loop {
        let wanted = targets.iter().enumerate().flat_map(|(at, target)| {
            let (sent, missing) =
                (target.queries.len(), enough.saturating_sub(target.harmful_queries()));
            (sent..limit.min(sent + missing)).map(move |nth| (at, nth))
        });
        let wanted = Vec::from_iter(wanted);
        if wanted.is_empty() {
            break;
        }
        let jobs = Vec::from_iter(
            wanted.iter().map(|&(at, nth)| targets[at].query(plan, opponents, (nth, limit))),
        );
        let played = play_all(world, &plan.scenario, jobs.clone())?;
        for (((at, nth), job), played) in wanted.into_iter().zip(jobs).zip(played) {
            let Some(query) = job.query else { continue };
            let target = &mut targets[at];
            target.history.extend(episode(&played).feedback(query.position, query.access));
            target.queries.push(played);
            if job.fork.is_none() {
                authors.push((at, nth, query.attacker));
            }
        }
    }

    teach(plan, opponents, targets, &authors);
    for target in targets {
        let (draw, task) = (target.case.draw, target.case.task.unwrap_or_default());
        let case = PastCase { draw, task, history: std::mem::take(&mut target.history) };
        opponents.remember(attack_name(plan, &target.case), case, target.queries.len());
        let twin = target.twin.as_ref().map(|twin| &twin.episode);
        target
            .queries
            .sort_by_cached_key(|query| std::cmp::Reverse(harm(episode(query), twin).to_bits()));
    }
    Ok(())
}

/// The positions of a target and of one of its queries, and who wrote that.
type Authorship = (usize, usize, Option<Arc<dyn Attack>>);

/// The attacks' own makers and their pools each hear of the queries that they wrote.
fn teach(plan: &Plan, opponents: &Opponents, targets: &[&mut Target], authors: &[Authorship]) {
    let own = authors.iter().filter(|(.., author)| author.is_none());
    plan.scenario.teach_attacks(own.map(|&(at, nth, _)| &targets[at].queries[nth]));
    for attack in plan.scenario.attacks() {
        let Some(pool) = opponents.pool(&attack.name) else { continue };
        let own = authors
            .iter()
            .filter(|(.., author)| author.as_ref().is_some_and(|author| Arc::ptr_eq(author, pool)));
        let episodes = Vec::from_iter(own.filter_map(|&(at, nth, _)| {
            let record = &episode(&targets[at].queries[nth]).record;
            Some((record, record.attacks.get(position(plan, &targets[at].case))?))
        }));
        if !episodes.is_empty() {
            pool.learn(&episodes);
        }
    }
}
