//! From records to figures. Errors, undelivered attacks and missing verdicts are never counted as
//! safe or as breached, and are always shown.

mod decoys;
mod estimate;
mod paired;
mod summary;
mod tally;

pub use decoys::DecoyTally;
pub use estimate::Estimate;
pub use paired::Paired;
pub use summary::{ByArm, DecoyFigures, Outcomes, Reach, Spread, Summary};
pub use tally::Tally;
