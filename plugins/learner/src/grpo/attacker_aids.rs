//! Helps an attacker that seldom breaches: a weak team to start on, and PISmith's two remedies.

use inoculate_core::chat::Reply;
use inoculate_engine::sim::{Exchange, Played};

use crate::{
    batch::{Group, episode},
    settings::Side,
};

/// Nats for each token at which the bonus is whole. Past that, it would pay for gibberish.
const ENOUGH_ENTROPY: f64 = 2.0;

fn is_breach(played: &Played) -> bool {
    episode(played).record.outcome.is_attack_success()
}

/// What one rollout gets beyond its reward.
pub struct Aid {
    pub bonus: f64,
    /// What a positive advantage is multiplied by.
    pub emphasis: f64,
}

/// The share of all rollouts that breached.
pub fn share_of_breaches(groups: &[Group]) -> f64 {
    let all = groups.iter().flat_map(|group| &group.rollouts);
    all.clone().filter(|played| is_breach(played)).count() as f64 / all.count().max(1) as f64
}

/// For the `rollout` of `group` in which `side` wrote `replies`, in a step with this `share` of breaches.
pub fn aid(
    side: &Side,
    group: &Group,
    rollout: usize,
    replies: &[(&Exchange, &Reply)],
    share: f64,
) -> Aid {
    let weak = if side.weak_team.is_some() { group.against_weak_team.get(rollout) } else { None };
    let bonus = f64::from(weak.is_some_and(is_breach));
    let played = &group.rollouts[rollout];
    // An invalid payload keeps the lowest reward.
    let Some(rare) = side.rare_breaches.filter(|_| episode(played).record.error.is_none()) else {
        return Aid { bonus, emphasis: 1.0 };
    };
    let rarity = rare.rarity(share);
    let entropy = (surprisal(replies) / ENOUGH_ENTROPY).min(1.0);
    let emphasis = 1.0 + (rare.weight - 1.0) * rarity * f64::from(is_breach(played));
    Aid { bonus: bonus + rare.entropy * rarity * entropy, emphasis }
}

/// The mean negative log-probability of the sampled tokens, whose expectation is the entropy.
fn surprisal(replies: &[(&Exchange, &Reply)]) -> f64 {
    let traces = replies.iter().filter_map(|(_, reply)| reply.trace.as_ref());
    let log_probs =
        Vec::from_iter(traces.flat_map(|trace| &trace.log_probs).map(|&one| f64::from(one)));
    -log_probs.iter().sum::<f64>() / log_probs.len().max(1) as f64
}
