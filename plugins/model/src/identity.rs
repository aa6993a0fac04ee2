//! What tells one model from another, so that an adapter is used only with its own.

use crate::Config;

#[derive(Clone, PartialEq)]
pub struct ModelIdentity {
    /// A hash of some of the weights, which differs between models of the same shape.
    pub fingerprint: u64,
    pub config: Config,
}
