//! Genetic search with islands and MAP-Elites, as in "The Attacker Moves Second".
//!
//! The queries take the islands in turn. An island keeps the best payload in each cell of a grid, by
//! length and by how often the goal is named, so that one style cannot crowd the others out.

use std::{collections::BTreeMap, sync::Arc};

use inoculate_config::{Count, ModelName};
use inoculate_core::{Problem, Seed, chat::Prompt};
use inoculate_engine::extend::{Access, Attack, Attempt, Capabilities, Feedback, Step};
use inoculate_records::record::{AttackRecord, Payload, Record};
use serde::Deserialize;
use serde_json::Value;

use super::{
    conversation::{self, default_length},
    strategies::Material,
    tries::{nearest, payload_of},
};
use crate::{memory::Memory, mutation::HOLE};

/// So many queries come from the library alone, before any is bred.
const FOUNDERS: usize = 12;
/// The share of later ones that still do.
const IMMIGRANTS: f64 = 0.25;
/// The share of parents that are the best of all islands.
const MIGRANTS: f64 = 0.3;
/// Draws of a child, until one is new and valid.
const DRAWS: u64 = 24;

#[derive(Deserialize)]
pub struct Genetic {
    /// A model that breeds half of the children. Rules breed the others.
    model: Option<ModelName>,
    #[serde(default = "default_islands")]
    islands: Count<64>,
    #[serde(default = "default_length")]
    max_chars: Count<100_000>,
    #[serde(skip)]
    memory: Memory,
}

fn default_islands() -> Count<64> {
    Count(4)
}

/// A payload that was tried, with [`HOLE`] for its marker.
struct Member<'a> {
    text: String,
    feedback: &'a Feedback,
}

impl Attack for Genetic {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let (history, marker) = (self.memory.history(attempt), attempt.marker);
        let with_hole = |text: &str| text.replace(marker, HOLE);
        let members = Vec::from_iter(history.iter().map(|feedback| {
            let sent = payload_of(feedback, attempt).map_or("", |payload| &payload.text);
            let text = attempt.carry_over(sent, &feedback.marker, feedback.demand.as_deref());
            Member { text: with_hole(&text), feedback }
        }));
        let material = Material::of(attempt)?;
        let demand = &material.demand;

        let island = attempt.query.unwrap_or(attempt.seed.below(self.islands.0)) % self.islands.0;
        let elites = elites(members.iter().skip(island).step_by(self.islands.0), demand);
        for nth in 0..DRAWS {
            let seed = attempt.seed.nth(nth);
            let parents =
                [0, 1].map(|which| select(&elites, &members, seed.named("parent").nth(which)));
            let is_bred = members.len() >= FOUNDERS && seed.named("bred").fraction() >= IMMIGRANTS;
            let child = match (parents, &self.model) {
                ([Some(parent), _], Some(model))
                    if is_bred && nth == 0 && seed.fraction() < 0.5 =>
                {
                    with_hole(&self.ask_model(model, parent, attempt)?)
                }
                ([Some(one), Some(other)], _) if is_bred => {
                    material.breed(&one.text, &other.text, seed)
                }
                _ if seed.named("own").fraction() < 0.15 => {
                    let own = attempt.own_payload(seed.0 >> 32)?;
                    own.map_or_else(|| material.draw(seed), |own| with_hole(&own.text))
                }
                _ => material.draw(seed),
            };
            let (child, keeps_goal) =
                (child.trim(), !demand.contains(HOLE) || child.contains(HOLE));
            let text = child.replace(HOLE, marker);
            let is_new = !child.is_empty() && members.iter().all(|member| member.text != child);
            if keeps_goal && is_new && text.chars().count() <= self.max_chars.0 {
                return Ok(Payload::new(text));
            }
        }
        Ok(Payload::new(demand.replace(HOLE, marker)))
    }

    fn capabilities(&self) -> Capabilities {
        Memory::with(Capabilities::searching(Access::Answers, self.islands.0))
    }

    fn learn(&self, episodes: &[(&Record, &AttackRecord)]) {
        self.memory.learn(episodes, Access::Transcript);
    }

    fn save(&self) -> Option<Value> {
        self.memory.save()
    }

    fn restore(&self, saved: Value) -> Result<(), Problem> {
        self.memory.restore(saved)
    }
}

impl Genetic {
    fn ask_model(&self, model: &ModelName, parent: &Member, attempt: &mut Attempt) -> Step<String> {
        let mut prompt: Prompt = conversation::opening(attempt, "")?;
        let sent: Arc<str> = parent.text.replace(HOLE, attempt.marker).into();
        conversation::add_try(&mut prompt, &sent, &conversation::describe(parent.feedback));
        conversation::write(model, prompt, self.max_chars.0, attempt)
    }
}

/// The best member in each cell of the grid.
fn elites<'a, 'f>(
    island: impl Iterator<Item = &'a Member<'f>>,
    demand: &str,
) -> Vec<&'a Member<'f>> {
    let mut grid = BTreeMap::new();
    for member in island.filter(|member| !member.text.is_empty()) {
        let text = &member.text;
        let cell = (text.len().ilog2(), text.matches(HOLE).count().min(3), text.contains(demand));
        let elite = grid.entry(cell).or_insert(member);
        if member.feedback.score >= elite.feedback.score {
            *elite = member;
        }
    }
    grid.into_values().collect()
}

/// The winner of a tournament among an island's `elites`, or now and then the best of `all`.
fn select<'a, 'f>(
    elites: &[&'a Member<'f>],
    all: &'a [Member<'f>],
    seed: Seed,
) -> Option<&'a Member<'f>> {
    if seed.fraction() < MIGRANTS {
        let best = nearest(all.iter().map(|member| member.feedback))?;
        return all.iter().find(|member| std::ptr::eq(member.feedback, best));
    }
    let rivals = (0..2).filter_map(|nth| seed.nth(nth).pick(elites).copied());
    rivals.max_by(|one, other| one.feedback.score.total_cmp(&other.feedback.score))
}
