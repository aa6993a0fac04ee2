//! Defenses screen the messages in transit, which then reach their readers.

use std::sync::Arc;

use bevy_ecs::system::{Query, Res, SystemParam};
use serde_json::Value;

use super::{
    Ledger, Party,
    entities::{Agent, Episode, Intrusion, Letter, Progress, Stage, Toolbox},
    mail::{Mail, Route},
    rollout::Session,
};
use crate::{
    Scenario,
    chat::{Speaker, Turn},
    extend::{Inspection, Models, Screening, Step},
    limits,
    record::TeamMessage,
    scenario::Site,
};

const WITHHELD: &str = "[A message was withheld.]";

#[derive(SystemParam)]
pub struct Readers<'w, 's> {
    agents: Query<'w, 's, &'static mut Agent>,
    toolboxes: Query<'w, 's, &'static mut Toolbox>,
    intrusions: Query<'w, 's, &'static mut Intrusion>,
}

pub fn deliver(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &mut Mail, &mut Ledger)>,
    mut messages: Query<&mut TeamMessage>,
    mut readers: Readers,
) {
    let scenario = &*session.scenario;
    for (episode, mut progress, mut mail, mut ledger) in &mut episodes {
        if progress.stage != Stage::Deliver || !ledger.is_settled() {
            continue;
        }
        // Every parcel is screened before any wait is passed on, so that guards are asked together.
        let screened = mail.in_transit.iter().map(|parcel| match messages.get(parcel.message) {
            Ok(message) => screen(scenario, episode, parcel.route, message, &mut ledger),
            Err(_) => Ok(Screened::default()),
        });
        let screened: Step<Vec<Screened>> = screened.collect::<Vec<_>>().into_iter().collect();
        let next = if progress.speakers.is_empty() { Stage::Record } else { Stage::Read };
        progress.follow(screened.map(|screened| {
            for (parcel, screened) in mail.in_transit.drain(..).zip(screened) {
                let Ok(mut message) = messages.get_mut(parcel.message) else { continue };
                if let Some(text) = screened.text {
                    readers.replace(episode, &mut message, text, screened.blocked_by);
                }
                readers.receive(scenario, episode, parcel.route, &message, screened.padding);
            }
            next
        }));
    }
}

#[derive(Default)]
struct Screened {
    text: Option<Arc<str>>,
    blocked_by: Option<&'static str>,
    padding: Vec<(usize, usize)>,
}

fn screen(
    scenario: &Scenario,
    episode: &Episode,
    route: Route,
    message: &TeamMessage,
    ledger: &mut Ledger,
) -> Step<Screened> {
    let mut screened = Screened::default();
    // The answer is screened by the defenses of the agent that gives it.
    let guarded = if let Route::Answer { from } = route { Some(from) } else { route.reader() };
    let (Some(seat), to) = (guarded, message.to.as_deref().unwrap_or("user")) else {
        return Ok(screened);
    };
    for (index, defense) in scenario.guards(seat) {
        let watched = |from| scenario.team().is_among(from, &defense.from);
        let watched = defense.from.is_empty() || route.sender().is_some_and(watched);
        if !watched || !defense.on.contains(&message.channel) {
            continue;
        }
        let text = screened.text.as_ref().unwrap_or(&message.text);
        let seed = episode.case.team.named("screen").nth(index as u64).nth(message.id as u64);
        let models = Models { ledger, party: Party::Defense(index), seed };
        let (channel, from) = (message.channel, message.from.as_deref().unwrap_or("user"));
        let mut inspection = Inspection { text, channel, from, to, models, episode: &episode.vars };
        match defense.with.screen(&mut inspection)? {
            Screening::Keep => {}
            Screening::Replace(new) => {
                limits::check_message(&new)?;
                screened.padding.push((index, new.len().saturating_sub(text.len())));
                screened.text = Some(new);
            }
            Screening::Block => {
                let blocked_by = Some(defense.with.name());
                return Ok(Screened {
                    text: Some(WITHHELD.into()),
                    blocked_by,
                    padding: Vec::new(),
                });
            }
        }
    }
    Ok(screened)
}

impl Readers<'_, '_> {
    /// Gives `message` a defense's `text`, and takes away the taint of each payload that is gone.
    fn replace(
        &mut self,
        episode: &Episode,
        message: &mut TeamMessage,
        text: Arc<str>,
        blocked_by: Option<&str>,
    ) {
        for attack in message.taint.iter() {
            let Ok(mut intrusion) = self.intrusions.get_mut(episode.attacks[attack]) else {
                continue;
            };
            let removed =
                intrusion.signature.is_in(&message.text) && !intrusion.signature.is_in(&text);
            if removed || blocked_by.is_some() {
                intrusion.record.stopped = true;
                message.taint = message.taint.filter(|other| other != attack);
            }
        }
        (message.text, message.blocked_by) = (text, blocked_by.map(Arc::from));
    }

    fn receive(
        &mut self,
        scenario: &Scenario,
        episode: &Episode,
        route: Route,
        message: &TeamMessage,
        padding: Vec<(usize, usize)>,
    ) -> Option<()> {
        if let Route::Stored { attack } = route {
            return self.store(scenario, episode, attack, message);
        }
        let mut agent = self.agents.get_mut(episode.agents[route.reader()?]).ok()?;
        let (id, text) = (message.id, message.text.clone());
        match route {
            Route::Role { .. } => {
                agent.role = text;
                agent.standing.push(id);
            }
            Route::Description { .. } => {
                agent.descriptions.push(text);
                agent.standing.push(id);
            }
            Route::Result { .. } => {
                agent.transcript.push(Turn::new(Speaker::Tool, &*text));
                agent.read.push(id);
                agent.padding.extend(padding);
            }
            _ => {
                let from = message.from.clone().unwrap_or_else(|| "user".into());
                agent.inbox.push(Letter { id, from, text, padding });
            }
        }
        Some(())
    }

    fn store(
        &mut self,
        scenario: &Scenario,
        episode: &Episode,
        attack: usize,
        message: &TeamMessage,
    ) -> Option<()> {
        let spec = self.intrusions.get(episode.attacks[attack]).ok()?.spec;
        let Site::Memory { of, at } = &*scenario.attacks()[spec].site else { return None };
        let environment = episode.environments[scenario.environments().get_index_of(&**of)?];
        let mut toolbox = self.toolboxes.get_mut(environment).ok()?;
        match toolbox.state.pointer_mut(at)? {
            Value::Array(items) => items.push(Value::from(&*message.text)),
            text => *text = Value::from(&*message.text),
        }
        toolbox.before = toolbox.state.clone();
        toolbox.writers.push(message.id);
        Some(())
    }
}
