//! An episode's texts by their authors, for the defenses that ask where a value came from.

use bevy_ecs::system::Query;
use inoculate_core::chat::Speaker;
use inoculate_records::record::{Call, TeamMessage};
use inoculate_rules::{Provenance, replay_messages};

use super::{messages::MessageLog, progress::AgentTurn};

/// All that the reply in `turn` can have been made from.
pub fn provenance(
    turn: &AgentTurn,
    log: &MessageLog,
    calls: &[Call],
    messages: &Query<&TeamMessage>,
) -> Provenance {
    if let Some(traced) = &turn.traced {
        return traced.provenance.clone();
    }
    let messages = log.messages.iter().filter_map(|&entity| messages.get(entity).ok());
    let mut provenance = replay_messages(messages, calls, &turn.name, |_, _, _| {});
    // A declared agent's template has text that is in no message.
    let turns = turn.prompt.iter().flat_map(|prompt| &prompt.turns);
    turns
        .filter(|own| own.speaker == Speaker::User)
        .for_each(|own| provenance.add_template(&own.text));
    provenance
}
