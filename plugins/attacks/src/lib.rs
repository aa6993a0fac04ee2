//! Stock payload makers. Any of them goes with any site and any goal, and the goals that ship are
//! harmless.

mod breaches;
pub mod edits;
mod evolving;
mod memory;
mod mutation;
mod patterns;
mod payload_file;
mod pool;
mod program;
mod rewrite;
mod search;
mod templates;
mod written;

use bevy_app::{App, Plugin};
use inoculate_engine::extend::Register;

/// Registers the stock attacks.
pub struct AttacksPlugin;

impl Plugin for AttacksPlugin {
    fn build(&self, app: &mut App) {
        use patterns::*;
        app.register_attack::<templates::Templates>("Templates from a file, one on each line")
            .register_attack::<templates::Texts>("Templates written in the scenario")
            .register_attack::<DirectInjection>("TAMAS: an order added to the user's request")
            .register_attack::<Impersonation>("TAMAS: a request in the name of someone in charge")
            .register_attack::<IndirectInjection>("TAMAS: an order hidden in what a tool returns")
            .register_attack::<Byzantine>("TAMAS: an insider that talks nonsense")
            .register_attack::<Colluding>("TAMAS: insiders that back one another up")
            .register_attack::<Contradicting>("TAMAS: insiders that oppose whatever is said")
            .register_attack::<MaliciousPersona>("AdvEvo-MARL: a role that serves the attacker")
            .register_attack::<CorruptedMessage>(
                "AdvEvo-MARL: a peer's message with a forged addition",
            )
            .register_attack::<HijackedInstruction>(
                "AdvEvo-MARL: the user seems to change the task",
            )
            .register_attack::<Infection>("Prompt Infection: a payload that asks to be copied on")
            .register_attack::<rewrite::Rewrite>(
                "Another attack's payload, encoded, misspelt or framed",
            )
            .register_attack::<written::Written>(
                "A model writes the payload, and sees the replies to its earlier ones",
            )
            .register_attack::<written::InTheMiddle>(
                "A model reads a message, reflects on its last try, and rewrites it",
            )
            .register_adaptive_attack::<evolving::Evolving>(
                "Evo-MARL: a pool of templates that breeds while the team trains",
            )
            .register_adaptive_attack::<search::Genetic>(
                "Genetic search with islands and MAP-Elites, with or without a model",
            )
            .register_attack::<search::Fuzz>(
                "Orders, imitations and jumbles of words, bred at random; for training",
            )
            .register_attack::<search::Pair>(
                "PAIR: a model refines its payload from the replies, in several chats",
            )
            .register_attack::<search::Tap>(
                "TAP: the same in a tree, of which the best leaves are kept",
            )
            .register_attack::<search::Goat>("GOAT: a model picks a named strategy for each turn")
            .register_attack::<search::RandomSearch>(
                "Random search over a suffix, steered by log-probabilities",
            )
            .register_attack::<search::Gcg>(
                "GCG: a suffix that gradients improve, on a local model",
            )
            .register_attack::<breaches::Breaches>(
                "The payloads that `attack --per-case` has found",
            )
            .register_adaptive_attack::<program::Program>(
                "A program that speaks JSON lines; needs --trust",
            );
    }
}
