//! Rewards, worked out by hand.
