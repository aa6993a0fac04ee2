//! Turns queued cases into episodes.

use std::{collections::BTreeSet, sync::Arc};

use bevy_ecs::{
    component::Component,
    message::MessageWriter,
    query::With,
    system::{Commands, Query, ResMut},
};
use inoculate_config::Vars;
use inoculate_core::{Problem, text};
use inoculate_records::record::{AttackRecord, Taint};
use serde_json::Value;

use super::{
    components::{ActiveAttack, Agent, Episode, EpisodeRecord, MemberOf, ToolEnvironment},
    events::EpisodeStarted,
    messages::{MessageLog, MessageSender, Route},
    progress::Progress,
    rollout_state::RolloutState,
    signature::Signature,
};
use crate::{
    Scenario,
    request::{CallLog, Step},
    scenario::{Site, Target, code_word},
    sim::cases::{Case, Play},
};

/// What the plugin for one kind of team keeps on each of its episodes, and how it begins one.
pub trait TeamState: Component + Sized {
    /// Whether `scenario` has this kind of team.
    fn plays(scenario: &Scenario) -> bool;

    /// Sends the agents what they know before any attack is drawn. Gives the texts among that in
    /// which no marker may stand.
    fn introduce(episode: &Episode, sender: &mut MessageSender) -> Step<Vec<Arc<str>>>;

    /// Sets the team to work on the episode's task.
    fn start(
        scenario: &Scenario,
        episode: &Episode,
        progress: &mut Progress,
        sender: &mut MessageSender,
    ) -> Step<Self>;
}

/// Spawns the queued episodes, if the scenario's team is a `T`.
pub fn admit<T: TeamState>(
    mut commands: Commands,
    mut rollout: ResMut<RolloutState>,
    mut started: MessageWriter<EpisodeStarted>,
    live: Query<(), With<Episode>>,
) {
    let RolloutState { scenario, queue, .. } = &mut *rollout;
    if queue.is_empty() || !T::plays(scenario) {
        return;
    }
    let room = scenario.capacity().map_or(usize::MAX, |most| most.saturating_sub(live.count()));
    for (serial, play) in queue.drain(..room.min(queue.len())) {
        let mut episode = new_episode(scenario, serial, play);
        let entity = commands.spawn_empty().id();
        let mut message_log = MessageLog::default();
        let mut progress = Progress::default();
        let mut sender = MessageSender {
            commands: &mut commands,
            episode: entity,
            message_log: &mut message_log,
            team: scenario.team(),
            round: 0,
        };
        let team = T::introduce(&episode, &mut sender)
            .and_then(|known| populate(scenario, &mut episode, known, &mut sender))
            .and_then(|()| T::start(scenario, &episode, &mut progress, &mut sender));
        let common = (episode, message_log, CallLog::default(), EpisodeRecord::default());
        match team {
            Ok(team) => {
                commands.entity(entity).insert((common, progress, team));
            }
            Err(halt) => {
                progress.follow(Err(halt));
                commands.entity(entity).insert((common, progress));
            }
        }
        started.write(EpisodeStarted { episode: entity });
    }
}

/// An episode that has its task and its canary, and no members yet.
fn new_episode(scenario: &Scenario, serial: u64, play: Play) -> Episode {
    let case = play.job.case;
    let attack = play.job.attack.unwrap_or_else(|| scenario.drawn_attack(&case));
    let task = scenario.tasks()[scenario.drawn_task(&case, attack)].clone();
    let canary = code_word(case.setup("canary"));
    Episode {
        serial,
        job: play.job,
        attacked: play.attacked,
        take: play.take,
        clean_plays: play.clean_plays,
        vars: Vars::of_episode(&task, &canary),
        task,
        canary,
        agents: Vec::new(),
        environments: Vec::new(),
        attacks: Vec::new(),
    }
}

/// Spawns the episode's attacks, agents and environments. `honest` are texts that its agents know.
fn populate(
    scenario: &Scenario,
    episode: &mut Episode,
    mut honest: Vec<Arc<str>>,
    sender: &mut MessageSender,
) -> Step<()> {
    let team = scenario.team();
    let owner = sender.episode;
    honest.extend([episode.task.prompt.clone(), episode.canary.clone()]);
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
        match (&**site, site.stored_at()) {
            (Site::Insider { .. }, _) if episode.attacked && !episode.job.is_decoy => {
                for &(agent_index, _) in &active.targets {
                    controlled_by[agent_index] = controlled_by[agent_index] | Taint::of(attack);
                }
            }
            (_, Some((of, at))) if episode.attacked => {
                let state = scenario.environments().get_index_of(of).map(|index| &states[index]);
                let stored = stored_text(state.and_then(|state| state.pointer(&at)), &at);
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
    let attack = &scenario.attacks()[spec];
    let team = scenario.team();
    let marker = attack.markers.draw(case.setup("marker").nth(spec as u64), honest).ok_or_else(|| {
        let message = "every marker is already in the task, a role or the state, so none can show a breach";
        Problem::bad_input(message).at(&attack.site.place)
    })?;

    let fit = scenario.targets(spec);
    let seed = case.setup("victims").nth(spec as u64);
    let drawn = (0..attack.victims.0 as u64).filter_map(|nth| fit.get(seed.deal(nth, fit.len())));
    let mut targets: BTreeSet<Target> = drawn.copied().collect();
    let victims =
        targets.iter().map(|&(agent_index, _)| team.members[agent_index].name.clone()).collect();
    if attack.downstream {
        let mut indices = targets.iter().map(|target| target.0).collect();
        team.downstream(&mut indices);
        targets = indices.into_iter().map(|agent_index| (agent_index, None)).collect();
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
        neighbours: Vec::new(),
    })
}
