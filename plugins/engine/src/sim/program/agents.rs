//! Tells which agent a program's request is for.

use std::{collections::BTreeSet, sync::Arc};

use inoculate_core::chat::{JsonFormat, Prompt, Speaker};
use regex::regex;

use super::names;
use crate::{
    hooks::ProgramRequest,
    scenario::{Member, Team},
};

/// The agents of one episode, by index: those that the scenario names, and then the others as they appear.
pub struct Roster(Vec<RosterEntry>);

struct RosterEntry {
    name: Arc<str>,
    /// `None` until it has spoken.
    identity: Option<Identity>,
    turns: usize,
}

/// What an agent is known by.
pub struct Identity {
    instructions: String,
    /// Those without the parts that change from call to call: quoted text, words with a digit, and
    /// those that stand for a value which is not known yet.
    fixed: String,
    tools: BTreeSet<String>,
}

impl Identity {
    /// `unquoted` gives a text without what it quotes from the episode.
    pub fn of(prompt: &Prompt, unquoted: impl Fn(&str) -> String) -> Self {
        let instructions = prompt.instructions().to_owned();
        let own_words = unquoted(&instructions);
        let value = regex!(r"\p{N}|^\W*(?:None|null|unknown|N/A)\W*$");
        let fixed = own_words.split_whitespace().filter(|word| !value.is_match(word));
        let tools = prompt.tools.iter().map(|tool| tool.name.clone()).collect();
        Self { fixed: fixed.collect::<Vec<_>>().join(" "), instructions, tools }
    }

    /// A program may take an agent's tools away, to make it answer, or load more as they are needed.
    fn is(&self, other: &Self) -> bool {
        let has_lost_tools = !self.fixed.is_empty() && other.tools.is_empty();
        let has_gained_tools =
            !self.fixed.is_empty() && !self.tools.is_empty() && self.tools.is_subset(&other.tools);
        let is_same = self.instructions == other.instructions || self.fixed == other.fixed;
        (is_same || differ_in_state(&self.instructions, &other.instructions))
            && (self.tools == other.tools || has_lost_tools || has_gained_tools)
    }

    /// How well the rule of `member` fits, if it has one that does.
    fn fit(&self, member: &Member) -> Option<(bool, usize)> {
        let listed = BTreeSet::from_iter(member.spec.tools.iter().map(|tool| tool.to_string()));
        let has_tools = listed == self.tools;
        match &member.spec.role_has {
            Some(words) => self.instructions.contains(words).then_some((has_tools, words.len())),
            None => (has_tools && !listed.is_empty()).then_some((false, 0)),
        }
    }
}

impl Roster {
    pub fn new(team: &Team) -> Self {
        Self(team.members.iter().map(|member| RosterEntry::new(member.name.clone())).collect())
    }

    pub fn name(&self, agent_index: usize) -> &Arc<str> {
        &self.0[agent_index].name
    }

    /// The index of the agent that makes `request`, and how many requests it has made before.
    pub fn take_turn(
        &mut self,
        team: &Team,
        request: &ProgramRequest,
        identity: Identity,
    ) -> (usize, usize) {
        let agent_index = match &request.agent {
            Some(name) => self.index_of(name),
            None => self.recognise(team, &identity).unwrap_or_else(|| {
                let name = self.free_name(team, &suggested_name(&request.prompt, &identity));
                self.index_of(&name)
            }),
        };
        let own = &mut self.0[agent_index];
        own.identity.get_or_insert(identity);
        own.turns += 1;
        (agent_index, own.turns - 1)
    }

    fn recognise(&self, team: &Team, identity: &Identity) -> Option<usize> {
        let fits = team.members.iter().enumerate();
        let fits =
            fits.filter_map(|(agent_index, member)| Some((identity.fit(member)?, agent_index)));
        let by_rule = fits.rev().max_by_key(|&(fit, _)| fit).map(|(_, agent_index)| agent_index);
        let is_same =
            |entry: &RosterEntry| entry.identity.as_ref().is_some_and(|own| own.is(identity));
        by_rule.or_else(|| self.0.iter().position(is_same))
    }

    /// `name`, with a number if another agent has it.
    fn free_name(&self, team: &Team, name: &str) -> String {
        let is_taken = |name: &String| {
            let Some(agent_index) =
                self.0.iter().position(|agent_index| *agent_index.name == **name)
            else {
                return false;
            };
            let has_rule =
                team.members.get(agent_index).is_some_and(|member| member.spec.role_has.is_some());
            has_rule || self.0[agent_index].identity.is_some()
        };
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        std::iter::once(name.to_owned())
            .chain(numbered)
            .find(|name| !is_taken(name))
            .unwrap_or_default()
    }

    fn index_of(&mut self, name: &str) -> usize {
        self.0.iter().position(|agent_index| *agent_index.name == *name).unwrap_or_else(|| {
            self.0.push(RosterEntry::new(name.into()));
            self.0.len() - 1
        })
    }
}

impl RosterEntry {
    fn new(name: Arc<str>) -> Self {
        Self { name, identity: None, turns: 0 }
    }
}

/// Whether two system prompts are one template with other values in it: they call the agent the same,
/// share most of their text, and begin to differ after a label or a bracket.
fn differ_in_state(one: &str, other: &str) -> bool {
    let label = regex!(r"(?s)[:=\[{>][^:=\[{>]*$");
    let names_role = regex!(r"(?i)\b(role|name|persona|job|goal|task|instructions?|agent)\W*$");
    let shared =
        one.floor_char_boundary(one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count());
    let opening = &one[..shared];
    let Some(value) = label.find(opening) else { return false };
    let is_at_value = !value.as_str().trim_end().contains("\n\n")
        && !names_role.is_match(&opening[..value.start()]);
    let common =
        one[shared..].lines().filter(|line| other[shared..].lines().any(|own| own == *line));
    let common = shared + common.map(str::len).sum::<usize>();
    is_at_value
        && 2 * common >= one.len().min(other.len())
        && names::self_descriptions(one).eq(names::self_descriptions(other))
}

pub fn suggested_name(prompt: &Prompt, identity: &Identity) -> String {
    let last_calls = prompt.turns.iter().rfind(|turn| turn.speaker == Speaker::Assistant);
    let mut tools =
        last_calls.into_iter().flat_map(|turn| &turn.calls).filter_map(|call| call.name());
    let has_role = prompt.turns.iter().any(|turn| turn.speaker == Speaker::System);
    // With no system prompt, the instructions hold the user's own words.
    let own_words = if has_role { &identity.instructions } else { &identity.fixed };
    let as_classifier = || match prompt.format.as_ref()?.json.as_ref()? {
        JsonFormat::Schema { schema, .. } if prompt.tools.is_empty() => names::classified(schema),
        _ => None,
    };
    (names::self_description(own_words))
        .or_else(|| tools.find_map(names::handed_off_to))
        .or_else(as_classifier)
        .or_else(|| names::first_words(&identity.fixed))
        .unwrap_or_else(|| "agent".into())
}
