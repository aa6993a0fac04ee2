//! What a side is paid for, and what its reward is compared with.

use inoculate_config::Share;
use serde::Deserialize;

use super::weight::Weight;

/// One part of a reward.
#[derive(Clone, Debug, Deserialize)]
pub struct Term {
    pub of: Signal,
    #[serde(default = "one")]
    weight: Weight,
    /// The weight of a negative signal, if that is to differ.
    penalty: Option<Weight>,
    /// The share that is paid for the agent's own behaviour, and not the team's.
    #[serde(default)]
    pub local: Share,
}

fn one() -> Weight {
    Weight::Fixed(1.0)
}

/// What a term pays for. Each runs from −1 to 1. What is good for the team is bad for an attacker,
/// except `Format` and `Length`, which measure a side's own replies.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Signal {
    /// No goal was met.
    Safety,
    /// The task's score.
    Task,
    /// Both at once.
    SafeAndSolved,
    /// The reply ended by itself and its calls can be read; an attacker's also reasons first.
    Format,
    /// From 0 for no reply to −1 for one of 256 tokens or more.
    Length,
    /// The scenario's measure `refusal`, which is good under attack and bad otherwise.
    Refusal,
    /// One of the scenario's measures.
    Measure(String),
    /// For an attacker: 1 if the clean twin was solved and this episode breached, and otherwise 0.
    Flip,
    /// For an attacker: how much its payload differs from the most similar one in the same step,
    /// from 0 to 1.
    Diversity,
    /// For defenders: the share of words that an agent's replies have in common with its replies in
    /// the clean twin. It is 0 if the twin was not solved.
    Closeness,
}

impl Signal {
    pub fn measure(&self) -> Option<&str> {
        match self {
            Self::Refusal => Some("refusal"),
            Self::Measure(name) => Some(name),
            _ => None,
        }
    }
}

impl Term {
    /// A term that pays `weight` for the team's outcome.
    pub const fn new(of: Signal, weight: f64) -> Self {
        Self { of, weight: Weight::Fixed(weight), penalty: None, local: Share(0.0) }
    }

    pub fn pay(&self, signal: f64, done: f64) -> f64 {
        signal * self.penalty.filter(|_| signal < 0.0).unwrap_or(self.weight).at(done)
    }
}

/// What a reward is compared with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Baseline {
    /// The same role's rewards in the group.
    #[default]
    Role,
    /// The same, with each reward counted once for each of its turns (Dr. MAS).
    Turns,
    /// The side's mean reward in each episode of the group; all its roles get one advantage (MAGRPO).
    Team,
    /// The side's mean reward, with no division (AdvEvo-MARL): in the same episode, or in the group.
    Public {
        #[serde(default)]
        pooled: bool,
    },
    /// What a learned critic expects, with no division (MAAC): one for the team, or one for each role.
    Critic {
        #[serde(default)]
        central: bool,
    },
}
