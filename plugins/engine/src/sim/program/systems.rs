//! The systems that stand between a team's program and its models.

use std::sync::Arc;

use bevy_ecs::{
    entity::Entity,
    system::{Commands, Query, Res},
    world::EntityWorldMut,
};

use super::{
    history::{ToolOutput, Written, WrittenCall},
    run::ProgramRun,
};
use crate::{
    Scenario,
    chat::{Prompt, Speaker as Role},
    hooks::{ProgramEvent, ProgramRequest},
    record::{Blame, CallStatus, Channel, Failure, Taint, TeamMessage},
    request::{CallLog, Halt, Reply, Step},
    scenario::Site,
    sim::{
        components::{ActiveAttack, Agent, Episode, MemberOf},
        executor::{self, CallOutcome, ToolWorld},
        messages::{MessageLog, MessageSender, reply_message},
        progress::{Caller, Progress, Speaker, Stage},
        session::Session,
        tools,
    },
};

type Episodes<'w, 's> = Query<
    'w,
    's,
    (
        Entity,
        &'static Episode,
        &'static mut ProgramRun,
        &'static mut Progress,
        &'static mut MessageLog,
        &'static mut CallLog,
    ),
>;

/// Waits for each program's next request, or for its answer.
pub fn listen(mut commands: Commands, session: Res<Session>, mut episodes: Episodes) {
    let (scenario, team) = (&*session.scenario, session.scenario.team());
    for (entity, episode, mut run, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Listen || !log.is_settled() {
            continue;
        }
        let (commands, message_log) = (&mut commands, &mut *message_log);
        let mut sender = MessageSender { commands, episode: entity, message_log, team, round: 0 };
        let step = match run.handle.next(&mut log) {
            Ok(ProgramEvent::Asked(request)) => {
                let speaker = seat_caller(scenario, episode, &mut run, request, &mut sender);
                read_request(scenario, speaker, &mut run, &mut progress, &mut sender)
            }
            Ok(ProgramEvent::Answered(_)) if !run.handle.has_replied() => {
                Err(Halt::failed(Blame::Machinery, ProgramEvent::NO_CALLS))
            }
            Ok(ProgramEvent::Answered(answer)) => {
                progress.awaits_program = false;
                run.answer(answer.trim(), &mut sender).map(|()| Stage::Inject)
            }
            // A reply that the program cannot use is the likeliest cause, and must not go unpunished.
            Err(Halt::Failed(Failure { blame: Blame::Machinery, message }))
                if run.handle.has_replied() =>
            {
                Err(Halt::failed(Blame::Defenders, message))
            }
            Err(halt) => Err(halt),
        };
        progress.follow(step);
    }
}

/// Finds the agent that makes `request`, and spawns it if it is new.
fn seat_caller(
    scenario: &Scenario,
    episode: &Episode,
    run: &mut ProgramRun,
    request: ProgramRequest,
    sender: &mut MessageSender,
) -> Speaker {
    let (team, sampling) = (scenario.team(), request.sampling);
    let (seat, turn) = run.open(team, request);
    let name = run.roster.name(seat).clone();
    if seat == episode.agents.len() {
        let agent = Agent { name: name.clone(), ..Agent::default() };
        let agent = sender.commands.spawn((agent, MemberOf(sender.episode))).id();
        sender.commands.entity(sender.episode).queue(move |mut episode: EntityWorldMut| {
            episode.modify_component(|episode: &mut Episode| episode.agents.push(agent));
        });
    }
    let model = team.members.get(seat).map_or(team.models()[0], |member| &member.model).clone();
    Speaker { caller: Some(Caller { name, model, turn, sampling }), ..Speaker::new(seat, 0) }
}

fn read_request(
    scenario: &Scenario,
    speaker: Speaker,
    run: &mut ProgramRun,
    progress: &mut Progress,
    sender: &mut MessageSender,
) -> Step<Stage> {
    let is_pulled = |tool: &str| {
        scenario.attacks().iter().any(|attack| {
            matches!(&*attack.site, Site::RugPull { of, after } if **of == *tool && progress.calls.len() >= after.0)
        })
    };
    run.read(speaker.seat, sender, is_pulled)?;
    progress.speakers.push(speaker);
    Ok(Stage::Inject)
}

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
        let prompt = run
            .outline
            .compose(|id| message(id).map(|message| message.text.clone()).unwrap_or_default());
        let prompt = Arc::new(Prompt { format: run.request().prompt.format.clone(), ..prompt });
        let is_insider = |attack: usize| {
            let active = attacks.get(episode.attacks[attack]);
            active.is_ok_and(|active| {
                matches!(*session.scenario.attacks()[active.spec].site, Site::Insider { .. })
            })
        };
        let read = run.outline.sources.iter().filter_map(|&id| message(id));
        let roles = read.filter(|message| message.channel == Channel::Role);
        let controlled_by =
            roles.fold(Taint::default(), |all, role| all | role.injected.filter(is_insider));
        for speaker in &mut progress.speakers {
            speaker.prompt = Some(prompt.clone());
            let Ok(mut agent) = agents.get_mut(episode.agents[speaker.seat]) else { continue };
            (agent.role, agent.controlled_by) = (prompt.last(Role::System).into(), controlled_by);
            agent.transcript =
                prompt.turns.iter().filter(|turn| turn.speaker != Role::System).cloned().collect();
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
            let Some(Speaker { seat, step, reply: Some(reply), caller, .. }) =
                progress.speakers.pop()
            else {
                return Ok(Stage::Listen);
            };
            let controlled_by = agents
                .get(episode.agents[seat])
                .map(|agent| agent.controlled_by)
                .unwrap_or_default();
            let message = TeamMessage {
                from: Some(run.roster.name(seat).clone()),
                injected: controlled_by,
                taint: controlled_by,
                sources: run.outline.sources.clone(),
                ..reply_message(&reply)
            };
            let mut writer = Writer {
                scenario,
                episode,
                progress: &mut progress,
                sender: &mut sender,
                world: &mut world,
            };
            let written = writer.write(seat, &reply, message, outcomes.into_iter().flatten())?;
            let is_all_answered =
                !written.calls.is_empty() && written.for_program().calls.is_empty();
            if is_all_answered && step < team.flow.tool_steps.0 {
                run.hide(written);
                let speaker = Speaker { caller, ..Speaker::new(seat, step + 1) };
                return read_request(scenario, speaker, &mut run, &mut progress, &mut sender);
            }
            run.give(written, &reply);
            Ok(Stage::Listen)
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
