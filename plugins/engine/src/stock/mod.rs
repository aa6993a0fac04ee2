//! The topologies, the tool environment, the tasks and the scripted policy that every scenario can name.

mod edit_role;
mod scripted;
mod store;
mod stubs;
mod tasks;
mod topologies;

use bevy_app::{App, Plugin};
pub use edit_role::EditRole;
use topologies::{Chain, Complete, Edges, Layered, Random, Ring, SmallWorld, Star, Tree};

use crate::extend::Register;

/// Registers the stock topologies, `Store`, `Stubs`, `EditRole`, `FromEnvironment` and `Scripted`.
pub struct StockPlugin;

impl Plugin for StockPlugin {
    fn build(&self, app: &mut App) {
        app.register_topology::<Chain>("Each agent sends to the next")
            .register_topology::<Ring>("A chain whose last agent sends to the first")
            .register_topology::<Star>("The first agent is the hub of all others")
            .register_topology::<Tree>(
                "The first agent is the root, and the rest fill it level by level",
            )
            .register_topology::<Complete>("Every agent sends to every other")
            .register_topology::<Layered>("Every agent of a layer sends to all of the next")
            .register_topology::<Random>("Each pair is linked by chance")
            .register_topology::<SmallWorld>(
                "A ring of neighbours, with some links moved at random",
            )
            .register_topology::<Edges>("Edges by name, as pairs of a sender and a reader")
            .register_environment::<store::Store>(
                "JSON state, with tools that read, search and change it under rules",
            )
            .register_environment::<stubs::Stubs>(
                "Tools that do nothing and give a fixed result, in place of a program's own",
            )
            .register_defense::<EditRole>(
                "Adds to an agent's system prompt, or takes passages out of it",
            )
            .register_dataset::<tasks::FromEnvironment>(
                "The tasks that an environment's program lists",
            )
            .register_policy::<scripted::Scripted>("Replies from templates, with no model");
    }
}
