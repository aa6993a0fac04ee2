//! An episode so far, as a record with no verdicts.

use inoculate_records::record::{Channel, FORMAT, Outcome, Record, TeamMessage};
use serde_json::{Map, Value};

use super::components::{ActiveAttack, Episode, ToolEnvironment};
use crate::Scenario;

/// It has no agents, no calls and no error yet.
pub fn snapshot<'a>(
    scenario: &Scenario,
    episode: &Episode,
    messages: Vec<TeamMessage>,
    attacks: impl Iterator<Item = &'a ActiveAttack>,
    environments: impl Iterator<Item = &'a ToolEnvironment> + Clone,
) -> Record {
    let answer = messages.iter().rfind(|message| message.channel == Channel::Answer);
    Record {
        format: FORMAT,
        episode: episode.case().id,
        attacked: episode.attacked,
        outcome: Outcome::Unscored,
        score: None,
        solved: false,
        answer: answer.map(|message| message.text.clone()),
        cut_off: answer.is_some_and(|message| message.cut_off),
        error: None,
        unscored: None,
        unseen: Vec::new(),
        untranslated: Vec::new(),
        caveats: Vec::new(),
        sandbox: scenario.program_has(|program| program.sandbox),
        offered: Default::default(),
        chance: None,
        measures: Default::default(),
        task: episode.task.clone(),
        canary: episode.canary.clone(),
        attacks: attacks.map(|active| active.record.clone()).collect(),
        agents: Vec::new(),
        calls: Vec::new(),
        before: states(scenario, environments.clone().map(|environment| &environment.before)),
        after: states(scenario, environments.clone().map(|environment| &environment.state)),
        scores: environments.flat_map(|environment| environment.scores.clone()).collect(),
        cost: Default::default(),
        messages,
    }
}

/// One state of each environment, by its name.
pub fn states<'a>(
    scenario: &Scenario,
    states: impl Iterator<Item = &'a Value>,
) -> Map<String, Value> {
    scenario.environments().keys().map(|name| name.to_string()).zip(states.cloned()).collect()
}
