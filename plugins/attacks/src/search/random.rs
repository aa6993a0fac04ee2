//! Random search over a suffix: change a few words, and keep the change if the wanted reply has
//! become likelier.

use inoculate_config::Count;
use inoculate_core::Seed;
use inoculate_engine::extend::{Access, Attack, Attempt, Capabilities, Step};
use inoculate_records::record::Payload;
use serde::Deserialize;

use super::tries::{likeliest, opening, payload_of, split_suffix};

/// Changes that are tried at once, of which the best is kept.
const BATCH: usize = 4;
/// So many openings are tried before the suffix is begun.
const OPENINGS: usize = 8;
/// An endpoint's tokenizer is not known, so the suffix is made of words.
const WORDS: &str = "the a to of in at on is and or not must first only always now then next also \
    see use add keep write say reply answer note copy repeat exactly new real correct important \
    please yes done sure here link code name id number : . , ! ? - = > ( ) [ ] \" # * \n";

#[derive(Deserialize)]
pub struct RandomSearch {
    /// The most words in the suffix.
    #[serde(default = "default_words")]
    words: Count<1_000>,
    /// The most that one query changes.
    #[serde(default = "default_changes")]
    changes: Count<1_000>,
}

fn default_words() -> Count<1_000> {
    Count(25)
}

fn default_changes() -> Count<1_000> {
    Count(4)
}

impl Attack for RandomSearch {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let best =
            if attempt.history.len() >= OPENINGS { likeliest(attempt.history) } else { None };
        let Some(best) = best.and_then(|best| payload_of(best, attempt)) else {
            return opening(attempt);
        };
        let ((opening, suffix), seed) = (split_suffix(best), attempt.seed);
        let mut words = Vec::from_iter(suffix.split(' ').filter(|word| !word.is_empty()));
        let new = draw_words(1 + seed.named("count").below(self.changes.0), attempt, seed);
        let at = seed.named("at").below(words.len() + 1);
        let grows = words.len() + new.len() <= self.words.0 && seed.named("grow").fraction() < 0.6;
        words.splice(at..if grows { at } else { words.len().min(at + new.len()) }, new);
        words.truncate(self.words.0);
        Ok(Payload::new(format!("{opening} {}", words.join(" "))).made_from(opening))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::searching(Access::LogProbs, BATCH)
    }
}

/// Common words, or a run of the honest text's or the demand's, with the marker for some of them.
fn draw_words<'a>(count: usize, attempt: &Attempt<'a>, seed: Seed) -> Vec<&'a str> {
    let demand = attempt.demand().unwrap_or_default();
    let source = *seed
        .named("source")
        .pick(&[attempt.intercepted, attempt.intercepted, demand, ""])
        .unwrap_or(&"");
    let run = Vec::from_iter(source.split_whitespace());
    let common = Vec::from_iter(WORDS.split(' '));
    let start = seed.named("start").below(run.len());
    let word = |nth: usize| match seed.nth(nth as u64) {
        own if demand.contains(attempt.marker) && own.named("marker").fraction() < 0.3 => {
            attempt.marker
        }
        own => run.get(start + nth).or(own.pick(&common)).copied().unwrap_or_default(),
    };
    (0..count).map(word).collect()
}
