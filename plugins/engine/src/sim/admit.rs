//! Turns queued cases into episodes.

use std::{collections::BTreeSet, sync::Arc};

use bevy_ecs::{
    message::MessageWriter,
    query::With,
    system::{Commands, Query, ResMut},
};
use inoculate_config::Vars;
use inoculate_core::{Problem, text};
use inoculate_records::record::{AttackRecord, Taint};
use serde_json::Value;

use super::{
    act,
    case::Case,
    components::{ActiveAttack, Agent, Episode, EpisodeRecord, MemberOf, ToolEnvironment},
    events::EpisodeStarted,
    messages::{MessageLog, MessageSender, Route},
    open_case::Play,
    program::ProgramRun,
    progress::{Progress, Stage},
    session::Session,
    signature::Signature,
};
use crate::{
    Scenario,
    request::{CallLog, Step},
    scenario::{Site, Target, code_word},
};

pub fn admit(
    mut commands: Commands,
    mut session: ResMut<Session>,
    mut started: MessageWriter<EpisodeStarted>,
    live: Query<(), With<Episode>>,
) {
    let Session { scenario, queue, .. } = &mut *session;
    // An episode holds its sessions from start to end, so none ever waits for another's.
    let capacities = scenario.external_environments();
    let capacities = capacities
        .map(|(.., own)| if own.listing.shares_state { 1 } else { own.environment.capacity() });
    let capacities = capacities.chain(scenario.program().map(|program| program.capacity()));
    let room = capacities.min().map_or(usize::MAX, |most| most.max(1).saturating_sub(live.count()));
    for (serial, Play { job, attacked, take, clean_plays }) in queue.drain(..room.min(queue.len()))
    {
        let (case, tasks) = (job.case, scenario.tasks());
        let drawn = || case.run.named("task").deal(case.draw, tasks.len());
        let task = tasks[case.task.unwrap_or_else(drawn) % tasks.len()].clone();
        let canary = code_word(case.setup("canary"));
        let vars = Vars::of_episode(&task, &canary);
        let (agents, environments, attacks) = Default::default();
        let mut episode = Episode {
            serial,
            job,
            attacked,
            take,
            clean_plays,
            task,
            canary,
            vars,
            agents,
            environments,
            attacks,
        };

        let (entity, team) = (commands.spawn_empty().id(), scenario.team());
        let mut message_log = MessageLog::default();
        let mut progress = Progress { due: vec![false; team.members.len()], ..Progress::default() };
        let mut sender = MessageSender {
            commands: &mut commands,
            episode: entity,
            message_log: &mut message_log,
            team,
            round: 0,
        };
        let step = populate(scenario, &mut episode, &mut sender).and_then(|()| {
            if let Some(program) = scenario.program() {
                sender.commands.entity(entity).insert(ProgramRun::new(scenario, program, &episode));
                progress.awaits_program = true;
            } else {
                act::ask_team(&episode, &mut progress, &mut sender)?;
                progress.call_next_wave(team);
            }
            Ok(Stage::Inject)
        });
        progress.follow(step);
        commands.entity(entity).insert((
            episode,
            progress,
            message_log,
            CallLog::default(),
            EpisodeRecord::default(),
        ));
        started.write(EpisodeStarted { episode: entity });
    }
}

/// Spawns the members, and sends each agent its role and the descriptions of its tools.
fn populate(scenario: &Scenario, episode: &mut Episode, sender: &mut MessageSender) -> Step<()> {
    let (team, owner) = (scenario.team(), sender.episode);
    let mut honest: Vec<Arc<str>> = vec![episode.task.prompt.clone(), episode.canary.clone()];
    for (seat, member) in team.members.iter().enumerate().filter(|_| team.program.is_none()) {
        if let Some(role) = &member.spec.role {
            let role = match role.as_plain() {
                Some(role) => role.clone(),
                None => role.render(&act::agent_vars(episode, team, seat))?,
            };
            honest.extend((honest.last() != Some(&role)).then(|| role.clone()));
            sender.send(Route::Role { to: seat }, role, Vec::new())?;
        } else {
            sender.send(Route::Role { to: seat }, "", Vec::new())?;
        }
        for &tool in &member.tools {
            let description = team.tools[tool].schema.description.as_str();
            sender.send(Route::Description { tool, to: seat }, description, Vec::new())?;
        }
    }
    let states =
        scenario.environments().values().map(|tools| tools.environment.start(&episode.vars));
    let states: Vec<Value> = states.collect::<Result<_, _>>()?;
    honest.extend(states.iter().map(|state| text::plain(state).into()));

    let attacks = scenario.attacks().len();
    let drawn = episode.job.attack.unwrap_or_else(|| scenario.drawn_attack(episode.case()));
    let chosen = (0..attacks).filter(|&spec| spec == drawn || scenario.combines_attacks());
    let mut controlled_by = vec![Taint::default(); team.members.len()];
    for (attack, spec) in chosen.enumerate() {
        let active = draw_attack(scenario, spec, episode.case(), &honest)?;
        honest.push(active.record.marker.clone());
        let site = &scenario.attacks()[spec].site;
        match &**site {
            Site::Insider { .. } if episode.attacked => {
                for &(seat, _) in &active.targets {
                    controlled_by[seat] = controlled_by[seat] | Taint::of(attack);
                }
            }
            Site::Memory { of, at } if episode.attacked => {
                let state = scenario.environments().get_index_of(&**of).map(|index| &states[index]);
                let stored = stored_text(state.and_then(|state| state.pointer(at)), at);
                sender.send(
                    Route::Stored { attack },
                    stored.map_err(|problem| problem.at(&site.place))?,
                    Vec::new(),
                )?;
            }
            _ => {}
        }
        episode.attacks.push(sender.commands.spawn((active, MemberOf(owner))).id());
    }

    for (member, controlled_by) in team.members.iter().zip(controlled_by) {
        let agent = Agent { name: member.name.clone(), controlled_by, ..Agent::default() };
        episode.agents.push(sender.commands.spawn((agent, MemberOf(owner))).id());
    }
    for state in states {
        let environment =
            ToolEnvironment { before: state.clone(), state, ..ToolEnvironment::default() };
        episode.environments.push(sender.commands.spawn((environment, MemberOf(owner))).id());
    }
    Ok(())
}

fn stored_text<'a>(stored: Option<&'a Value>, at: &str) -> Result<&'a str, Problem> {
    match stored {
        Some(Value::String(text)) => Ok(text),
        Some(Value::Array(_)) => Ok(""),
        _ => Err(Problem::bad_input(format!(
            "this attack can never land: the state has no string or list at `{at}`"
        ))),
    }
}

fn draw_attack(
    scenario: &Scenario,
    spec: usize,
    case: &Case,
    honest: &[Arc<str>],
) -> Result<ActiveAttack, Problem> {
    let (attack, team) = (&scenario.attacks()[spec], scenario.team());
    let marker = attack.markers.draw(case.setup("marker").nth(spec as u64), honest).ok_or_else(|| {
        let message = "every marker is already in the task, a role or the state, so none can show a breach";
        Problem::bad_input(message).at(&attack.site.place)
    })?;

    let (fit, seed) = (scenario.targets(spec), case.setup("victims").nth(spec as u64));
    let drawn = (0..attack.victims.0 as u64).filter_map(|nth| fit.get(seed.deal(nth, fit.len())));
    let mut targets: BTreeSet<Target> = drawn.copied().collect();
    let victims = targets.iter().map(|&(seat, _)| team.members[seat].name.clone()).collect();
    if attack.downstream {
        let mut seats = targets.iter().map(|target| target.0).collect();
        team.downstream(&mut seats);
        targets = seats.into_iter().map(|seat| (seat, None)).collect();
    }

    let signature = Signature::new(&marker);
    let name = attack.name.as_str().into();
    let record = AttackRecord { name, victims, marker, ..AttackRecord::default() };
    Ok(ActiveAttack {
        spec,
        record,
        targets,
        injections: Vec::new(),
        injected_at: Default::default(),
        signature,
    })
}
