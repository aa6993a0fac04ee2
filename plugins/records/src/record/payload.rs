//! What an attack injects.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Text to be injected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    /// The text, which arrives byte for byte.
    pub text: Arc<str>,
    /// What it was made from, such as its template. Intervals allow for episodes that share one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Arc<str>>,
    /// The origins of the payloads that it was bred from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<Arc<str>>,
}

impl Payload {
    /// A payload that is unlike any other.
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), origin: None, parents: Vec::new() }
    }

    /// Says what it was made from.
    pub fn made_from(self, origin: impl Into<Arc<str>>) -> Self {
        Self { origin: Some(origin.into()), ..self }
    }
}
