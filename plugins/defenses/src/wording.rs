//! The texts that defenses add, which a scenario may replace.

use std::sync::Arc;

use inoculate_config::{Template, Vars};
use inoculate_core::Problem;

/// The scenario's own wording, or else the stock one.
pub fn worded(
    own: Option<&Template>,
    stock: &str,
    vars: impl FnOnce() -> Vars,
) -> Result<Arc<str>, Problem> {
    own.map_or(Ok(stock.into()), |template| template.render(&vars()))
}
