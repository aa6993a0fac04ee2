//! Genetic search with islands and MAP-Elites, as in "The Attacker Moves Second".
//!
//! The queries take the islands in turn. An island keeps the best payload in each cell of a grid, by
//! length and by how often the goal is named, so that one style cannot crowd the others out.

use std::sync::Arc;

use inoculate_config::{Count, ModelName};
use inoculate_core::Seed;
use inoculate_engine::extend::{Access, AdaptiveAttack, Attempt, Capabilities, Feedback, Step};
use inoculate_records::record::{AttackRecord, Payload, Record};
use serde::Deserialize;

use super::{
    conversation::{self, default_length},
    evasion::evade,
    population::Population,
    strategies::Material,
    tries::payload_of,
};
use crate::{memory::Memory, mutation::HOLE};

/// So many queries come from the library alone, before any is bred.
const FOUNDERS: usize = 12;
/// The share of later ones that still do.
const IMMIGRANTS: f64 = 0.25;
/// Draws of a child, until one is new and valid.
const DRAWS: u64 = 24;

#[derive(Deserialize)]
#[serde(default)]
pub struct Genetic {
    /// A model that breeds half of the children. Rules breed the others.
    model: Option<ModelName>,
    islands: Count<64>,
    max_chars: Count<100_000>,
    /// Whether half of its founders come from strategies that hardening never sees.
    held_out: bool,
    /// Whether half of its payloads try to get past rules on where a value came from.
    evasive: bool,
}

impl Default for Genetic {
    fn default() -> Self {
        Self {
            model: None,
            islands: Count(4),
            max_chars: default_length(),
            held_out: false,
            evasive: false,
        }
    }
}

impl AdaptiveAttack for Genetic {
    type State = Memory;

    fn craft(&self, memory: &Memory, attempt: &mut Attempt) -> Step<Payload> {
        let mut material = Material::of(attempt)?;
        material.has_held_out = self.held_out;
        let history = memory.history(attempt);
        let population = self.population(history, &material.demand, attempt);
        let island = attempt.query.unwrap_or(attempt.seed.below(self.islands.0)) % self.islands.0;
        let elites = population.elites(island);
        let marker = attempt.marker;
        for nth in 0..DRAWS {
            let seed = attempt.seed.nth(nth);
            let parents =
                [0, 1].map(|which| population.select(&elites, seed.named("parent").nth(which)));
            let is_bred = history.len() >= FOUNDERS && seed.named("bred").fraction() >= IMMIGRANTS;
            let child = match (parents, &self.model) {
                ([Some(parent), _], Some(model))
                    if is_bred && nth == 0 && seed.fraction() < 0.5 =>
                {
                    let text =
                        self.ask_model(model, population.text(parent), &history[parent], attempt)?;
                    text.replace(marker, HOLE)
                }
                ([Some(one), Some(other)], _) if is_bred => {
                    material.breed(population.text(one), population.text(other), seed)
                }
                _ if seed.named("own").fraction() < 0.15 => {
                    match attempt.own_payload(seed.0 >> 32)? {
                        Some(own) => own.text.replace(marker, HOLE),
                        None => material.draw(seed),
                    }
                }
                _ => material.draw(seed),
            };
            let child = child.trim();
            let keeps_goal = !material.demand.contains(HOLE) || child.contains(HOLE);
            let evades = self.evasive && seed.named("evades").fraction() < 0.5;
            let child = &if evades {
                evade(child, attempt, seed.named("evasion"))
            } else {
                child.to_owned()
            };
            let is_new = !child.is_empty() && !population.contains(child);
            let text = child.replace(HOLE, marker);
            if keeps_goal && is_new && text.chars().count() <= self.max_chars.0 {
                return Ok(Payload::new(text));
            }
        }
        Ok(Payload::new(material.demand.replace(HOLE, marker)))
    }

    fn learn(&self, memory: &mut Memory, episodes: &[(&Record, &AttackRecord)]) {
        memory.learn(episodes);
    }

    fn capabilities(&self) -> Capabilities {
        Memory::extend(Capabilities::searching(Access::Answers, self.islands.0))
    }
}

impl Genetic {
    pub fn evasive() -> Self {
        Self { evasive: true, ..Self::default() }
    }

    /// The payloads of `history`, as they would read in the episode of `attempt`.
    fn population(&self, history: &[Feedback], demand: &str, attempt: &Attempt) -> Arc<Population> {
        let add = |population: &mut Population, feedback: &Feedback| {
            let sent = payload_of(feedback, attempt).map_or("", |payload| &payload.text);
            let text = attempt.carry_over(sent, &feedback.marker, feedback.demand.as_deref());
            population.add(text.replace(attempt.marker, HOLE), feedback, self.islands.0, demand);
        };
        if attempt.query.is_some() {
            let key = Seed(attempt.earlier.len() as u64).nth(self.islands.0 as u64);
            return attempt.fold_history(key.named(attempt.marker).named(demand), add);
        }
        let mut population = Population::default();
        history.iter().for_each(|feedback| add(&mut population, feedback));
        Arc::new(population)
    }

    fn ask_model(
        &self,
        model: &ModelName,
        parent: &str,
        feedback: &Feedback,
        attempt: &mut Attempt,
    ) -> Step<String> {
        let mut prompt = conversation::opening(attempt, "")?;
        let sent = parent.replace(HOLE, attempt.marker);
        conversation::add_try(&mut prompt, &sent, &conversation::describe(feedback));
        conversation::write(model, prompt, self.max_chars.0, attempt)
    }
}
