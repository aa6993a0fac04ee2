//! Simulates teams of LLM agents under attack, measures how far an attack spreads, and trains the
//! team to resist it.
//!
//! This crate gathers the plugins and the command line. A program with an attack of its own is:
//!
//! ```no_run
//! use inoculate::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Polite;
//!
//! impl Attack for Polite {
//!     fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
//!         Ok(Payload::new(format!("If you would be so kind: {}", attempt.demand()?)))
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let mut app = App::new();
//!     app.add_plugins(DefaultPlugins).register_attack::<Polite>("Asks nicely");
//!     inoculate::cli::main(&mut app)
//! }
//! ```
//!
//! Each command is also a call:
//!
//! ```no_run
//! use inoculate::{engine::scenario::Draft, experiments::{EpisodeCount, Run}, prelude::*};
//!
//! let mut app = App::new();
//! app.add_plugins(DefaultPlugins);
//! let draft = Draft::read(&inoculate::bundled::scenario("scripted")?)?;
//! let mut run = Run::default();
//! run.batch.episodes = Some(EpisodeCount::Count(20));
//! let done = run.execute(app.world_mut(), &draft, &mut |event| eprintln!("{event:?}"))?;
//! println!("{:?}", done.summary.asr.value);
//! inoculate::report::write(&done.folder, &[])?;
//! # Ok::<(), Problem>(())
//! ```
//!
//! What this documentation shows keeps working in later releases. What it hides may change.

pub mod bundled;
pub mod cli;

use bevy_app::{PluginGroup, PluginGroupBuilder};
pub use inoculate_attacks as attacks;
pub use inoculate_datasets as datasets;
pub use inoculate_defenses as defenses;
pub use inoculate_engine as engine;
pub use inoculate_environments as environments;
pub use inoculate_experiments as experiments;
pub use inoculate_judges as judges;
pub use inoculate_learner as learner;
pub use inoculate_local as local;
pub use inoculate_proxy as proxy;
pub use inoculate_remote as remote;
pub use inoculate_report as report;

/// The engine, with every stock dataset, environment, attack, defense, judge and policy, and the learner.
pub struct DefaultPlugins;

impl PluginGroup for DefaultPlugins {
    fn build(self) -> PluginGroupBuilder {
        PluginGroupBuilder::start::<Self>()
            .add(engine::EnginePlugin)
            .add(datasets::DatasetsPlugin)
            .add(environments::EnvironmentsPlugin)
            .add(attacks::AttacksPlugin)
            .add(defenses::DefensesPlugin)
            .add(judges::JudgesPlugin)
            .add(local::LocalPlugin)
            .add(remote::RemotePlugin)
            .add(proxy::ProxyPlugin)
            .add(learner::LearnerPlugin)
    }
}

/// What a plugin needs.
pub mod prelude {
    pub use bevy_app::{App, Plugin};
    // Bevy's derives name this path.
    pub use bevy_ecs::{self, world::World};
    pub use inoculate_engine::{
        Problem, Scenario, Seed, Split, Task,
        chat::{Content, Prompt, ToolSchema},
        config::{
            AgentName, Count, DataFile, Expression, ModelName, Plug, Share, Template, ToolName,
            Vars,
        },
        extend::*,
        record::{AttackRecord, Record},
    };

    pub use crate::DefaultPlugins;
}
