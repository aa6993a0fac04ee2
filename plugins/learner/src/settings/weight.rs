//! Numbers that follow a schedule.

use inoculate_config::{Node, Share};
use serde::{Deserialize, Deserializer};

/// A number that may change in the course of training.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self")]
pub enum Weight {
    Fixed(f64),
    /// Moves evenly, and would reach `to` one step after the last.
    Ramp {
        from: f64,
        to: f64,
    },
    /// Jumps when this share of the steps is done; by default, half.
    Switch {
        from: f64,
        to: f64,
        at: Option<Share>,
    },
}

impl Weight {
    /// Its value when the share `done` of training is done.
    pub fn at(self, done: f64) -> f64 {
        match self {
            Self::Fixed(value) => value,
            Self::Ramp { from, to } => from + (to - from) * done,
            Self::Switch { from, at, .. } if done < at.map_or(0.5, |share| share.0) => from,
            Self::Switch { to, .. } => to,
        }
    }
}

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Named(#[serde(with = "Weight")] Weight);

        Node::convert(deserializer, |node| match node.name() {
            Some(_) => node.to().map(|Named(weight)| weight),
            None => node.to().map(Self::Fixed),
        })
    }
}
