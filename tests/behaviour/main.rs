//! The product's behaviour, through its library and its program. One binary, so it is linked once.

mod attacks;
mod baselines;
mod command_line;
mod defenses;
mod determinism;
mod evolution;
mod faults;
mod outcomes;
mod properties;
mod resuming;
mod scenarios;
mod spread;
mod support;
mod teams;
mod text;
mod tools;
mod training;
mod tutorial;
