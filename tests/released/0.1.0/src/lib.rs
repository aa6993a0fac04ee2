//! What a user could write against inoculate 0.1.0: one plugin of each kind, and programs that play
//! and train with them.

#![cfg(test)]
// Later releases may deprecate what this uses, and later linters may dislike it.
#![allow(warnings, clippy::all)]

mod plugins;
mod programs;
mod scenarios;
