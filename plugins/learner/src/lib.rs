//! GRPO training for the agents of inoculate.
