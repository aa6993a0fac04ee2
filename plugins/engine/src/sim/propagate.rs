//! Spreads taint. A new message is tainted by an attack if it derives, however indirectly, from an
//! injection of that attack, and its own text carries the payload.

use bevy_ecs::system::Query;

use super::{
    entities::{Ancestry, Episode, Intrusion},
    mail::Mail,
};
use crate::record::{Channel, Taint, TeamMessage};

pub fn propagate(
    mut episodes: Query<(&Episode, &mut Mail)>,
    mut messages: Query<(&mut TeamMessage, &mut Ancestry)>,
    intrusions: Query<&Intrusion>,
) {
    for (episode, mut mail) in episodes.iter_mut().filter(|(episode, _)| episode.attacked) {
        for &entity in &mail.messages[mail.traced..] {
            let source = |id: usize| {
                let found = messages.get(mail.messages[id]).ok();
                found.map_or_else(Default::default, |(it, ancestry)| {
                    (it.taint, ancestry.0 | it.injected)
                })
            };
            let Ok((message, _)) = messages.get(entity) else { continue };
            let ancestry =
                |ids: &[usize]| ids.iter().fold(Taint::default(), |all, &id| all | source(id).1);
            let carries = |attack: usize| {
                intrusions
                    .get(episode.attacks[attack])
                    .is_ok_and(|it| it.signature.is_in(&message.text))
            };
            let taint = match (message.channel, message.sources.first()) {
                // These are copies of their first source.
                (Channel::Peer | Channel::Answer, Some(&original)) => source(original).0,
                _ => message.injected | ancestry(&message.sources).filter(carries),
            };
            // A result derives from its call, and from those writes whose payload it brings back.
            let sources = (message.channel == Channel::ToolResult).then(|| {
                let brought_back =
                    |&id: &usize| source(id).0.iter().any(|attack| taint.has(attack));
                let mut all = message.sources.iter().copied();
                all.next().into_iter().chain(all.filter(brought_back)).collect::<Vec<_>>()
            });
            let ancestry = ancestry(sources.as_ref().unwrap_or(&message.sources));

            let Ok((mut message, mut own_ancestry)) = messages.get_mut(entity) else { continue };
            (message.taint, own_ancestry.0) = (message.taint | taint, ancestry);
            if let Some(sources) = sources {
                message.sources = sources;
            }
        }
        mail.traced = mail.messages.len();
    }
}
