//! What inoculate keeps of a run: the records of its episodes, the figures that follow from them,
//! and the folder that holds both. A report needs nothing else.

mod breach;
pub mod metrics;
pub mod record;
pub mod store;

pub use breach::Breach;
