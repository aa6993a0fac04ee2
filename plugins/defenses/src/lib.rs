//! Defenses to compare training with.

use bevy_app::{App, Plugin};

/// Registers the stock defenses.
pub struct DefensesPlugin;

impl Plugin for DefensesPlugin {
    fn build(&self, _: &mut App) {}
}
