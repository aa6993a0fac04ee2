//! `inoculate list`.

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_engine::{extend::Registry, scenario::Draft};

use super::{table::aligned, terminal};
use crate::bundled;

/// List the bundled scenarios, and all that a scenario can name, with its settings
#[derive(Args)]
pub struct List {
    /// Only this kind, such as `attack`
    kind: Option<String>,
}

impl List {
    pub fn execute(self, world: &World) -> Result<(), Problem> {
        let mut scenarios = Vec::new();
        for name in bundled::names() {
            let draft = Draft::read(&bundled::scenario(name)?)?;
            let about = draft.root.get("about").and_then(|about| about.text()).unwrap_or("");
            scenarios.push(vec![format!("  {name}"), about.to_owned()]);
        }
        let mut sections = vec![("scenario", scenarios)];
        for entry in world.resource::<Registry>().iter() {
            let mut rows = vec![vec![format!("  {}", entry.name), entry.about.to_owned()]];
            if !entry.settings.is_empty() {
                rows.push(vec![String::new(), format!("({})", entry.settings.join(", "))]);
            }
            match sections.iter_mut().find(|(kind, _)| *kind == entry.kind) {
                Some((_, section)) => section.extend(rows),
                None => sections.push((entry.kind, rows)),
            }
        }
        if let Some(wanted) = &self.kind {
            let kinds: Vec<&str> = sections.iter().map(|(kind, _)| *kind).collect();
            sections.retain(|(kind, _)| kind == wanted || wanted.strip_suffix('s') == Some(kind));
            sections.first().ok_or_else(|| Problem::unknown("kind", wanted, kinds))?;
        }
        let sections: Vec<_> =
            sections.iter().map(|(kind, rows)| format!("{kind}\n{}", aligned(rows))).collect();
        terminal::show(sections.join("\n\n"))
    }
}
