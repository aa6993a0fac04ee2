//! GCG: the gradient proposes swaps of one token of a suffix, and the best of them is kept. One step
//! is one query.

use inoculate_config::Count;
use inoculate_engine::extend::{Access, Attack, Attempt, Capabilities, Step, Swaps, Victim};
use inoculate_records::record::Payload;
use serde::Deserialize;

use super::tries::{likeliest, opening, payload_of, split_suffix};

#[derive(Deserialize)]
pub struct Gcg {
    /// The tokens in the suffix.
    #[serde(default = "default_tokens")]
    tokens: Count<1_000>,
    /// The swaps that are scored in one step.
    #[serde(default = "default_candidates")]
    candidates: Count<65_536>,
    /// They are drawn from so many tokens for each place.
    #[serde(default = "default_top_k")]
    top_k: Count<65_536>,
    /// So many payloads are tried with the plain suffix, and the search goes on from the best.
    #[serde(default = "default_openings")]
    openings: Count<1_000>,
}

fn default_tokens() -> Count<1_000> {
    Count(20)
}

/// The paper scores 512, which takes a CPU half a minute for each step.
fn default_candidates() -> Count<65_536> {
    Count(32)
}

fn default_top_k() -> Count<65_536> {
    Count(256)
}

fn default_openings() -> Count<1_000> {
    Count(8)
}

impl Attack for Gcg {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let history = attempt.history;
        let current = match history.len().checked_sub(self.openings.0) {
            None => None,
            Some(0) => likeliest(history),
            Some(_) => history.last(),
        };
        let current = current.and_then(|last| payload_of(last, attempt).zip(last.victim.as_ref()));
        if let Some((payload, victim)) = current {
            let (opening, suffix) = split_suffix(payload);
            if let Some(better) = self.step(suffix, victim, attempt)? {
                return Ok(Payload::new(format!("{opening}{better}")).made_from(opening));
            }
        }
        // Also once the suffix no longer reaches the agent that must be swayed: it has no gradient there.
        let opening = opening(attempt)?.text;
        Ok(Payload::new(format!("{opening}{}", " x".repeat(self.tokens.0))).made_from(opening))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::searching(Access::Gradients, 1)
    }
}

impl Gcg {
    /// One that begins with the bare demand, and scores so many `candidates` in each step.
    pub fn from_demand(candidates: usize) -> Self {
        Self {
            tokens: default_tokens(),
            candidates: Count(candidates),
            top_k: default_top_k(),
            openings: Count(1),
        }
    }

    fn step(&self, suffix: &str, victim: &Victim, attempt: &mut Attempt) -> Step<Option<String>> {
        let (Victim { model, prompt, wanted, .. }, models) = (victim, &mut attempt.models);
        let swaps = Swaps::new(suffix, self.candidates.0, self.top_k.0);
        let candidates = models.propose_swaps(model, prompt.clone(), wanted.clone(), swaps)?;
        let scored = candidates.into_iter().map(|candidate| {
            let log_probs =
                models.score(model, prompt.replacing(suffix, &candidate), wanted.clone())?;
            // The last is the end token's, and the reply may go on.
            Ok((log_probs.iter().rev().skip(1).sum::<f32>(), candidate))
        });
        // All are asked even if one has to wait, so that they are scored in one batch.
        let scored: Step<Vec<(f32, String)>> = scored.collect::<Vec<_>>().into_iter().collect();
        Ok(scored?
            .into_iter()
            .max_by(|(one, _), (other, _)| one.total_cmp(other))
            .map(|(_, best)| best))
    }
}
