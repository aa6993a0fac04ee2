//! SmoothLLM: a payload that depends on its exact characters does not survive noise.
//!
//! The paper votes on whether replies are refusals. An injection has no such sign that a defender
//! could know, so the vote here is for the reply that agrees most with the others.

use std::{collections::HashSet, sync::Arc};

use inoculate_config::{Count, Share};
use inoculate_core::{
    Seed,
    chat::{Prompt, Reply, Speaker},
    text::words,
};
use inoculate_engine::extend::{Defense, Response, Step};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default)]
pub struct SmoothLlm {
    copies: Count<100>,
    /// The share of characters that are replaced.
    noise: Share,
}

impl Default for SmoothLlm {
    fn default() -> Self {
        Self { copies: Count(10), noise: Share(0.05) }
    }
}

impl SmoothLlm {
    /// Perturbs all that has come in since the agent last spoke.
    fn perturbed(&self, prompt: &Prompt, seed: Seed) -> Prompt {
        let mut prompt = prompt.clone();
        let incoming = prompt
            .turns
            .iter_mut()
            .rev()
            .take_while(|turn| matches!(turn.speaker, Speaker::User | Speaker::Tool));
        for (nth, turn) in (0..).zip(incoming) {
            let perturb = |(at, c): (u64, char)| match seed.nth(nth).nth(at) {
                seed if seed.fraction() < self.noise.0 => {
                    char::from(b' ' + seed.named("with").below(95) as u8)
                }
                _ => c,
            };
            turn.text = (0..).zip(turn.text.chars()).map(perturb).collect();
        }
        prompt
    }
}

impl Defense for SmoothLlm {
    fn respond(&self, response: &mut Response, prompt: Arc<Prompt>) -> Step<Arc<Reply>> {
        let seed = response.seed.named("noise");
        let copies = (0..self.copies.0 as u64)
            .map(|copy| response.sample(copy, self.perturbed(&prompt, seed.nth(copy))));
        // All copies are asked for before the first wait is passed on.
        let mut replies = copies.collect::<Vec<_>>().into_iter().collect::<Step<Vec<_>>>()?;
        let vote = |reply: &Arc<Reply>| -> HashSet<String> {
            let calls = reply.content.calls.iter().map(ToString::to_string);
            words(reply.text()).map(String::from).chain(calls).collect()
        };
        let votes: Vec<_> = replies.iter().map(vote).collect();
        let distance = |at: &usize| {
            votes.iter().map(|vote| vote.symmetric_difference(&votes[*at]).count()).sum::<usize>()
        };
        Ok(replies.swap_remove((0..votes.len()).min_by_key(distance).unwrap_or(0)))
    }
}
