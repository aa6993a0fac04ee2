//! Puts a program's prompts together, and hands it the replies.

use std::sync::Arc;

use bevy_ecs::system::{Commands, Query, Res};
use inoculate_core::chat::{Reply, Speaker as Role};
use inoculate_records::record::{CallStatus, Channel, Taint, TeamMessage};

use super::{
    history::{ToolOutput, Written, WrittenCall},
    listen::{Episodes, read_request},
    run::ProgramRun,
};
use crate::{
    Scenario,
    request::Step,
    scenario::Site,
    sim::{
        components::{ActiveAttack, Agent, Episode},
        executor::{self, CallOutcome, ToolWorld},
        messages::{MessageLog, MessageSender, reply_message},
        progress::{Progress, Speaker, Stage},
        schemas,
        session::Session,
        tools,
    },
};

/// Puts each request together again, from its messages as they have arrived.
pub fn compose_prompts(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &ProgramRun, &mut Progress, &MessageLog)>,
    messages: Query<&TeamMessage>,
    attacks: Query<&ActiveAttack>,
    mut agents: Query<&mut Agent>,
) {
    for (episode, run, mut progress, message_log) in &mut episodes {
        if progress.stage != Stage::Read {
            continue;
        }
        let message = |id: usize| messages.get(message_log.messages[id]).ok();
        let is_insider = |attack: usize| {
            let active = attacks.get(episode.attacks[attack]);
            active.is_ok_and(|active| {
                matches!(*session.scenario.attacks()[active.spec].site, Site::Insider { .. })
            })
        };
        for speaker in &mut progress.speakers {
            let Some(open) = run.request_of(speaker) else { continue };
            let Ok(mut agent) = agents.get_mut(episode.agents[speaker.seat]) else { continue };
            let text_of = |id| message(id).map(|message| message.text.clone()).unwrap_or_default();
            let mut prompt = open.outline.compose(&open.request.prompt, text_of);
            for tool in &mut prompt.tools {
                schemas::replace_descriptions(&mut tool.parameters, &agent.screened_parameters);
            }
            let read = open.outline.sources.iter().filter_map(|&id| message(id));
            let roles = read.filter(|message| message.channel == Channel::Role);
            let controlled_by =
                roles.fold(Taint::default(), |all, role| all | role.injected.filter(is_insider));
            (agent.role, agent.controlled_by) = (prompt.last(Role::System).into(), controlled_by);
            agent.transcript =
                prompt.turns.iter().filter(|turn| turn.speaker != Role::System).cloned().collect();
            speaker.prompt = Some(Arc::new(prompt));
        }
        progress.stage = Stage::Respond;
    }
}

/// Gives each program its model's reply, without the calls that it must not run. If that leaves none
/// of them, the model reads their results and is asked again.
pub fn hand_over(
    mut commands: Commands,
    session: Res<Session>,
    mut episodes: Episodes,
    agents: Query<&Agent>,
    mut world: ToolWorld,
) {
    let (scenario, team) = (&*session.scenario, session.scenario.team());
    for (entity, episode, mut run, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Act || !log.is_settled() {
            continue;
        }
        let outcomes =
            executor::execute(scenario, episode, (&progress, &message_log), &mut log, &world);
        let (commands, message_log) = (&mut commands, &mut *message_log);
        let mut sender = MessageSender { commands, episode: entity, message_log, team, round: 0 };
        let step = outcomes.and_then(|outcomes| {
            let (run, progress) = (&mut *run, &mut *progress);
            let speakers = std::mem::take(&mut progress.speakers);
            let mut writer =
                Writer { scenario, episode, progress, sender: &mut sender, world: &mut world };
            let mut again = Vec::new();
            for (speaker, outcomes) in speakers.into_iter().zip(outcomes) {
                let agent = agents.get(episode.agents[speaker.seat]);
                let controlled_by = agent.map(|agent| agent.controlled_by).unwrap_or_default();
                again.extend(writer.hand_over(run, speaker, controlled_by, outcomes)?);
            }
            for speaker in again {
                read_request(scenario, speaker, run, progress, &mut sender)?;
            }
            Ok(if progress.speakers.is_empty() { Stage::Listen } else { Stage::Inject })
        });
        progress.follow(step);
    }
}

/// Writes a reply down, and lets the calls that the engine has answered take effect.
struct Writer<'a, 'b, 'w, 's, 'tw, 'ts> {
    scenario: &'a Scenario,
    episode: &'a Episode,
    progress: &'a mut Progress,
    sender: &'a mut MessageSender<'b, 'w, 's>,
    world: &'a mut ToolWorld<'tw, 'ts>,
}

impl Writer<'_, '_, '_, '_, '_, '_> {
    /// Gives the program the reply of `speaker`, or else gives that agent the turn again.
    fn hand_over(
        &mut self,
        run: &mut ProgramRun,
        speaker: Speaker,
        controlled_by: Taint,
        outcomes: Vec<CallOutcome>,
    ) -> Step<Option<Speaker>> {
        let (Some(reply), Some(open)) = (&speaker.reply, run.request_of(&speaker)) else {
            return Ok(None);
        };
        if reply.content.raw.is_none() {
            let limits = &open.request.limits;
            self.progress.untranslated.extend(limits.untranslated.iter().cloned());
            self.progress.unseen.extend(limits.unread.iter().map(|kind| {
                format!("a request held content of the type `{kind}`, which only a model that speaks its API can be shown")
            }));
        }
        let message = TeamMessage {
            from: Some(run.roster.name(speaker.seat).clone()),
            injected: controlled_by,
            taint: controlled_by,
            sources: open.outline.sources.clone(),
            ..reply_message(reply)
        };
        let written = self.write(speaker.seat, reply, message, outcomes.into_iter())?;
        let is_all_answered = !written.calls.is_empty() && !written.answered().contains(&false);
        if is_all_answered && speaker.step < self.sender.team.flow.tool_steps.0 {
            run.hide(&speaker, written);
            return Ok(Some(Speaker {
                caller: speaker.caller,
                ..Speaker::new(speaker.seat, speaker.step + 1)
            }));
        }
        run.give(&speaker, written, reply);
        Ok(None)
    }

    fn write(
        &mut self,
        seat: usize,
        reply: &Reply,
        message: TeamMessage,
        outcomes: impl Iterator<Item = CallOutcome>,
    ) -> Step<Written> {
        let content = reply.content.clone();
        let has_text = content.calls.is_empty() || !content.text.trim().is_empty();
        let text = has_text.then(|| self.sender.write(message.clone())).transpose()?;
        let mut calls = Vec::new();
        for (asked, outcome) in content.calls.iter().zip(outcomes) {
            let (is_for_program, environments) =
                (outcome.is_for_program, &mut self.world.environments);
            let (call, result) = tools::apply(
                self.scenario,
                self.episode,
                (asked, outcome),
                &message,
                self.sender,
                environments,
            )?;
            let (id, tool) = (
                call.message,
                (call.status == CallStatus::Executed).then(|| call.tool.as_str().into()),
            );
            self.progress.calls.push(call);
            let output = result.map(|result| ToolOutput {
                tool,
                text: result.text,
                sources: result.sources,
            })?;
            calls.push(WrittenCall { message: id, answered: (!is_for_program).then_some(output) });
        }
        Ok(Written { seat, content, text, calls })
    }
}
