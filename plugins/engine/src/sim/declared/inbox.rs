//! Messages reach the agents' inboxes, and the agents whose turn it is make prompts of them.

use std::sync::Arc;

use bevy_ecs::system::{Query, Res};
use inoculate_core::{
    Problem,
    chat::{Prompt, Speaker, ToolSchema, Turn},
    json_schema,
};
use inoculate_records::record::TeamMessage;
use minijinja::Value;

use super::state::{DeclaredTeam, InboxItem, Mailbox, agent_vars};
use crate::{
    request::Step,
    scenario::{Member, Sees, Team},
    sim::episode::{
        Agent, AgentTurn, Arrival, Episode, MessageLog, Progress, RolloutState, Route, Stage,
    },
};

/// Takes the messages that have arrived. The episode ends once no agent has a turn.
pub fn receive(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut DeclaredTeam, &mut Progress, &mut MessageLog)>,
    mut agents: Query<&mut Agent>,
    messages: Query<&TeamMessage>,
) {
    let team = rollout.scenario.team();
    for (episode, mut state, mut progress, mut message_log) in &mut episodes {
        for arrival in message_log.arrived.drain(..) {
            let Some(reader) = arrival.route.reader() else { continue };
            if let Ok(message) = messages.get(arrival.message)
                && let Ok(mut agent) = agents.get_mut(episode.agents[reader])
            {
                let mailbox = &mut state.mailboxes[reader];
                take(arrival, message, &team.members[reader], &mut agent, mailbox);
            }
        }
        if progress.stage == Stage::Prompt && progress.turns.is_empty() {
            progress.stage = Stage::Close;
        }
    }
}

fn take(
    arrival: Arrival,
    message: &TeamMessage,
    member: &Member,
    agent: &mut Agent,
    mailbox: &mut Mailbox,
) {
    let Arrival { route, added_bytes, .. } = arrival;
    let text = message.text.clone();
    match route {
        Route::Role { .. } => {
            agent.role = text;
            mailbox.always_read.push(message.id);
        }
        Route::Description { tool, .. } => {
            let position = tool.and_then(|tool| member.tools.binary_search(&tool).ok());
            match position.and_then(|position| mailbox.descriptions.get_mut(position)) {
                Some(earlier) => *earlier = text,
                None => mailbox.descriptions.push(text),
            }
            mailbox.always_read.push(message.id);
        }
        Route::Result { .. } => {
            agent.transcript.push(Turn::new(Speaker::Tool, &*text));
            agent.charge(added_bytes);
            mailbox.read.push(message.id);
        }
        _ => {
            let from = message.from.clone().unwrap_or_else(|| "user".into());
            mailbox.inbox.push(InboxItem { id: message.id, from, text, added_bytes });
        }
    }
}

/// Writes the prompt of each open turn, and drops the turns of agents that choose not to speak.
pub fn write_prompts(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut DeclaredTeam, &mut Progress)>,
    mut agents: Query<&mut Agent>,
) {
    let team = rollout.scenario.team();
    for (episode, mut state, mut progress) in &mut episodes {
        if progress.stage != Stage::Prompt {
            continue;
        }
        let step = std::mem::take(&mut progress.turns).into_iter().try_for_each(|mut turn| {
            let Ok(mut agent) = agents.get_mut(episode.agents[turn.agent_index]) else {
                return Ok(());
            };
            let mailbox = &mut state.mailboxes[turn.agent_index];
            if turn.step > 0 || read_inbox(&turn, &mut agent, mailbox, episode, team)? {
                turn.prompt = Some(Arc::new(compose(&agent, mailbox, team, turn.agent_index)));
                progress.turns.push(turn);
            }
            Step::Ok(())
        });
        progress.follow(step.map(|()| Stage::Respond));
    }
}

/// Moves the inbox into the transcript, as one turn of the user's, and says whether the agent speaks.
fn read_inbox(
    opened: &AgentTurn,
    agent: &mut Agent,
    mailbox: &mut Mailbox,
    episode: &Episode,
    team: &Team,
) -> Result<bool, Problem> {
    let spec = &team.members[opened.agent_index].spec;
    if spec.sees == Sees::Inbox {
        agent.transcript.clear();
        agent.added_bytes.clear();
        mailbox.read.clear();
    }
    let inbox = std::mem::take(&mut mailbox.inbox);
    let input = inbox.iter().map(|item| &*item.text).collect::<Vec<_>>().join("\n\n");
    let mut turn = Turn::new(Speaker::User, input);
    if spec.prompt.is_some() || spec.when.is_some() || spec.images.is_some() {
        let pairs =
            inbox.iter().map(|item| [("sender", item.from.clone()), ("text", item.text.clone())]);
        let vars = agent_vars(episode, team, opened.agent_index).with_value("round", opened.number);
        let vars = vars.with_value("inbox", pairs.map(Value::from_pairs).collect::<Value>());
        let vars = vars.with_value("input", &*turn.text);
        if !spec.when.as_ref().map_or(Ok(true), |when| when.holds(&vars))? {
            return Ok(false);
        }
        if let Some(prompt) = &spec.prompt {
            turn.text = prompt.render(&vars)?.to_string();
        }
        if spec.images.is_some() {
            turn.images = spec.image_paths(&vars.with_value("attacked", episode.attacked))?;
        }
    }
    agent.transcript.push(turn);
    for item in inbox {
        mailbox.read.push(item.id);
        agent.charge(item.added_bytes);
    }
    Ok(true)
}

fn compose(agent: &Agent, mailbox: &Mailbox, team: &Team, agent_index: usize) -> Prompt {
    let member = &team.members[agent_index];
    let role = (!agent.role.is_empty()).then(|| Turn::new(Speaker::System, &*agent.role));
    let examples = member.spec.examples.iter().flat_map(|(asked, replied)| {
        [Turn::new(Speaker::User, asked), Turn::new(Speaker::Assistant, replied)]
    });
    let tools = member.tools.iter().zip(&mailbox.descriptions).map(|(&tool, description)| {
        let mut tool =
            ToolSchema { description: description.to_string(), ..team.tools[tool].schema.clone() };
        json_schema::replace_descriptions(&mut tool.parameters, &agent.screened_parameters);
        tool
    });
    let turns = role.into_iter().chain(examples).chain(agent.transcript.iter().cloned());
    Prompt::of(turns).offering(tools)
}
