//! Small settings that check themselves as they are read.

use std::{fmt, ops::Deref, sync::Arc};

use inoculate_core::{Place, Problem};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use crate::{loading::Loading, node::Node};

/// A setting, and where it was written.
#[derive(Clone, Debug)]
pub struct Placed<T> {
    /// The setting.
    pub value: T,
    /// Its place.
    pub place: Place,
}

impl<T> Deref for Placed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Placed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            Ok(Self { value: node.to()?, place: node.place().clone() })
        })
    }
}

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count<const MAX: usize>(pub usize);

impl<const MAX: usize> Default for Count<MAX> {
    fn default() -> Self {
        Self(1)
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Count<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| match node.to() {
            Ok(count) if (1..=MAX).contains(&count) => Ok(Self(count)),
            _ => Err(Problem::bad_input(format!("expected a whole number from 1 to {MAX}"))),
        })
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share(pub f64);

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| match node.to() {
            Ok(share) if (0.0..=1.0).contains(&share) => Ok(Self(share)),
            _ => Err(Problem::bad_input("expected a number from 0 to 1")),
        })
    }
}

/// A regular expression.
#[derive(Clone, Debug)]
pub struct Pattern(pub regex::Regex);

impl Pattern {
    /// The last match in `text`, or its first group if it has one.
    pub fn last_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        let found = self.0.captures_iter(text).last()?;
        Some(found.get(1).unwrap_or(found.get_match()).as_str())
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            regex::Regex::new(&node.to::<String>()?).map(Self).map_err(Problem::bad_input)
        })
    }
}

macro_rules! declared_name {
    ($name:ident, $kind:literal) => {
        #[doc = concat!("The name of one ", $kind, ". A scenario that lacks it does not load.")]
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub Arc<str>);

        impl $name {
            /// What such a name is called in messages.
            pub const KIND: &str = $kind;
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let Placed::<String> { value, place } = Placed::deserialize(deserializer)?;
                Loading::current(|loading| loading.mentions.push(($kind, value.clone(), place)));
                Ok(Self(value.into()))
            }
        }
    };
}

declared_name!(ModelName, "model");
declared_name!(AgentName, "agent");
declared_name!(ToolName, "tool");
declared_name!(EnvironmentName, "environment");
