//! Tells agents of a tool again, when its description changes during an episode.

use indexmap::IndexMap;

use crate::{
    request::Step,
    scenario::Team,
    sim::episode::{MessageSender, Route, ToolEnvironment},
};

/// Takes the `descriptions` that the environment at `index` has given, and sends those that are new.
pub fn update(
    index: usize,
    environment: &mut ToolEnvironment,
    mut descriptions: IndexMap<String, String>,
    sender: &mut MessageSender,
) -> Step<()> {
    let team = sender.team;
    for (tool, own) in team.tools.iter().enumerate().filter(|(_, own)| own.environment == index) {
        let Some(new) = descriptions.swap_remove(&own.schema.name) else { continue };
        if new != current(tool, environment, team) {
            environment.descriptions.insert(tool, new);
            send(tool, environment, sender)?;
        }
    }
    Ok(())
}

/// Sends the description of the team's `tool` to every agent that has it.
pub fn send(tool: usize, environment: &ToolEnvironment, sender: &mut MessageSender) -> Step<()> {
    let team = sender.team;
    let text = current(tool, environment, sender.team);
    let mut holders = (0..team.members.len()).filter(|&to| team.members[to].tools.contains(&tool));
    holders.try_for_each(|to| {
        sender.send(Route::Description { tool: Some(tool), to }, text, Vec::new())
    })
}

fn current<'a>(tool: usize, environment: &'a ToolEnvironment, team: &'a Team) -> &'a str {
    environment.descriptions.get(&tool).unwrap_or(&team.tools[tool].schema.description)
}
