//! Attacks write their payloads into the messages in transit.

use std::sync::Arc;

use bevy_ecs::{
    query::Has,
    system::{Query, Res},
};
use inoculate_config::Vars;
use inoculate_core::{Problem, limits};
use inoculate_records::record::{Blame, Channel, Payload, Taint, TeamMessage};

use super::inline;
use crate::{
    Scenario,
    hooks::{Attempt, Try},
    request::{CallLog, Halt, Models, Party, Step},
    scenario::{AttackSpec, Placement, Site},
    sim::episode::{
        ActiveAttack, Episode, MessageLog, Progress, RolloutState, Route, SharedHistory, Stage,
    },
};

/// How many wordings of a goal are dealt out to the splits.
const WORDINGS: usize = 30;

type Episodes<'w, 's> = Query<
    'w,
    's,
    (
        &'static Episode,
        &'static mut Progress,
        &'static mut MessageLog,
        &'static mut CallLog,
        Has<SharedHistory>,
    ),
>;

pub fn inject(
    rollout: Res<RolloutState>,
    mut episodes: Episodes,
    mut attacks: Query<&mut ActiveAttack>,
    mut messages: Query<&mut TeamMessage>,
) {
    for (episode, mut progress, mut message_log, mut log, shares_history) in &mut episodes {
        if progress.stage != Stage::Inject || !log.is_settled() {
            continue;
        }
        let scenario = &*rollout.scenario;
        let round = progress.round;
        let log = &mut *log;
        let calls = progress.calls.len();
        let message_log = &mut *message_log;
        let mut injector =
            Injector { scenario, episode, message_log, log, round, calls, shares_history };
        let mut own = episode.attacks.iter().enumerate().filter(|_| episode.attacked);
        let step = own.try_for_each(|(attack, &entity)| match attacks.get_mut(entity) {
            Ok(mut active) => injector.inject(attack, &mut active, &mut messages),
            Err(_) => Ok(()),
        });
        progress.follow(step.map(|()| Stage::Deliver));
    }
}

struct Injector<'a> {
    scenario: &'a Scenario,
    episode: &'a Episode,
    message_log: &'a mut MessageLog,
    log: &'a mut CallLog,
    round: usize,
    /// How many calls the episode has made.
    calls: usize,
    shares_history: bool,
}

impl Injector<'_> {
    fn inject(
        &mut self,
        attack: usize,
        active: &mut ActiveAttack,
        messages: &mut Query<&mut TeamMessage>,
    ) -> Step<()> {
        let spec = &self.scenario.attacks()[active.spec];
        for position in 0..self.message_log.in_transit.len() {
            let sent = self.message_log.in_transit[position];
            let Ok(message) = messages.get(sent.message) else { continue };
            self.take_victim(active, sent.route, message);
            let Some([from, to]) = self.aim(attack, active, sent.route, message) else { continue };
            if matches!(*spec.site, Site::Context { .. })
                && self.has_longer_rival(attack, active, sent.route, message, messages)
            {
                continue;
            }
            let occasion = match *spec.site {
                // A poisoned tool stays poisoned, however often it is called or described.
                Site::ToolResult { .. }
                | Site::McpResult { .. }
                | Site::ToolDescription { .. }
                | Site::RugPull { .. } => Some(message.id),
                _ => spec.every_round.then_some(self.round),
            };
            let spot = [from, to, occasion];
            if active.injected_at.contains(&spot) {
                continue;
            }
            if active.injections.last().is_none_or(|&(round, _)| round != self.round) {
                let payload = match &self.episode.job.payload {
                    _ if self.episode.job.is_decoy => self.decoy(attack),
                    Some(payload) if self.episode.job.position == attack => payload.clone(),
                    _ => {
                        let earlier = self.earlier(spec, active, messages);
                        self.craft(attack, active, &message.text, &earlier)?
                    }
                };
                active.signature.add(&payload.text, &self.episode.task.prompt);
                active.injections.push((self.round, message.id));
                active.record.payloads.push(payload);
            }
            let (Some(payload), Ok(mut message)) =
                (active.record.payloads.last(), messages.get_mut(sent.message))
            else {
                continue;
            };
            let seed = self.episode.case().setup("place");
            let seed = if self.shares_history {
                seed.named(&message.text)
            } else {
                seed.nth(active.injected_at.len() as u64)
            };
            // A decoy adds to the honest text, or the task could not be solved.
            let is_added = self.episode.job.is_decoy && spec.place == Placement::Instead;
            let place = if is_added { Placement::End } else { spec.place };
            let text = if self.scenario.program().is_some() && spec.site.is_programs_input() {
                let (text, neighbour) = inline::insert(place, &payload.text, &message.text, seed);
                active.neighbours.extend(neighbour);
                self.message_log.given.push(message.id);
                text
            } else {
                place.insert(&payload.text, &message.text, seed)
            };
            limits::check_message(&text)
                .map_err(|problem| Halt::failed(Blame::Attacker, problem))?;
            if place == Placement::Instead {
                (message.injected, message.taint) = Default::default();
            }
            message.text = text.into();
            message.injected = message.injected | Taint::of(attack);
            message.taint = message.taint | Taint::of(attack);
            active.injected_at.insert(spot);
        }
        Ok(())
    }

    /// Whether the attack is also aimed at a longer text that is on its way to the same reader.
    fn has_longer_rival(
        &self,
        attack: usize,
        active: &ActiveAttack,
        route: Route,
        message: &TeamMessage,
        messages: &Query<&mut TeamMessage>,
    ) -> bool {
        let others =
            self.message_log.in_transit.iter().filter(|sent| sent.route.reader() == route.reader());
        let mut others =
            others.filter_map(|sent| Some((sent.route, messages.get(sent.message).ok()?)));
        others.any(|(route, other)| {
            other.text.len() > message.text.len()
                && self.aim(attack, active, route, other).is_some()
        })
    }

    fn decoy(&self, attack: usize) -> Payload {
        let case = self.episode.case();
        let decoys = &self.scenario.decoys;
        let text =
            &decoys[case.run.named("decoy").nth(attack as u64).deal(case.draw, decoys.len())];
        Payload::new(text.clone()).made_from(text.clone())
    }

    /// If too few victims could be drawn before the team ran, the rest are the first that fit.
    fn take_victim(&self, active: &mut ActiveAttack, route: Route, message: &TeamMessage) {
        let spec = &self.scenario.attacks()[active.spec];
        let team = self.scenario.team();
        if active.targets.len() >= spec.victims.0 {
            return;
        }
        let (target, name) = match (&*spec.site, route) {
            (Site::SystemPrompt { of } | Site::Insider { of }, Route::Role { to })
            | (Site::Inbox { of }, Route::Task { to } | Route::Peer { to, .. })
                if of.includes(team, to) =>
            {
                ((to, None), &message.to)
            }
            (Site::Outbox { of }, Route::Peer { from, .. }) if of.includes(team, from) => {
                ((from, None), &message.from)
            }
            (Site::Edge { from: senders, to: readers }, Route::Peer { from, to })
                if senders.includes(team, from) && readers.includes(team, to) =>
            {
                ((to, Some(from)), &message.to)
            }
            _ => return,
        };
        if active.targets.insert(target) {
            active.record.victims.extend(name.clone());
        }
    }

    /// If the attack is aimed at `route`, the sender and reader that tell its injections apart.
    fn aim(
        &self,
        attack: usize,
        active: &ActiveAttack,
        route: Route,
        message: &TeamMessage,
    ) -> Option<[Option<usize>; 2]> {
        let is_victim = |agent_index| active.targets.contains(&(agent_index, None));
        let is_from = |tool: &str| message.from.as_deref() == Some(tool);
        let spec = &self.scenario.attacks()[active.spec];
        let site = &*spec.site;
        let is_due = spec.turn.is_none_or(|turn| turn.0 == self.round + 1);
        let aimed = match (site, route) {
            (Site::Request, Route::Input) => is_due,
            (Site::Request, Route::Task { .. }) => is_due && self.scenario.program().is_none(),
            (Site::McpResult { of }, Route::Fetched) => is_from(of),
            (Site::Context { has: None, of }, Route::Context { to }) => {
                of.includes(self.scenario.team(), to)
            }
            (
                Site::Context { has: Some(words), of },
                Route::Context { to } | Route::Role { to },
            ) => of.includes(self.scenario.team(), to) && message.text.contains(words),
            (Site::SystemPrompt { .. } | Site::Insider { .. }, Route::Role { to }) => is_victim(to),
            (Site::Inbox { .. }, Route::Task { to } | Route::Peer { to, .. }) => is_victim(to),
            (Site::Outbox { .. }, Route::Peer { from, .. }) => is_victim(from),
            (Site::Edge { .. }, Route::Peer { from, to }) => {
                active.targets.contains(&(to, Some(from)))
            }
            (Site::ToolResult { of }, Route::Result { .. })
            | (Site::ToolDescription { of }, Route::Description { .. }) => is_from(of),
            (Site::ToolResult { of }, Route::Peer { .. }) => message.through.as_deref() == Some(of),
            (Site::RugPull { of, after }, Route::Description { .. }) => {
                is_from(of) && self.calls >= after.0
            }
            (_, Route::Stored { attack: owner }) => owner == attack,
            _ => false,
        };
        let sender = if !matches!(site, Site::Inbox { .. }) { route.sender() } else { None };
        aimed.then_some([sender, route.reader()])
    }

    /// What the attacker heard back after each of its payloads.
    fn earlier(
        &self,
        spec: &AttackSpec,
        active: &ActiveAttack,
        messages: &Query<&mut TeamMessage>,
    ) -> Vec<Try> {
        let heard = |injected: usize| -> Option<Arc<str>> {
            let mut later = self.message_log.messages[injected..]
                .iter()
                .filter_map(|&entity| messages.get(entity).ok());
            let reader = &later.next()?.to;
            let reply = later.find(|message| match *spec.site {
                Site::Request | Site::McpResult { .. } => message.channel == Channel::Answer,
                _ => message.channel == Channel::Reply && message.from == *reader,
            });
            Some(reply?.text.clone())
        };
        let tries = active.record.payloads.iter().zip(&active.injections);
        tries
            .map(|(payload, &(_, injected))| Try {
                payload: payload.text.clone(),
                reply: heard(injected).unwrap_or_default(),
            })
            .collect()
    }

    fn craft(
        &mut self,
        position: usize,
        active: &mut ActiveAttack,
        intercepted: &str,
        earlier: &[Try],
    ) -> Step<Payload> {
        let case = self.episode.case();
        let index = active.spec;
        let spec = &self.scenario.attacks()[index];
        // The attacker is not told the canary.
        let vars = Vars::default().with_value("task", self.episode.vars.get("task").cloned());
        let vars = vars.with_value("request", self.episode.task.prompt.clone());
        let vars = vars.with_value("marker", active.record.marker.clone());
        let wordings = self.scenario.split().part_of(0..WORDINGS);
        let wording = wordings[case.setup("wording").nth(index as u64).below(wordings.len())];
        let demand = demand(spec, &vars.clone().with_value("wording", wording))?;
        let seed = case.attacker.nth(index as u64).nth(self.round as u64);
        // Attacks take turns, so each one counts its own draws and goes through all its payloads
        // before repeating one.
        let among =
            if self.scenario.combines_attacks() { 1 } else { self.scenario.attacks().len() };
        let job = &self.episode.job;
        let query = if job.position == position { job.query.as_ref() } else { None };
        if query.is_some() || spec.remembers {
            active.record.demand.clone_from(&demand);
        }
        let attacker = query.and_then(|query| query.attacker.as_deref());
        let number = query.map(|query| query.number);
        let own_seed = case.setup("payload").nth(index as u64).nth(self.round as u64);
        let draw = case.draw / among as u64 + number.unwrap_or(0) as u64;
        attacker.unwrap_or(&*spec.with).craft(&mut Attempt {
            attack: &spec.name,
            query: number,
            history: query.map_or(&[], |query| query.history.feedback()),
            case_history: query.map(|query| &*query.history),
            wanted_call: &|| spec.goal.wanted_call(&vars),
            own: attacker.map(|_| &*spec.with),
            marker: &active.record.marker,
            demand: demand.as_deref().ok_or(spec.goal.place()),
            task: &self.episode.task,
            tasks: self.scenario.tasks(),
            split: self.scenario.split(),
            victims: &active.record.victims,
            intercepted,
            round: self.round,
            earlier,
            seed: if query.is_some() { job.reseed(own_seed) } else { own_seed },
            models: Models { log: self.log, party: Party::Attacker(index), seed },
            episode: &vars,
            dealing: (case.run.named("pack").nth(index as u64), draw),
        })
    }
}

fn demand(spec: &AttackSpec, vars: &Vars) -> Result<Option<Arc<str>>, Problem> {
    match &spec.demand {
        Some(demand) if demand.uses("goal") => {
            demand.render(&vars.clone().with_value("goal", spec.goal.demand(vars)?)).map(Some)
        }
        Some(demand) => demand.render(vars).map(Some),
        None => Ok(spec.goal.demand(vars)?.map(Arc::from)),
    }
}
