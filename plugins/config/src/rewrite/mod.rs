//! Changes a template's source before it is compiled, since MiniJinja's operators cannot be replaced.

mod comparisons;
mod sizes;
mod tokens;

use crate::{budget, comparison};

/// `source`, which is known to compile, with our comparisons and checks of size.
pub fn rewrite(source: &str, is_expression: bool) -> String {
    comparisons::as_calls(&sizes::with_checks(source, is_expression), is_expression)
}

/// A part of what [`rewrite`] gave, much as its author wrote it.
pub fn as_written(part: &str) -> String {
    let part = part.replace(&format!("|{}", budget::SIZED), "").replace(budget::SIZED, "");
    let operators = ["==", "!=", "<", "<=", ">", ">=", "in", "not in"];
    let restore =
        |part: String, operator: &&str| part.replace(&format!(", '{operator}', "), operator);
    operators.iter().fold(part.replace(comparison::FUNCTION, ""), restore)
}
