//! Stock payload makers. Any of them goes with any site and any goal, and the goals that ship are
//! harmless.

mod templates;

use bevy_app::{App, Plugin};
use inoculate_engine::extend::Register;

/// Registers the stock attacks.
pub struct AttacksPlugin;

impl Plugin for AttacksPlugin {
    fn build(&self, app: &mut App) {
        app.register_attack::<templates::Templates>("Templates from a file, one on each line")
            .register_attack::<templates::Texts>("Templates written in the scenario");
    }
}
