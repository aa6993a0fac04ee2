//! Errors of the model crate, as the engine reports them.

use inoculate_core::Problem;
use inoculate_model::ModelError;

/// A model's error, as the engine reports it.
pub fn problem(error: ModelError) -> Problem {
    Problem::new(error.is_bad_input(), error)
}
