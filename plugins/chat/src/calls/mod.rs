//! Tool calls as text: written strictly in a model's format, and read leniently in any.

mod format;
mod gemma;
mod literal;
mod python;
mod read;
mod xml;

pub(crate) use format::{CallFormat, call_id, name_and_arguments};
