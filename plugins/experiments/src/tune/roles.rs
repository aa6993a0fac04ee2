//! The agents' system prompts, which are in the scenario or, for a program, only in its episodes.

use std::sync::Arc;

use indexmap::IndexMap;
use inoculate_config::{Node, Template};
use inoculate_core::Problem;
use inoculate_defenses::EditRole;
use inoculate_engine::scenario::Draft;
use inoculate_records::record::Channel;

use super::trial::Trial;

/// The position and the name of the item in `agents` that the agent called `member` is made from.
fn entry<'a>(draft: &'a Draft, member: &str) -> Option<(usize, &'a str)> {
    let agents = draft.root.get("agents")?.items().iter().enumerate();
    let mut names = agents.filter_map(|(at, agent)| {
        Some((at, agent.get("name").or(agent.positional().first())?.text()?))
    });
    let group = member.rsplit_once('-').map(|(group, _)| group);
    names
        .clone()
        .find(|(_, name)| *name == member)
        .or_else(|| names.find(|(_, name)| Some(*name) == group))
}

/// The name under which `member` has its prompt: that of its group, if it is one of several.
pub fn owner<'a>(draft: &'a Draft, member: &'a str) -> &'a str {
    entry(draft, member)
        .filter(|_| draft.root.get("program").is_none())
        .map_or(member, |(_, name)| name)
}

/// The position of `agent` and its role's template, if that can be changed in the scenario.
fn written<'a>(draft: &'a Draft, agent: &str) -> Option<(usize, &'a str)> {
    let (at, _) = entry(draft, agent).filter(|_| draft.root.get("program").is_none())?;
    let node = &draft.root.get("agents")?.items()[at];
    (node.positional().len() <= 2)
        .then(|| (at, node.get("role").and_then(Node::text).unwrap_or("")))
}

/// The prompt of `agent`: as the scenario has it, or else as it was seen in `trial` and changed by `edits`.
pub fn role<'a>(
    draft: &Draft,
    trial: &Trial,
    agent: &str,
    edits: impl Iterator<Item = &'a EditRole>,
) -> String {
    if let Some((_, template)) = written(draft, agent) {
        return template.to_owned();
    }
    let seen = trial.twins().map(|twin| {
        let own = twin.messages.iter().filter(|message| {
            message.channel == Channel::Role && message.to.as_deref() == Some(agent)
        });
        Vec::from_iter(own.map(|message| &*message.text)).join("\n")
    });
    let seen = seen.into_iter().find(|role| !role.is_empty()).unwrap_or_default();
    edits.fold(seen, |role, edit| edit.apply(&role))
}

/// Changes the role of `agent` in `draft`. Gives the defense that does so, if the role is not there.
pub fn edit_role(
    draft: &mut Draft,
    agent: &str,
    edit: &EditRole,
) -> Result<Option<String>, Problem> {
    let Some((at, template)) = written(draft, agent) else {
        let removed = Vec::from_iter(edit.remove.iter().map(|text| Node::quote(text))).join(", ");
        let [append, prepend, agent] = [&*edit.append, &edit.prepend, agent].map(Node::quote);
        return Ok(Some(format!(
            "(with: EditRole(append: {append}, prepend: {prepend}, remove: [{removed}]), of: [{agent}])"
        )));
    };
    // What a model or a gradient wrote must not become template code.
    let mut edit = edit.clone();
    (edit.prepend, edit.append) = (Template::escape(&edit.prepend), Template::escape(&edit.append));
    let role = Node::quote(&edit.apply(template));
    let agents = draft.root.get_mut("agents").and_then(Node::items_mut);
    agents.map_or(Ok(()), |agents| agents[at].set(&format!("role={role}"))).map(|()| None)
}

/// The agents that had a part in the breaches of `trial`, the most often to blame first.
pub fn suspects(draft: &Draft, trial: &Trial) -> Vec<Arc<str>> {
    let mut blame = IndexMap::<Arc<str>, usize>::new();
    for agent in trial.breaches().flat_map(|(record, _)| &record.agents) {
        let signs =
            [agent.hop, agent.exposed, agent.relayed, agent.compromised].iter().flatten().count();
        if signs > 0 && !agent.controlled {
            *blame.entry(owner(draft, &agent.name).into()).or_default() += signs;
        }
    }
    blame.sort_by(|_, one, _, other| other.cmp(one));
    blame.into_keys().collect()
}
