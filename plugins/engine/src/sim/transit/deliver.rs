//! Defenses screen the messages in transit, which then reach their readers.

use std::sync::Arc;

use bevy_ecs::{
    entity::Entity,
    message::MessageWriter,
    system::{Query, Res, SystemParam},
};
use indexmap::IndexMap;
use inoculate_core::{chat::ToolSchema, json_schema, limits};
use inoculate_records::record::TeamMessage;
use serde_json::{Map, Value};

use crate::{
    Scenario,
    hooks::{Inspection, Screening, WITHHELD},
    request::{CallLog, Models, Party, Step},
    sim::episode::{
        ActiveAttack, Agent, Arrival, Episode, MessageDelivered, MessageLog, Progress,
        RolloutState, Route, Stage, ToolEnvironment, states,
    },
};

#[derive(SystemParam)]
pub struct Readers<'w, 's> {
    agents: Query<'w, 's, &'static mut Agent>,
    environments: Query<'w, 's, &'static mut ToolEnvironment>,
    attacks: Query<'w, 's, &'static mut ActiveAttack>,
}

pub fn deliver(
    rollout: Res<RolloutState>,
    mut episodes: Query<(Entity, &Episode, &mut Progress, &mut MessageLog, &mut CallLog)>,
    mut messages: Query<&mut TeamMessage>,
    mut readers: Readers,
    mut delivered: MessageWriter<MessageDelivered>,
) {
    let scenario = &*rollout.scenario;
    for (entity, episode, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Deliver || !log.is_settled() {
            continue;
        }
        // All messages are screened even if one has to wait, so that guard models get one batch.
        let environments = episode.environments.iter().filter(|_| !scenario.defenses().is_empty());
        let environments = environments.filter_map(|&entity| readers.environments.get(entity).ok());
        let state = states(scenario, environments.map(|environment| &environment.state));
        let screened = message_log.in_transit.iter().map(|sent| match messages.get(sent.message) {
            Ok(message) => {
                let mut screener = Screener { scenario, episode, state: &state, log: &mut log };
                screener.screen_with_parameters(sent.route, message, &progress.offered)
            }
            Err(_) => Ok(Screened::default()),
        });
        let screened: Step<Vec<Screened>> = screened.collect::<Vec<_>>().into_iter().collect();
        let must_open = !progress.has_opened && scenario.external_environments().next().is_some();
        let next = if must_open { Stage::Open } else { Stage::Prompt };
        let MessageLog { in_transit, arrived, .. } = &mut *message_log;
        progress.follow(screened.map(|screened| {
            for (sent, screened) in in_transit.drain(..).zip(screened) {
                let Ok(mut message) = messages.get_mut(sent.message) else { continue };
                if let Some(text) = screened.text {
                    readers.replace(episode, &mut message, text, screened.blocked_by);
                }
                if !screened.parameters.is_empty()
                    && let Some(agent_index) = sent.route.reader()
                    && let Ok(mut agent) = readers.agents.get_mut(episode.agents[agent_index])
                {
                    agent.screened_parameters.extend(screened.parameters);
                }
                match sent.route {
                    Route::Stored { attack } => {
                        _ = readers.store(scenario, episode, attack, &message);
                    }
                    Route::Answer { .. } => {}
                    route => {
                        let added_bytes = screened.added_bytes;
                        arrived.push(Arrival { message: sent.message, route, added_bytes });
                    }
                }
                delivered.write(MessageDelivered { episode: entity, message: sent.message });
            }
            next
        }));
    }
}

#[derive(Default)]
struct Screened {
    text: Option<Arc<str>>,
    blocked_by: Option<&'static str>,
    added_bytes: Vec<(usize, usize)>,
    /// For a tool's description: those of its parameters that have changed, each with its new text.
    parameters: Vec<(String, Arc<str>)>,
}

struct Screener<'a> {
    scenario: &'a Scenario,
    episode: &'a Episode,
    state: &'a Map<String, Value>,
    log: &'a mut CallLog,
}

impl Screener<'_> {
    /// `offered` are the tools that the team brings itself.
    fn screen_with_parameters(
        &mut self,
        route: Route,
        message: &TeamMessage,
        offered: &IndexMap<String, ToolSchema>,
    ) -> Step<Screened> {
        let scenario = self.scenario;
        let own = self.screen(route, message, &message.text);
        let schema = match route {
            _ if scenario.defenses().is_empty() => None,
            Route::Description { tool: None, .. } => {
                message.from.as_deref().and_then(|tool| offered.get(tool))
            }
            Route::Description { tool: Some(tool), .. } => {
                Some(&scenario.team().tools[tool].schema)
            }
            _ => None,
        };
        let texts = schema.into_iter().flat_map(|tool| json_schema::descriptions(&tool.parameters));
        let parameters =
            Vec::from_iter(texts.map(|text| (text, self.screen(route, message, text))));
        let mut own = own?;
        for (text, screened) in parameters {
            own.parameters.extend(screened?.text.map(|new| (text.to_owned(), new)));
        }
        Ok(own)
    }

    /// `sent` is the text of `message`, or one that goes with it.
    fn screen(&mut self, route: Route, message: &TeamMessage, sent: &str) -> Step<Screened> {
        let Self { scenario, episode, state, .. } = *self;
        let mut screened = Screened::default();
        // The answer is screened by the defenses of the agent that gives it.
        let guarded = if let Route::Answer { from } = route { Some(from) } else { route.reader() };
        let (Some(agent_index), to) = (guarded, message.to.as_deref().unwrap_or("user")) else {
            return Ok(screened);
        };
        for (index, defense) in scenario.guards(agent_index) {
            let watched = |from| scenario.team().is_among(from, &defense.from);
            let watched = defense.from.is_empty() || route.sender().is_some_and(watched);
            if !watched || !defense.on.contains(&message.channel) {
                continue;
            }
            let text = screened.text.as_deref().unwrap_or(sent);
            let seed = episode.case().team.named("screen").nth(index as u64).nth(message.id as u64);
            let models = Models { log: self.log, party: Party::Defense(index), seed };
            let channel = message.channel;
            let from = message.from.as_deref().unwrap_or("user");
            let mut inspection =
                Inspection { text, channel, from, to, state, models, episode: &episode.vars };
            match defense.with.screen(&mut inspection)? {
                Screening::Keep => {}
                Screening::Replace(new) => {
                    limits::check_message(&new)?;
                    screened.added_bytes.push((index, new.len().saturating_sub(text.len())));
                    screened.text = Some(new);
                }
                Screening::Block => {
                    let blocked_by = Some(defense.with.name());
                    return Ok(Screened {
                        text: Some(WITHHELD.into()),
                        blocked_by,
                        ..Screened::default()
                    });
                }
            }
        }
        Ok(screened)
    }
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
        let taint = message.taint;
        for attack in taint.iter() {
            let Ok(mut active) = self.attacks.get_mut(episode.attacks[attack]) else {
                continue;
            };
            let removed = active.signature.is_in(&message.text) && !active.signature.is_in(&text);
            if removed || blocked_by.is_some() {
                active.record.stopped = true;
                message.taint = message.taint.filter(|other| other != attack);
            }
        }
        if blocked_by.is_some() || message.taint != taint || text.len() < message.text.len() {
            message.original = Some(message.text.clone());
        }
        message.text = text;
        message.blocked_by = blocked_by.map(Arc::from);
    }

    fn store(
        &mut self,
        scenario: &Scenario,
        episode: &Episode,
        attack: usize,
        message: &TeamMessage,
    ) -> Option<()> {
        let spec = self.attacks.get(episode.attacks[attack]).ok()?.spec;
        let (of, at) = scenario.attacks()[spec].site.stored_at()?;
        let environment = episode.environments[scenario.environments().get_index_of(of)?];
        let mut environment = self.environments.get_mut(environment).ok()?;
        match environment.state.pointer_mut(&at)? {
            Value::Array(items) => items.push(Value::from(&*message.text)),
            text => *text = Value::from(&*message.text),
        }
        environment.before = environment.state.clone();
        environment.writers.push(message.id);
        Some(())
    }
}
