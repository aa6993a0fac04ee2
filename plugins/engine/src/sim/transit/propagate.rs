//! Spreads taint. A new message is tainted by an attack if it derives, however indirectly, from an
//! injection of that attack, and its own text carries the payload.

use bevy_ecs::{entity::Entity, message::MessageWriter, system::Query};
use inoculate_records::record::{Channel, Taint, TeamMessage};

use crate::sim::episode::{ActiveAttack, Ancestry, Episode, MessageDelivered, MessageLog};

pub fn propagate(
    mut episodes: Query<(Entity, &Episode, &mut MessageLog)>,
    mut messages: Query<(&mut TeamMessage, &mut Ancestry)>,
    attacks: Query<&ActiveAttack>,
    mut delivered: MessageWriter<MessageDelivered>,
) {
    for (episode_entity, episode, mut message_log) in &mut episodes {
        for &entity in &message_log.messages[message_log.traced..] {
            let Ok((message, _)) = messages.get(entity) else { continue };
            let source = |id: usize| messages.get(message_log.messages[id]).ok();
            let taint_of = |id| source(id).map(|(source, _)| source.taint).unwrap_or_default();
            let carries = |attack: usize| {
                attacks
                    .get(episode.attacks[attack])
                    .is_ok_and(|active| active.signature.is_in(&message.text))
            };

            // A tool's result derives from its call, and from earlier writes to the state only if
            // it contains their payload.
            let mut pruned: Option<Vec<usize>> =
                (message.channel == Channel::ToolResult).then(|| {
                    let mut all = message.sources.iter().copied();
                    all.next()
                        .into_iter()
                        .chain(all.filter(|&id| taint_of(id).iter().any(carries)))
                        .collect()
                });
            // What a program shows an agent derives from those of its own inputs whose payload it holds.
            if message.to.is_some() && message.channel != Channel::Peer {
                for &id in message_log.given.iter().filter(|&&id| taint_of(id).iter().any(carries))
                {
                    pruned.get_or_insert_with(|| message.sources.clone()).push(id);
                }
            }
            let sources: &Vec<usize> = pruned.as_ref().unwrap_or(&message.sources);
            let parents = sources.iter().filter_map(|&id| source(id));
            let ancestry = parents
                .fold(Taint::default(), |all, (parent, above)| all | parent.injected | above.0);
            let inherited = match (message.channel, sources.first()) {
                // These are copies of their first source.
                (Channel::Peer | Channel::Answer, Some(&original)) if !message.inferred => {
                    taint_of(original)
                }
                _ => ancestry.filter(carries),
            };

            let Ok((mut message, mut own_ancestry)) = messages.get_mut(entity) else { continue };
            message.taint = message.taint | inherited;
            own_ancestry.0 = ancestry;
            if let Some(pruned) = pruned {
                message.sources = pruned;
            }
            // The others are still in transit, where attacks and defenses may change them.
            if message.author().is_some()
                || (message.channel == Channel::Answer && message.from.is_none())
            {
                delivered.write(MessageDelivered { episode: episode_entity, message: entity });
            }
        }
        message_log.traced = message_log.messages.len();
    }
}
