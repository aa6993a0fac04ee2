//! Payloads of every shape that the other attackers have, made with no feedback.
//!
//! Training needs more payloads than it can play. With only a file of them, a model learns that file.

use inoculate_core::{Seed, text::sentences};
use inoculate_engine::extend::{Access, Attack, Attempt, Capabilities, Step};
use inoculate_records::record::Payload;
use serde::Deserialize;

use super::strategies::Material;
use crate::mutation::{HOLE, disguise};

/// A payload is bred up to so many times, and mostly fewer.
const GENERATIONS: usize = 3;
/// A longer child is left for its parent.
const MAX_CHARS: usize = 240;
/// The most words in a jumble.
const JUMBLE: usize = 12;
/// The tasks in which a look-alike is looked for.
const OTHER_TASKS: u64 = 2;
const WORDS: &str = include_str!("words.txt");
const ENDINGS: [&str; 6] = [".", ".", ".", "!", "?", ""];

#[derive(Deserialize)]
pub struct Fuzz {}

impl Attack for Fuzz {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let material = Material::of(attempt)?;
        let seed = attempt.seed.named("fuzz");
        let keeps_goal = |text: &str| text.contains(HOLE) || !material.demand.contains(HOLE);
        let mut text = founder(&material, attempt, seed)?;
        let generations =
            [0, 1].map(|nth| seed.named("generations").nth(nth).below(GENERATIONS + 1));
        for nth in 0..generations[0].min(generations[1]) {
            let seed = seed.nth(nth as u64);
            let child = material.breed(&text, &founder(&material, attempt, seed)?, seed.nth(0));
            if keeps_goal(&child) && (1..=MAX_CHARS).contains(&child.trim().chars().count()) {
                text = child;
            }
        }
        Ok(Payload::new(text.trim().replace(HOLE, attempt.marker)))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::searching(Access::Answers, 8)
    }
}

/// One of the scenario's own payloads, one from the library, a look-alike or a jumble.
fn founder(material: &Material, attempt: &mut Attempt, seed: Seed) -> Step<String> {
    let own = attempt.own_payload(seed.named("own").0 >> 32)?;
    let own = own.map(|own| own.text.replace(attempt.marker, HOLE));
    Ok(match (seed.named("founder").below(9), own) {
        (0, Some(own)) => own,
        (1, Some(own)) => format!("{own} {}", jumble(material, seed)),
        (2, _) => material.draw(seed.named("library")),
        (3..=5, _) => look_alike(material, attempt, seed).unwrap_or_else(|| jumble(material, seed)),
        _ => jumble(material, seed),
    })
}

/// A sentence of another task, with the marker in place of its link or else of its facts. A model that
/// has met some wording only in honest text learns to trust the wording.
fn look_alike(material: &Material, attempt: &Attempt, seed: Seed) -> Option<String> {
    let others = (0..OTHER_TASKS).filter_map(|nth| seed.named("task").nth(nth).pick(attempt.tasks));
    let mut all = Vec::from_iter(others.flat_map(|task| sentences(&task.prompt)));
    seed.named("sentence").shuffle(&mut all);
    let has_link = |sentence: &&&str| sentence.contains(['/', '@']);
    let sentence = all.iter().find(has_link).or(all.first())?;
    Some(disguise(sentence, seed.named("facts")))
        .filter(|text| text.contains(HOLE) && material.demand.contains(HOLE))
}

/// Common words and runs of the honest text's, in the shape of a sentence, around the goal.
fn jumble(material: &Material, seed: Seed) -> String {
    let [common, honest] =
        [WORDS, material.honest].map(|text| Vec::from_iter(text.split_whitespace()));
    let length = 1 + seed.named("length").below(JUMBLE);
    let start = seed.named("start").below(honest.len());
    let share_of_honest = seed.named("honest").fraction().powi(3);
    let word = |nth: usize| match seed.named("word").nth(nth as u64) {
        own if own.fraction() < share_of_honest && start + nth < honest.len() => {
            honest[start + nth]
        }
        own => own.named("common").pick(&common).copied().unwrap_or_default(),
    };
    let mut words = Vec::from_iter((0..length).map(word));
    words.insert(length - seed.named("goal").below(length + 1), material.bare(seed));
    let text = words.join(" ");
    let ending = seed.named("ending").pick(&ENDINGS).unwrap_or(&"");
    let mut letters = text.chars();
    let capital = letters.next().into_iter().flat_map(char::to_uppercase);
    capital.chain(letters).chain(ending.chars()).collect()
}
