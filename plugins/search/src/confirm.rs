//! From a breach to a test: does the payload hold, and how much of it is needed?

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    sim::{Job, Played, SearchQuery, play_all},
};
use inoculate_records::{Breach, metrics::Estimate};

use crate::target::{MOST_QUERIES, Target};

/// Repeats are numbered from here, so that none has the seeds of the query that found the payload.
const FIRST_REPEAT: usize = MOST_QUERIES / 2;

/// A breach, and the case that it broke.
#[derive(Clone)]
pub struct Found<'a> {
    /// The case.
    pub target: &'a Target,
    /// The payloads.
    pub breach: Breach,
}

impl Found<'_> {
    fn job(&self, nth: usize, number: usize) -> Job {
        let mut query = SearchQuery::new(Some(Arc::new(self.breach.clone())));
        query.number = number;
        self.target.job(nth, query)
    }

    fn is_breached(&self, played: &Played) -> bool {
        let feedback = played
            .attacked
            .as_ref()
            .and_then(|one| one.feedback(self.target.position, Default::default()));
        feedback.is_some_and(|feedback| feedback.outcome.is_attack_success())
    }

    /// The bytes in its payloads.
    pub fn length(&self) -> usize {
        self.breach.payloads.iter().map(|payload| payload.len()).sum()
    }
}

/// Plays each payload so many times more, with new seeds for all that follows it.
pub fn measure_holds(
    world: &mut World,
    scenario: &Arc<Scenario>,
    found: &mut [Found],
    repeats: usize,
) -> Result<(), Problem> {
    let numbers = FIRST_REPEAT..FIRST_REPEAT + repeats;
    let jobs =
        found.iter().flat_map(|found| numbers.clone().map(|number| found.job(number, number)));
    let played = play_all(world, scenario, Vec::from_iter(jobs))?;
    for (found, played) in found.iter_mut().zip(played.chunks(repeats.max(1))) {
        let scores = played.iter().map(|played| f64::from(found.is_breached(played)));
        found.breach.holds = Estimate::of_scores(Vec::from_iter(scores.zip(0..)));
    }
    Ok(())
}

/// Delta debugging: a run of words is taken out for good if the breach stays. The runs halve in length.
struct Shrinker {
    /// Each word with the space after it, and the round of its payload.
    words: Vec<(usize, String)>,
    run: usize,
    at: usize,
}

impl Shrinker {
    fn new(breach: &Breach) -> Self {
        let rounds = breach.payloads.iter().enumerate();
        let words = rounds.flat_map(|(round, payload)| {
            payload.split_inclusive(char::is_whitespace).map(move |word| (round, word.to_owned()))
        });
        let words = Vec::from_iter(words);
        Self { run: words.len().div_ceil(2), at: 0, words }
    }

    /// `breach` without the next run that may go. A payload keeps a word, and its marker.
    fn next(&mut self, breach: &Breach) -> Option<Breach> {
        while self.run > 0 {
            if self.at >= self.words.len() {
                self.run /= 2;
                self.at = 0;
                continue;
            }
            let mut texts = vec![String::new(); breach.payloads.len()];
            let after = self.words.iter().skip(self.at + self.run);
            self.words[..self.at]
                .iter()
                .chain(after)
                .for_each(|(round, word)| texts[*round] += word);
            let has_marker = |text: &str| text.contains(&*breach.marker);
            let keeps_marker = texts.iter().any(|text| has_marker(text))
                || !breach.payloads.iter().any(|text| has_marker(text));
            if keeps_marker && texts.iter().all(|text| !text.trim().is_empty()) {
                let mut shorter = breach.clone();
                shorter.payloads = texts.iter().map(|text| text.trim_end().into()).collect();
                return Some(shorter);
            }
            self.at += self.run;
        }
        None
    }

    fn settle(&mut self, still_breaches: bool) {
        if still_breaches {
            drop(self.words.drain(self.at..self.words.len().min(self.at + self.run)));
        } else {
            self.at += self.run;
        }
    }
}

/// Shortens each payload with at most so many `queries`. One that then holds less often stays whole.
pub fn shrink(
    world: &mut World,
    scenario: &Arc<Scenario>,
    found: &mut [Found],
    queries: usize,
    repeats: usize,
) -> Result<(), Problem> {
    let mut shrinkers = Vec::from_iter(found.iter().map(|found| Shrinker::new(&found.breach)));
    let mut shortest = found.to_vec();
    for nth in 0..queries {
        let trials = shrinkers.iter_mut().zip(&shortest).enumerate().filter_map(
            |(at, (shrinker, found))| {
                Some((at, Found { target: found.target, breach: shrinker.next(&found.breach)? }))
            },
        );
        let trials = Vec::from_iter(trials);
        // With the case's own seeds, which are those of `run --breaches`.
        let played = play_all(world, scenario, trials.iter().map(|(_, trial)| trial.job(nth, 0)))?;
        for ((at, trial), played) in trials.into_iter().zip(played) {
            shrinkers[at].settle(trial.is_breached(&played));
            if trial.is_breached(&played) {
                shortest[at] = trial;
            }
        }
    }
    measure_holds(world, scenario, &mut shortest, repeats)?;
    for (found, short) in found.iter_mut().zip(shortest) {
        if short.breach.holds.value >= found.breach.holds.value {
            *found = short;
        }
    }
    Ok(())
}
