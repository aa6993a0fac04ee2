//! Tests of `Chat` on small models in which every byte is a token, so that ids can be read as text.

mod control_tokens;
mod families;
mod literals;
mod loading;
mod model;
mod replies;
mod roles;
mod sentencepiece;
mod templates;
mod tools;
