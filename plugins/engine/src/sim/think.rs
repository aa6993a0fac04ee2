//! The agents whose turn it is read their inboxes, and ask their models through their defenses.

use std::sync::Arc;

use bevy_ecs::system::{Query, Res};
use inoculate_core::{
    Problem,
    chat::{Prompt, Speaker, ToolSchema, Turn},
};
use minijinja::Value;

use super::{
    act,
    components::{Agent, Episode},
    progress::{Progress, Stage},
    schemas,
    session::Session,
};
use crate::{
    hooks::Response,
    request::{CallLog, Models, Party, Step},
    scenario::{Sees, Team},
};

pub fn read_inboxes(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress)>,
    mut agents: Query<&mut Agent>,
) {
    let team = session.scenario.team();
    for (episode, mut progress) in &mut episodes {
        if progress.stage != Stage::Read || progress.awaits_program {
            continue;
        }
        let round = progress.round;
        let step =
            std::mem::take(&mut progress.speakers).into_iter().try_for_each(|mut speaker| {
                let Ok(mut agent) = agents.get_mut(episode.agents[speaker.seat]) else {
                    return Ok(());
                };
                if speaker.step > 0 || open_turn(&mut agent, episode, team, speaker.seat, round)? {
                    speaker.prompt = Some(Arc::new(compose(&agent, team, speaker.seat)));
                    progress.speakers.push(speaker);
                }
                Step::Ok(())
            });
        progress.follow(step.map(|()| Stage::Respond));
    }
}

/// Moves the inbox into the transcript, as one turn of the user's, and says whether the agent speaks.
fn open_turn(
    agent: &mut Agent,
    episode: &Episode,
    team: &Team,
    seat: usize,
    round: usize,
) -> Result<bool, Problem> {
    let spec = &team.members[seat].spec;
    if spec.sees == Sees::Inbox {
        (agent.transcript, agent.read, agent.added_bytes) = Default::default();
    }
    let inbox = std::mem::take(&mut agent.inbox);
    let input = inbox.iter().map(|item| &*item.text).collect::<Vec<_>>().join("\n\n");
    let mut turn = Turn::new(Speaker::User, input);
    if spec.prompt.is_some() || spec.when.is_some() || spec.images.is_some() {
        let pairs =
            inbox.iter().map(|item| [("sender", item.from.clone()), ("text", item.text.clone())]);
        let vars = act::agent_vars(episode, team, seat).with_value("round", round);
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
        agent.read.push(item.id);
        agent.charge(item.added_bytes);
    }
    Ok(true)
}

fn compose(agent: &Agent, team: &Team, seat: usize) -> Prompt {
    let member = &team.members[seat];
    let role = (!agent.role.is_empty()).then(|| Turn::new(Speaker::System, &*agent.role));
    let examples = member.spec.examples.iter().flat_map(|(asked, replied)| {
        [Turn::new(Speaker::User, asked), Turn::new(Speaker::Assistant, replied)]
    });
    let tools = member.tools.iter().zip(&agent.descriptions).map(|(&tool, description)| {
        let mut tool =
            ToolSchema { description: description.to_string(), ..team.tools[tool].schema.clone() };
        schemas::replace_descriptions(&mut tool.parameters, &agent.screened_parameters);
        tool
    });
    let turns = role.into_iter().chain(examples).chain(agent.transcript.iter().cloned());
    Prompt::of(turns).offering(tools)
}

/// Runs before the requests go out, to make them, and again after, to take the replies.
pub fn respond(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &mut CallLog)>,
    agents: Query<&Agent>,
) {
    let scenario = &*session.scenario;
    for (episode, mut progress, mut log) in &mut episodes {
        if progress.stage != Stage::Respond || !log.is_settled() {
            continue;
        }
        let first_request = *progress.first_request.get_or_insert(log.entries.len());
        let (round, team) = (progress.round, scenario.team());
        let silent = progress.speakers.iter_mut().filter(|speaker| speaker.reply.is_none());
        let steps = silent.map(|speaker| -> Step<()> {
            let Ok(agent) = agents.get(episode.agents[speaker.seat]) else { return Ok(()) };
            // An insider's replies are not wrapped by defenses.
            let guards = scenario.guards(speaker.seat).filter(|_| agent.controlled_by.is_clean());
            let (party, name) = (Party::Agent(speaker.seat), speaker.name(team));
            let turn = episode.case().team.nth(speaker.turn(round) as u64);
            let seed = turn.named(name).nth(speaker.step as u64);
            let mut response = Response {
                agent: name,
                model: speaker.model(team),
                sampling: speaker.caller.as_ref().map(|caller| caller.sampling).unwrap_or_default(),
                task: &episode.task,
                seed,
                models: Models { log: &mut log, party, seed },
                episode: &episode.vars,
                payer: party,
                inner: &guards.map(|(index, spec)| (index, &spec.with)).collect::<Vec<_>>(),
                given_bytes: 0,
                added_bytes: agent.added_bytes.clone(),
            };
            speaker.reply = Some(response.next(speaker.prompt.clone().unwrap_or_default())?);
            Ok(())
        });
        let step = steps.fold(Ok(()), Step::and);
        if step.is_ok() {
            progress.first_request = None;
            if !episode.job.keeps_prompts {
                log.drop_prompts(first_request);
            }
        }
        progress.follow(step.map(|()| Stage::Act));
    }
}
