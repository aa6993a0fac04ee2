//! Simulate teams of LLM agents under attack, and train them to resist.
