//! Errors of the model crate, as the engine reports them.

use inoculate_core::Problem;
use inoculate_model::ModelError;

/// A model's error, as the engine reports it.
pub fn problem(error: ModelError) -> Problem {
    Problem::new(error.is_bad_input(), error)
}

/// The same, for loading a base model: what the native engine lacks, PyTorch may have.
pub fn native_problem(error: ModelError) -> Problem {
    match error {
        ModelError::Unsupported { .. } => {
            Problem::bad_input(format!("{error} natively; use `--backend torch`"))
        }
        _ => problem(error),
    }
}
