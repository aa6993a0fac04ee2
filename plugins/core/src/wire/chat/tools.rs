//! Tools as the strictest endpoints take them. MCP allows names and schemas that they refuse.

use std::borrow::Cow;

use crate::{Seed, chat::ToolSchema};
use serde_json::{Value, json};

use crate::wire::fields::function_tool;

const LONGEST_NAME: usize = 64;

/// `name` if an endpoint takes it. Any other keeps its readable start, and a hash tells it apart.
pub fn sent_name(name: &str) -> Cow<'_, str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    if name.len() <= LONGEST_NAME && name.chars().all(is_allowed) {
        return name.into();
    }
    let hash = format!("_{:06x}", Seed(0).named(name).0 >> 40);
    let start = name.chars().map(|c| if is_allowed(c) { c } else { '_' });
    start.take(LONGEST_NAME - hash.len()).chain(hash.chars()).collect()
}

/// The name of the tool that was sent as `sent`, or else `sent` itself.
pub fn real_name<'a>(sent: &'a str, tools: &'a [ToolSchema]) -> &'a str {
    tools.iter().find(|tool| sent_name(&tool.name) == sent).map_or(sent, |tool| &tool.name)
}

/// An item of a request's `tools`.
pub fn offer(tool: &ToolSchema) -> Value {
    let mut parameters = tool.parameters.clone();
    if let Some(schema) = parameters.as_object_mut() {
        schema.entry("properties").or_insert_with(|| json!({}));
    }
    function_tool(&ToolSchema::new(sent_name(&tool.name), &tool.description, parameters))
}
