//! The Burn transformer that inoculate samples from and trains.
