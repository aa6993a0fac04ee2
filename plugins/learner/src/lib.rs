//! GRPO training for the agents of inoculate.

pub mod trainer;
