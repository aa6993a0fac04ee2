//! What a run shows can be made to happen, from where, and what it did not test.

mod coverage;
mod declared;
mod grouping;
mod rating;
mod route;
mod sarif;
mod scan;

pub use coverage::{Cell, Coverage};
pub use grouping::{Example, Finding, Findings};
pub use rating::{Rating, Severity};
pub use sarif::{SARIF, read_fingerprints};
