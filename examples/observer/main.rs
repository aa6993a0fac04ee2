//! The whole command line, with a Bevy system that prints each message that carries a payload.
//!
//! `cargo run --release --example observer -- run scripted --episodes 3`

use inoculate::{
    engine::{
        record::TeamMessage,
        sim::{Episode, MessageDelivered, Simulate, SimulationSystems},
    },
    prelude::{bevy_ecs::prelude::*, *},
};

fn print_tainted(
    mut delivered: MessageReader<MessageDelivered>,
    episodes: Query<&Episode>,
    messages: Query<&TeamMessage>,
) -> Result {
    for event in delivered.read() {
        let (episode, message) = (episodes.get(event.episode)?, messages.get(event.message)?);
        if !message.taint.is_clean() && message.author().is_none() {
            let [from, to] = [&message.from, &message.to].map(|name| name.as_deref());
            let (from, to) = (from.unwrap_or("user"), to.unwrap_or("user"));
            println!("episode {}: {from} -> {to}: {:?}", episode.case().id, message.text);
        }
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    let mut app = App::new();
    app.add_plugins(DefaultPlugins)
        .add_systems(Simulate, print_tainted.in_set(SimulationSystems::Observe));
    inoculate::cli::main(&mut app)
}
