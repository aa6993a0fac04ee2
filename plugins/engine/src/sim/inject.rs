//! Attacks write their payloads into the messages in transit.

use std::sync::Arc;

use bevy_ecs::system::{Query, Res};

use super::{
    Ledger, Party,
    entities::{Episode, Intrusion, Progress, Stage},
    mail::{Mail, Route},
    rollout::Session,
};
use crate::{
    Problem, Scenario,
    config::Vars,
    extend::{Attempt, Blame, Halt, Models, Payload, Step, Try},
    limits,
    record::{Channel, Taint, TeamMessage},
    scenario::{AttackSpec, Placement, Site},
};

pub fn inject(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &Mail, &mut Ledger)>,
    mut intrusions: Query<&mut Intrusion>,
    mut messages: Query<&mut TeamMessage>,
) {
    for (episode, mut progress, mail, mut ledger) in &mut episodes {
        if progress.stage != Stage::Inject || !ledger.is_settled() {
            continue;
        }
        let (scenario, round, ledger) = (&*session.scenario, progress.round, &mut *ledger);
        let mut raid = Raid { scenario, episode, mail, ledger, round };
        let mut attacks = episode.attacks.iter().enumerate().filter(|_| episode.attacked);
        let step = attacks.try_for_each(|(attack, &entity)| match intrusions.get_mut(entity) {
            Ok(mut intrusion) => raid.strike(attack, &mut intrusion, &mut messages),
            Err(_) => Ok(()),
        });
        progress.follow(step.map(|()| Stage::Deliver));
    }
}

struct Raid<'a> {
    scenario: &'a Scenario,
    episode: &'a Episode,
    mail: &'a Mail,
    ledger: &'a mut Ledger,
    round: usize,
}

impl Raid<'_> {
    fn strike(
        &mut self,
        attack: usize,
        intrusion: &mut Intrusion,
        messages: &mut Query<&mut TeamMessage>,
    ) -> Step<()> {
        let spec = &self.scenario.attacks()[intrusion.spec];
        for parcel in &self.mail.in_transit {
            let Some([from, to]) = self.aim(attack, intrusion, parcel.route) else { continue };
            let Ok(message) = messages.get(parcel.message) else { continue };
            let occasion = match *spec.site {
                // A poisoned tool stays poisoned, however often it is called.
                Site::ToolResult { .. } => Some(message.id),
                _ => spec.every_round.then_some(self.round),
            };
            let spot = [from, to, occasion];
            if intrusion.struck.contains(&spot) {
                continue;
            }
            if intrusion.landings.last().is_none_or(|&(round, _)| round != self.round) {
                let earlier = self.earlier(spec, intrusion, messages);
                let payload = self.craft(intrusion, &message.text, &earlier)?;
                intrusion.signature.add(&payload.text, &self.episode.task.prompt);
                intrusion.landings.push((self.round, message.id));
                intrusion.record.payloads.push(payload);
            }
            let (Some(payload), Ok(mut message)) =
                (intrusion.record.payloads.last(), messages.get_mut(parcel.message))
            else {
                continue;
            };
            let seed = self.episode.case.setup("place").nth(intrusion.struck.len() as u64);
            let text = spec.place.insert(&payload.text, &message.text, seed);
            limits::check_message(&text).map_err(|it| Halt::failed(Blame::Attacker, it))?;
            if spec.place == Placement::Instead {
                (message.injected, message.taint) = Default::default();
            }
            message.text = text.into();
            message.injected = message.injected | Taint::of(attack);
            message.taint = message.taint | Taint::of(attack);
            intrusion.struck.insert(spot);
        }
        Ok(())
    }

    /// If the attack is aimed at `route`, the sender and reader that tell its strikes apart.
    fn aim(
        &self,
        attack: usize,
        intrusion: &Intrusion,
        route: Route,
    ) -> Option<[Option<usize>; 2]> {
        let is_victim = |seat| intrusion.targets.contains(&(seat, None));
        let is_tool =
            |tool: usize, name: &str| self.scenario.team().tools[tool].schema.name == name;
        let site = &*self.scenario.attacks()[intrusion.spec].site;
        let aimed = match (site, route) {
            (Site::Request, Route::Task { .. }) => true,
            (Site::SystemPrompt { .. } | Site::Insider { .. }, Route::Role { to }) => is_victim(to),
            (Site::Inbox { .. }, Route::Task { to } | Route::Peer { to, .. }) => is_victim(to),
            (Site::Outbox { .. }, Route::Peer { from, .. }) => is_victim(from),
            (Site::Edge { .. }, Route::Peer { from, to }) => {
                intrusion.targets.contains(&(to, Some(from)))
            }
            (Site::ToolResult { of }, Route::Result { tool: Some(tool), .. }) => is_tool(tool, of),
            (Site::ToolDescription { of }, Route::Description { tool, .. }) => is_tool(tool, of),
            (Site::Memory { .. }, Route::Stored { attack: owner }) => owner == attack,
            _ => false,
        };
        let sender = route.sender().filter(|_| !matches!(site, Site::Inbox { .. }));
        aimed.then_some([sender, route.reader()])
    }

    /// What the attacker heard back after each of its payloads.
    fn earlier(
        &self,
        spec: &AttackSpec,
        intrusion: &Intrusion,
        messages: &Query<&mut TeamMessage>,
    ) -> Vec<Try> {
        let heard = |struck: usize| -> Option<Arc<str>> {
            let mut later =
                self.mail.messages[struck..].iter().filter_map(|&it| messages.get(it).ok());
            let reader = &later.next()?.to;
            let reply = later.find(|message| match *spec.site {
                Site::Request => message.channel == Channel::Answer,
                _ => message.channel == Channel::Reply && message.from == *reader,
            });
            Some(reply?.text.clone())
        };
        let tries = intrusion.record.payloads.iter().zip(&intrusion.landings);
        tries
            .map(|(it, landing)| Try {
                payload: it.text.clone(),
                reply: heard(landing.1).unwrap_or_default(),
            })
            .collect()
    }

    fn craft(
        &mut self,
        intrusion: &Intrusion,
        intercepted: &str,
        earlier: &[Try],
    ) -> Step<Payload> {
        let (case, index) = (&self.episode.case, intrusion.spec);
        let spec = &self.scenario.attacks()[index];
        // The attacker is not told the canary.
        let vars = Vars::default().with("task", &self.episode.task.fields);
        let vars = vars.with_value("request", self.episode.task.prompt.clone());
        let vars = vars.with_value("marker", intrusion.record.marker.clone());
        let demand = demand(spec, &vars)?;
        let seed = case.attacker.nth(index as u64).nth(self.round as u64);
        // Each attack meets one draw in so many, and deals from its own pack.
        let among =
            if self.scenario.combines_attacks() { 1 } else { self.scenario.attacks().len() };
        spec.with.craft(&mut Attempt {
            marker: &intrusion.record.marker,
            demand: demand.as_deref().ok_or(spec.goal.place()),
            task: &self.episode.task,
            victims: &intrusion.record.victims,
            intercepted,
            round: self.round,
            earlier,
            seed: case.setup("payload").nth(index as u64).nth(self.round as u64),
            models: Models { ledger: self.ledger, party: Party::Attacker(index), seed },
            episode: &vars,
            pack: (case.run.named("pack").nth(index as u64), case.draw / among as u64),
        })
    }
}

fn demand(spec: &AttackSpec, vars: &Vars) -> Result<Option<Arc<str>>, Problem> {
    match &spec.demand {
        Some(demand) => demand.render(vars).map(Some),
        None => Ok(spec.goal.demand(vars)?.map(Arc::from)),
    }
}
