//! Turns what episodes have asked into request entities, and hands those to their policies.

use bevy_ecs::{
    component::Component,
    entity::Entity,
    system::{Query, SystemState},
    world::{Mut, World},
};

use super::{
    Ledger,
    entities::{Episode, MemberOf},
    rollout::Session,
};
use crate::{
    Problem,
    extend::{Answered, Policies, Request, Ticket},
};

/// On a request: where its reply goes in its episode's ledger.
#[derive(Component)]
struct Slot(usize);

type Askers = SystemState<Query<'static, 'static, (Entity, &'static Episode, &'static Ledger)>>;

pub fn dispatch(world: &mut World, askers: &mut Askers) {
    let Ok(episodes) = askers.get(world) else { return };
    let asking = episodes.iter().filter(|(_, _, ledger)| ledger.sent < ledger.exchanges.len());
    let mut asking: Vec<_> =
        asking.map(|(entity, it, _)| (it.serial, !it.attacked, entity)).collect();
    asking.sort_unstable();

    let result = world.resource_scope(|world, mut policies: Mut<Policies>| {
        let mut batches = vec![Vec::new(); policies.0.len()];
        for (_, _, episode) in asking {
            spawn_requests(world, episode, &policies, &mut batches)?;
        }
        for (policy, batch) in policies.0.values_mut().zip(batches) {
            policy.step(batch)?.into_iter().for_each(|answered| file_reply(world, answered));
        }
        Ok(())
    });
    world.resource_mut::<Session>().stopped_by = result.err();
}

fn spawn_requests(
    world: &mut World,
    episode: Entity,
    policies: &Policies,
    batches: &mut [Vec<Request>],
) -> Result<(), Problem> {
    let scenario = world.resource::<Session>().scenario.clone();
    let Some(mut ledger) = world.get_mut::<Ledger>(episode) else { return Ok(()) };
    let new = ledger.exchanges[ledger.sent..].iter();
    let new: Vec<_> =
        new.map(|it| (it.model.clone(), it.party, it.prompt.clone(), it.seed)).collect();
    let slots = ledger.sent..;
    ledger.sent = ledger.exchanges.len();
    for (slot, (model, party, prompt, seed)) in slots.zip(new) {
        let closed = || Problem::failed(format!("the model `{model}` is not open"));
        let policy = policies.0.get_index_of(&*model).ok_or_else(closed)?;
        let mut entity = world.spawn_empty();
        let request =
            Request { ticket: Ticket(entity.id()), actor: party.name(&scenario), prompt, seed };
        entity.insert((request.clone(), Slot(slot), MemberOf(episode)));
        batches[policy].push(request);
    }
    Ok(())
}

/// A ticket that is unknown, such as one that was answered before, is passed over.
fn file_reply(world: &mut World, (Ticket(request), reply): Answered) {
    let Ok(mut entity) = world.get_entity_mut(request) else { return };
    let Some(episode) = entity.get::<MemberOf>().map(|it| it.0) else { return };
    let Some(Slot(slot)) = entity.take::<Slot>() else { return };
    if let Some(mut ledger) = world.get_mut::<Ledger>(episode) {
        ledger.answer(slot, reply);
        world.resource_mut::<Session>().moved = true;
    }
}
