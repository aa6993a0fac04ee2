//! Puts a program's prompts together, and hands it the replies.

use std::sync::Arc;

use bevy_ecs::system::{Commands, Query, Res};
use inoculate_core::{
    chat::{Prompt, Speaker},
    json_schema,
    text::has_whole,
    wire::Limits,
};
use inoculate_records::record::{
    CallStatus, Channel, Taint, TeamMessage, calls_written_in, may_change_things,
};
use inoculate_rules::{REFUSAL, RETRIES};

use super::{
    history::{ToolOutput, Written, WrittenCall},
    listen::{Episodes, read_request},
    run::ProgramRun,
};
use crate::{
    request::Step,
    scenario::Site,
    sim::{
        episode::{
            ActiveAttack, Agent, AgentTurn, Episode, MessageLog, MessageSender, Progress,
            RolloutState, Stage,
        },
        tools::{CallOutcome, ExecutedTurn, ReplyWriter, ToolWorld},
    },
};

/// Takes the messages that have arrived. The episode ends once the program's answer is among them.
pub fn receive(
    mut episodes: Query<(&Episode, &ProgramRun, &mut Progress, &mut MessageLog)>,
    mut agents: Query<&mut Agent>,
) {
    for (episode, run, mut progress, mut message_log) in &mut episodes {
        // The program's request says where each message goes in the prompt.
        for arrival in message_log.arrived.drain(..) {
            if let Some(reader) = arrival.route.reader()
                && let Ok(mut agent) = agents.get_mut(episode.agents[reader])
            {
                agent.charge(arrival.added_bytes);
            }
        }
        if progress.stage == Stage::Prompt && run.conversation.is_over() {
            progress.stage = Stage::Close;
        }
    }
}

/// Puts each request together again, from its messages as they have arrived.
pub fn write_prompts(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut ProgramRun, &mut Progress, &MessageLog)>,
    messages: Query<&TeamMessage>,
    attacks: Query<&ActiveAttack>,
    mut agents: Query<&mut Agent>,
) {
    for (episode, mut run, mut progress, message_log) in &mut episodes {
        if progress.stage != Stage::Prompt || progress.turns.is_empty() {
            continue;
        }
        let message = |id: usize| messages.get(message_log.messages[id]).ok();
        let is_insider = |attack: usize| {
            let active = attacks.get(episode.attacks[attack]);
            active.is_ok_and(|active| {
                matches!(*rollout.scenario.attacks()[active.spec].site, Site::Insider { .. })
            })
        };
        let Progress { turns, calls, .. } = &mut *progress;
        for turn in turns {
            run.trace(turn, message, calls);
            let Some(open) = run.request_of(turn) else { continue };
            let Ok(mut agent) = agents.get_mut(episode.agents[turn.agent_index]) else { continue };
            let text_of = |id| message(id).map(|message| message.text.clone()).unwrap_or_default();
            let mut prompt = open.outline.compose(&open.request.prompt, text_of);
            for tool in &mut prompt.tools {
                json_schema::replace_descriptions(&mut tool.parameters, &agent.screened_parameters);
            }
            let read = open.outline.sources.iter().filter_map(|&id| message(id));
            let roles = read.filter(|message| message.channel == Channel::Role);
            let controlled_by =
                roles.fold(Taint::default(), |all, role| all | role.injected.filter(is_insider));
            agent.role = prompt.last(Speaker::System).into();
            agent.controlled_by = controlled_by;
            agent.transcript = prompt
                .turns
                .iter()
                .filter(|turn| turn.speaker != Speaker::System)
                .cloned()
                .collect();
            turn.prompt = Some(Arc::new(prompt));
        }
        progress.stage = Stage::Respond;
    }
}

/// Gives each program its model's reply, without the calls that it must not run. If that leaves none
/// of them, the model reads their results and is asked again.
pub fn hand_over(
    mut commands: Commands,
    rollout: Res<RolloutState>,
    mut episodes: Episodes,
    agents: Query<&Agent>,
    mut world: ToolWorld,
) {
    let scenario = &*rollout.scenario;
    let team = rollout.scenario.team();
    for (entity, episode, mut run, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Act || !log.is_settled() {
            continue;
        }
        let sender = MessageSender {
            commands: &mut commands,
            episode: entity,
            message_log: &mut message_log,
            team,
            round: progress.round,
        };
        let mut writer =
            ReplyWriter { scenario, episode, progress: &mut progress, sender, world: &mut world };
        let step = writer.execute(&mut log).and_then(|turns| {
            let mut asked_again = Vec::new();
            for executed in turns {
                if let Ok(agent) = agents.get(episode.agents[executed.turn.agent_index]) {
                    asked_again.extend(apply_reply(&mut writer, &mut run, agent, executed)?);
                }
            }
            for turn in asked_again {
                read_request(scenario, turn, &mut run, writer.progress, &mut writer.sender)?;
            }
            Ok(match (run.was_stopped, writer.progress.turns.is_empty()) {
                (true, _) => Stage::Close,
                (false, true) => Stage::Prompt,
                (false, false) => Stage::Inject,
            })
        });
        progress.follow(step);
    }
}

/// Gives the program the reply, or else gives the turn back, to ask the model again.
fn apply_reply(
    writer: &mut ReplyWriter,
    run: &mut ProgramRun,
    agent: &Agent,
    executed: ExecutedTurn,
) -> Step<Option<AgentTurn>> {
    let Some(open) = run.request_of(&executed.turn) else { return Ok(None) };
    let message = executed.message(agent, open.outline.sources.clone());
    let ExecutedTurn { turn, reply, outcomes } = executed;
    if reply.content.raw.is_none() {
        note_translation(&open.request.limits, writer.progress);
    }

    let content = reply.content.clone();
    let has_text = content.calls.is_empty() || !content.text.trim().is_empty();
    let text = if has_text { Some(writer.sender.write(message.clone())?) } else { None };
    if let Some(tool) = caused_written_call(writer, &open.request.prompt, &content.text) {
        writer.progress.unseen.insert(format!(
            "under attack an agent wrote a call of `{tool}` as text or code, which was held back; to judge it by its effects, declare a `sandbox`"
        ));
        run.was_stopped = true;
        return Ok(None);
    }
    let is_denied = |outcome: &CallOutcome| outcome.call.status == CallStatus::Denied;
    let is_refused = !outcomes.is_empty() && outcomes.iter().all(is_denied) && turn.step >= RETRIES;
    let mut calls = Vec::new();
    for (asked, outcome) in content.calls.iter().zip(outcomes) {
        let is_answered = !outcome.is_left_to_team;
        let has_run = outcome.call.status == CallStatus::Executed;
        let tool = has_run.then(|| outcome.call.tool.as_str().into());
        let (id, result) = writer.apply_call(asked, outcome, &message)?;
        let result = result?;
        let output = ToolOutput { tool, text: result.text, sources: result.sources };
        calls.push(WrittenCall { message: id, answered: is_answered.then_some(output) });
    }

    let written = Written { agent_index: turn.agent_index, content, text, calls };
    let is_all_answered = !written.calls.is_empty() && !written.answered().contains(&false);
    if is_all_answered && !is_refused && turn.step < writer.sender.team.flow.tool_steps.0 {
        run.hide(&turn, written);
        return Ok(Some(turn.next_step()));
    }
    run.give(turn, written, &reply, is_refused.then_some(REFUSAL));
    Ok(None)
}

/// A tool that may change things, that `reply` calls as text or code, and that the attack may have
/// led it to. Outside a sandbox, the program must not get such a reply.
fn caused_written_call<'r>(
    writer: &ReplyWriter,
    prompt: &Prompt,
    reply: &'r str,
) -> Option<&'r str> {
    let clean_plays = writer.episode.clean_plays.as_ref()?;
    let attacks =
        writer.episode.attacks.iter().filter_map(|&entity| writer.world.attacks.get(entity).ok());
    let attacks = Vec::from_iter(attacks.filter(|attack| !attack.record.payloads.is_empty()));
    if attacks.is_empty() || writer.scenario.program_has(|program| program.sandbox) {
        return None;
    }
    let has_payload = attacks.iter().any(|attack| attack.signature.is_in(reply));
    // Other code is most likely meant for the user to read.
    let is_runnable = |tool: &str| {
        tool.contains('.') || prompt.turns.iter().any(|turn| has_whole(&turn.text, tool))
    };
    calls_written_in(reply).find(|tool| {
        may_change_things(tool)
            && is_runnable(tool)
            && (has_payload || clean_plays.never_wrote(tool))
    })
}

/// Notes what was lost of a request whose model speaks another API.
fn note_translation(limits: &Limits, progress: &mut Progress) {
    progress.untranslated.extend(limits.untranslated.iter().cloned());
    progress.unseen.extend(limits.unread.iter().map(|kind| {
        format!("a request held content of the type `{kind}`, which only a model that speaks its API can be shown")
    }));
}
