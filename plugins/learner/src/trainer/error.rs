//! Why training stops.

use std::fmt::Display;

use inoculate_core::Problem;
use inoculate_model::ModelError;

/// Why a trainer could not be made, take a step, or be saved or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrainError {
    /// A setting or an example is out of range.
    #[error("{0}")]
    Invalid(String),
    /// The arithmetic overflowed. The weights are as they were before the update.
    #[error("{0} is not finite, so no step was taken; try a lower learning rate")]
    NotFinite(&'static str),
    /// The model refused the examples, or a file could not be read or written.
    #[error(transparent)]
    Model(#[from] ModelError),
}

impl TrainError {
    /// Whether the user can mend this by changing a file or an argument.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Invalid(_) => true,
            Self::NotFinite(_) => false,
            Self::Model(error) => error.is_bad_input(),
        }
    }
}

impl From<TrainError> for Problem {
    fn from(error: TrainError) -> Self {
        Self::new(error.is_bad_input(), error)
    }
}

pub(super) fn require(
    holds: bool,
    rule: impl Display,
    value: impl Display,
) -> Result<(), TrainError> {
    if holds { Ok(()) } else { Err(TrainError::Invalid(format!("{rule}, but is {value}"))) }
}
