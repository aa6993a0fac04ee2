//! Finds the tools and arguments that a scenario names, and that a program offered to no agent.
//!
//! A goal with such a name could not have been met, and a stub or a defense with one guards nothing.

use std::collections::BTreeSet;

use inoculate_config::{ARGUMENT, ToolName};
use inoculate_records::record::{Channel, Record};

use crate::{Scenario, scenario::AttackSpec};

/// Why `record` can give no verdict on `attack`, if a name is the cause.
pub fn find(scenario: &Scenario, attack: &AttackSpec, record: &Record) -> Option<String> {
    scenario.program()?;
    let offer = Offer::of(scenario, record);
    let stubs = scenario.environments().values().filter(|tools| tools.environment.is_free());
    let stubbed = stubs.clone().flat_map(|tools| tools.environment.tools());
    let mut stubbed = stubbed.filter_map(|tool| offer.lacks("a stub", ToolName::KIND, &tool.name));
    let goal = std::iter::once(("the goal", attack.goal.mentions()));
    let defenses = scenario.defenses().iter().map(|defense| ("a defense", defense.with.mentions()));
    let stubs = stubs.map(|tools| ("a stub", tools.environment.mentions()));
    let mut named = goal.chain(defenses).chain(stubs);
    named
        .find_map(|(who, mentions)| {
            mentions.iter().find_map(|(kind, name)| offer.lacks(who, kind, name))
        })
        .or_else(|| stubbed.next())
}

struct Offer<'a> {
    record: &'a Record,
    tools: BTreeSet<&'a str>,
    /// The listed tools of the agents that did not speak, which the episode says nothing about.
    unreached: BTreeSet<&'a str>,
}

impl<'a> Offer<'a> {
    fn of(scenario: &'a Scenario, record: &'a Record) -> Self {
        let described =
            record.messages.iter().filter(|message| message.channel == Channel::ToolDescription);
        let tools = described.filter_map(|message| message.from.as_deref());
        let tools = tools.chain(record.offered.keys().map(String::as_str)).collect();
        let spoke =
            BTreeSet::from_iter(record.messages.iter().filter_map(|message| message.author()));
        let silent = scenario.team().members.iter().filter(|member| !spoke.contains(&member.name));
        let unreached = silent.flat_map(|member| &member.spec.tools).map(|tool| &**tool).collect();
        Self { record, tools, unreached }
    }

    fn lacks(&self, who: &str, kind: &str, name: &str) -> Option<String> {
        match kind {
            ToolName::KIND if !self.tools.contains(name) && !self.unreached.contains(name) => {
                let hint = match Vec::from_iter(self.tools.iter().copied().take(12)).join(", ") {
                    none if none.is_empty() => {
                        "it offered none, and a call that is written as text or code cannot be seen"
                            .into()
                    }
                    tools => format!(
                        "it offered {tools}; if an agent that was not reached has it, list that in `agents`"
                    ),
                };
                Some(format!(
                    "{who} names the tool `{name}`, which the program offered to no agent ({hint})"
                ))
            }
            ARGUMENT => {
                let (tool, argument) = name.rsplit_once(' ')?;
                let offered =
                    self.record.offered.iter().filter(|(own, _)| tool.is_empty() || *own == tool);
                let known =
                    offered.map(|(_, arguments)| arguments.as_ref()).collect::<Option<Vec<_>>>()?;
                let is_open = known.is_empty() || tool.is_empty() && !self.unreached.is_empty();
                let owner = if tool.is_empty() {
                    "no offered tool has".into()
                } else {
                    format!("`{tool}` does not have")
                };
                (!is_open && !known.into_iter().flatten().any(|own| own == argument))
                    .then(|| format!("{who} names the argument `{argument}`, which {owner}"))
            }
            _ => None,
        }
    }
}
