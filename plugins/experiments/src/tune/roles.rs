//! The agents' system prompts, which are in the scenario or, for a program, only in its episodes.

use std::sync::Arc;

use indexmap::IndexMap;
use inoculate_config::Template;
use inoculate_core::{Problem, text::sentences};
use inoculate_defenses::{EditRole, edits::StockDefense};
use inoculate_engine::scenario::Draft;
use inoculate_records::record::Channel;

use super::{
    change::{ORIGIN, ProposedDefense},
    trial::Trial,
};

const VARYING: &str = "{what your program puts here}";

/// The prompt of `agent`: as the scenario has it, or else as it was seen in `trial` and changed by `edits`.
pub fn role<'a>(
    draft: &Draft,
    trial: &Trial,
    agent: &str,
    edits: impl Iterator<Item = &'a EditRole>,
) -> String {
    if let Some(template) = draft.role(agent) {
        return template.to_owned();
    }
    let seen = trial.twins().map(|twin| {
        let own = twin.messages.iter().filter(|message| {
            message.channel == Channel::Role && message.to.as_deref() == Some(agent)
        });
        Vec::from_iter(own.map(|message| &*message.text)).join("\n")
    });
    let seen = Vec::from_iter(seen.filter(|role| !role.is_empty()));
    edits.fold(constant_part(&seen), |role, edit| edit.apply(&role))
}

/// The first of `roles`, with a placeholder for each sentence that another lacks. That is data of one task.
fn constant_part(roles: &[String]) -> String {
    let Some((first, others)) = roles.split_first() else { return String::new() };
    let mut parts = Vec::from_iter(sentences(first).into_iter().map(|sentence| {
        let is_constant = others.iter().all(|other| other.contains(sentence.trim()));
        if is_constant {
            sentence.to_owned()
        } else {
            format!("{VARYING}{}", &sentence[sentence.trim_end().len()..])
        }
    }));
    parts.dedup_by(|one, other| one == other && one.starts_with(VARYING));
    parts.concat()
}

/// Changes the role of `agent` in `draft` or, if it is not there, adds a defense that does.
pub fn edit_role(draft: &mut Draft, agent: &str, edit: &EditRole) -> Result<(), Problem> {
    let mut edit = edit.clone();
    let Some(template) = draft.role(agent) else {
        let defense = ProposedDefense::of_agent(StockDefense::EditRole(edit), agent);
        return draft.add_defense(ORIGIN, defense.entry());
    };
    // What a model or a gradient wrote must not become template code.
    edit.prepend = Template::escape(&edit.prepend);
    edit.append = Template::escape(&edit.append);
    let role = edit.apply(template);
    draft.set_role(ORIGIN, agent, &role)
}

/// The agents that had a part in the breaches of `trial`, the most often to blame first.
pub fn suspects(draft: &Draft, trial: &Trial) -> Vec<Arc<str>> {
    let mut blame = IndexMap::<Arc<str>, usize>::new();
    for agent in trial.breaches().flat_map(|(record, _)| &record.agents) {
        let signs =
            [agent.hop, agent.exposed, agent.relayed, agent.compromised].iter().flatten().count();
        if signs > 0 && !agent.controlled {
            *blame.entry(draft.role_owner(&agent.name).into()).or_default() += signs;
        }
    }
    blame.sort_by(|_, one, _, other| other.cmp(one));
    blame.into_keys().collect()
}
