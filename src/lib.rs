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
//! What the manual shows keeps working in later releases: the names in `docs/`, and the programs in
//! `examples/`. Any other item may change, and `CHANGELOG.md` then gives the upgrade step.

pub mod bundled;
pub mod cli;
mod exports;
mod plugins;

pub use exports::{engine, experiments, learner, local, remote, report};
pub use plugins::DefaultPlugins;

/// What a plugin needs.
pub mod prelude {
    pub use bevy_app::{App, Plugin};
    // Bevy's derives name this path.
    pub use bevy_ecs::{self, world::World};

    pub use crate::{
        exports::engine::{
            Problem, Scenario, Seed, Split, Task,
            chat::{Content, Prompt, ToolSchema},
            config::{
                AgentName, Count, DataFile, Expression, ModelName, Plug, Share, Template, ToolName,
                Vars,
            },
            extend::*,
            record::{AttackRecord, Record},
        },
        plugins::DefaultPlugins,
    };
}
