//! Fresh attackers against a frozen team, each with the same budget of queries.

mod attackers;
mod campaign;
mod search;
mod settings;

pub use campaign::Measurement;
pub use search::AttackResults;
pub use settings::AttackSearch;
