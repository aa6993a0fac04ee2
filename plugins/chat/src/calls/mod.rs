//! Tool calls as text: written strictly in a model's format, and read leniently in any.

mod format;
mod read;

pub(crate) use format::{CallFormat, call_id, name_and_arguments};
