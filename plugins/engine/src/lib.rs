//! Scenarios, the episode schedule and the metrics of inoculate.

pub mod chat;
