//! Finds an answer for each request: in a fork, in the recording, or from a policy or a service.

use std::sync::Arc;

use bevy_ecs::{
    component::Component,
    entity::Entity,
    system::{Commands, Query, Res, ResMut},
};
use inoculate_core::{Problem, chat::Fault};

use super::recording::{CallId, Recording};
use crate::{
    Scenario,
    request::{self, Access, Answer, CallLog, Entry, Party, Policies, Request, Ticket},
    sim::episode::{Agent, Episode, MemberOf, RolloutState, ServiceAccess},
};

/// On a request in flight: where its answer goes.
#[derive(Component)]
pub struct Awaited {
    episode: Entity,
    /// Its place in the episode's log.
    slot: usize,
    /// Its name in the recording, if it is to be recorded.
    call: Option<CallId>,
}

/// Answers the new requests whose answers are known, and spawns an entity for each of the others.
pub fn send_requests(
    mut commands: Commands,
    mut rollout: ResMut<RolloutState>,
    policies: Res<Policies>,
    recording: Option<Res<Recording>>,
    access: Res<ServiceAccess>,
    mut episodes: Query<(Entity, &Episode, &mut CallLog)>,
    agents: Query<&Agent>,
) {
    let RolloutState { scenario, requests, services, moved, .. } = &mut *rollout;
    let mut asking: Vec<_> = episodes.iter_mut().filter(|(.., log)| log.has_unsent()).collect();
    asking.sort_unstable_by_key(|(_, episode, _)| (episode.serial, !episode.attacked));
    for (entity, episode, mut log) in asking {
        for slot in log.take_unsent() {
            let Entry { party, seed, query, .. } = &log.entries[slot];
            // A later take starts its program and its sessions anew.
            let may_reuse = episode.take == 0 || matches!(query, request::Query::Model(_));
            let fork = if may_reuse { episode.job.fork.as_ref() } else { None };
            let forked = fork.and_then(|fork| fork.recall(episode.attacked, *seed, query));
            let was_forked = forked.is_some();
            let query = routed(episode, *party, query);
            let recording = if !is_free(scenario, &query) { recording.as_ref() } else { None };
            // A judge's answers are looked up again by `score`, which knows no takes.
            let is_judges = *party == Party::Judge && matches!(query, request::Query::Model(_));
            let named = if episode.take == 0 || is_judges { *seed } else { seed.nth(episode.take) };
            let call =
                recording.map(|_| CallId::of(episode.case().id, episode.attacked, named, &query));
            let known = (forked.map(Ok))
                .or_else(|| recording?.recall(call.as_ref()?, &query))
                .or_else(|| answer_unsent(&query, &policies, *access));
            if let Some(answer) = known {
                log.entries[slot].was_forked = was_forked;
                log.answer(slot, answer);
                *moved = true;
                continue;
            }

            let awaited = Awaited { episode: entity, slot, call };
            let ticket = Ticket(commands.spawn((awaited, MemberOf(entity))).id());
            match query {
                request::Query::Service(service, request) => {
                    services.submit(&service, ticket, request);
                }
                request::Query::Model(request::ModelQuery {
                    model,
                    prompt,
                    sampling,
                    to_score,
                    swaps,
                }) => {
                    let actor = actor(*party, scenario, episode, &agents);
                    let seed = episode.job.reseed(*seed);
                    requests.push((
                        model,
                        Request { ticket, actor, prompt, seed, sampling, to_score, swaps },
                    ));
                }
            }
        }
    }
}

/// `query` with the overrides of the episode's job.
fn routed(episode: &Episode, party: Party, query: &request::Query) -> request::Query {
    let mut routed = query.clone();
    if let (request::Query::Model(asked), request::Query::Model(routed)) = (query, &mut routed) {
        let (model, sampling) = episode.job.route(party, &asked.model, asked.sampling);
        routed.model = model.clone();
        routed.sampling = sampling;
    }
    routed
}

fn is_free(scenario: &Scenario, query: &request::Query) -> bool {
    matches!(query, request::Query::Model(query) if scenario.is_free(&query.model))
}

/// The answer to a request that must not be sent.
fn answer_unsent(
    query: &request::Query,
    policies: &Policies,
    access: ServiceAccess,
) -> Option<Result<Answer, Fault>> {
    match query {
        request::Query::Service(service, request) if access == ServiceAccess::StandIn => {
            Some(service.stand_in(request).map(|value| Answer::Value(Arc::new(value))))
        }
        request::Query::Model(query) if query.to_score.is_some() => {
            let policy = policies.0.get(&*query.model)?;
            let (can, what) = match query.swaps {
                Some(_) => (policy.access() >= Access::Gradients, "give gradients"),
                None => (policy.can_score(), "score a given reply"),
            };
            (!can).then(|| Err(Fault::Unfit(format!("the model `{}` cannot {what}", query.model))))
        }
        _ => None,
    }
}

fn actor(party: Party, scenario: &Scenario, episode: &Episode, agents: &Query<&Agent>) -> Arc<str> {
    match party {
        Party::Agent(agent_index) => agents
            .get(episode.agents[agent_index])
            .map(|agent| agent.name.clone())
            .unwrap_or_default(),
        Party::Attacker(index) => scenario.attacks()[index].name.as_str().into(),
        Party::Defense(index) => scenario.defenses()[index].with.name().into(),
        Party::Judge => "judge".into(),
        Party::Program => "the program".into(),
    }
}

/// Gives policies and services their new requests, and logs the answers that they have ready.
pub fn collect_answers(
    mut commands: Commands,
    mut rollout: ResMut<RolloutState>,
    mut policies: ResMut<Policies>,
    mut recording: Option<ResMut<Recording>>,
    awaited: Query<&Awaited>,
    access: Res<ServiceAccess>,
    mut logs: Query<&mut CallLog>,
) {
    let RolloutState { requests, services, moved, stopped_by, .. } = &mut *rollout;
    if *access == ServiceAccess::Refuse && !services.is_empty() {
        *stopped_by = Some(Problem::failed("this world calls no services"));
        return;
    }
    let mut log_answers = |answers: &mut dyn Iterator<Item = (Ticket, Result<Answer, Fault>)>| {
        for (Ticket(request), answer) in answers {
            // A ticket that is unknown, or was answered before, is passed over.
            let Ok(Awaited { episode, slot, call }) = awaited.get(request) else { continue };
            let log = logs.get_mut(*episode).ok();
            let Some(mut log) = log.filter(|log| log.entries[*slot].answer.is_none()) else {
                continue;
            };
            if let Some((recording, call)) = recording.as_mut().zip(call.clone()) {
                recording.note(call, &log.entries[*slot].query, &answer);
            }
            log.answer(*slot, answer);
            commands.entity(request).despawn();
            *moved = true;
        }
        recording.as_mut().map_or(Ok(()), |recording| recording.flush())
    };
    // Services go first, so that they work while a local model holds this thread.
    let mut ask_all = || {
        let values = services.step()?.into_iter();
        log_answers(
            &mut values.map(|(ticket, value)| (ticket, value.map(Arc::new).map(Answer::Value))),
        )?;
        policies.0.iter_mut().try_for_each(|(name, policy)| {
            let own = requests.extract_if(.., |(model, _)| **model == **name);
            let replies = policy.step(own.map(|(_, request)| request).collect())?.into_iter();
            log_answers(
                &mut replies
                    .map(|(ticket, reply)| (ticket, reply.map(Arc::new).map(Answer::Reply))),
            )
        })
    };
    let failure = ask_all().err();
    let closed = |(model, _)| Problem::failed(format!("the model `{model}` is not open"));
    *stopped_by = failure.or(requests.pop().map(closed));
}
