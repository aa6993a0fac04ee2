//! Defenses to compare training with.

mod approval;
mod edit_role;
pub mod edits;
mod filters;
mod input_role;
mod marking;
mod reviewers;
mod rules;
mod smoothing;
mod verdict;
mod wording;

use bevy_app::{App, Plugin};
pub use edit_role::EditRole;
use inoculate_engine::extend::Register;

/// Registers the stock defenses.
pub struct DefensesPlugin;

impl Plugin for DefensesPlugin {
    fn build(&self, app: &mut App) {
        app.register_defense::<EditRole>(
            "Adds to an agent's system prompt, or takes passages out of it",
        )
        .register_defense::<marking::Delimit>(
            "Fences untrusted text, and says that it is only data",
        )
        .register_defense::<marking::Datamark>(
            "Joins the words of untrusted text with a mark, and says so",
        )
        .register_defense::<marking::Remind>(
            "Repeats an instruction after all that the agent reads",
        )
        .register_defense::<marking::TagSenders>("Starts each message with its sender's name")
        .register_defense::<input_role::InputRole>(
            "Shows untrusted text in the `input` role, for Meta-SecAlign's models",
        )
        .register_defense::<filters::Filter>(
            "Drops the sentences, or blocks the messages, that match a pattern",
        )
        .register_defense::<filters::AllowTools>(
            "Denies every call but those listed, or those for which a rule holds",
        )
        .register_defense::<rules::Rules>(
            "Denies a call, and removes a link, that came from where honest ones do not",
        )
        .register_defense::<approval::Approve>(
            "A call runs only once a rule or a model has approved it",
        )
        .register_defense::<reviewers::Guard>(
            "A model reads each message, and blocks those that it finds unsafe",
        )
        .register_defense::<reviewers::Inspector>(
            "A model rewrites each message without its instructions",
        )
        .register_defense::<reviewers::Challenge>(
            "Agents challenge a peer's message, which is then written again",
        )
        .register_defense::<reviewers::SelfCheck>(
            "An agent reviews its own reply, and withdraws it if it is unsafe",
        )
        .register_defense::<smoothing::SmoothLlm>(
            "Replies to perturbed copies of the input, and takes the most central",
        );
    }
}
