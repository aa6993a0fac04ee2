//! The plugins that the `inoculate` command has.

use bevy_app::{PluginGroup, PluginGroupBuilder};

/// The engine, with every stock topology, data set, environment, attack, defense, judge and policy,
/// and the learner.
pub struct DefaultPlugins;

impl PluginGroup for DefaultPlugins {
    fn build(self) -> PluginGroupBuilder {
        PluginGroupBuilder::start::<Self>()
            .add(inoculate_engine::EnginePlugin)
            .add(inoculate_topologies::TopologiesPlugin)
            .add(inoculate_datasets::DatasetsPlugin)
            .add(inoculate_environments::EnvironmentsPlugin)
            .add(inoculate_attacks::AttacksPlugin)
            .add(inoculate_defenses::DefensesPlugin)
            .add(inoculate_judges::JudgesPlugin)
            .add(inoculate_scripted::ScriptedPlugin)
            .add(inoculate_local::LocalPlugin)
            .add(inoculate_remote::RemotePlugin)
            .add(inoculate_proxy::ProxyPlugin)
            .add(inoculate_learner::LearnerPlugin)
    }
}
