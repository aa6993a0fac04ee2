//! Parts of a request that the APIs write alike.

use inoculate_engine::chat::{JsonFormat, Speaker, ToolChoice, ToolSchema};
use serde_json::{Value, json};

use super::error::ApiError;

/// The string `name` of `object`.
pub fn field(object: &Value, name: &str) -> Result<String, ApiError> {
    let text = object[name].as_str().map(str::to_owned);
    text.ok_or_else(|| ApiError::invalid(format!("a string called `{name}` is missing")))
}

/// Content that is a string, a list of parts with text, or nothing.
pub fn text_of(content: &Value) -> Result<String, ApiError> {
    let of_part = |part: &Value| match part["type"].as_str() {
        Some("text" | "input_text" | "output_text") => field(part, "text"),
        Some("refusal") => field(part, "refusal"),
        _ => Err(ApiError::unsupported(format_args!(
            "content of the type {}, only text",
            part["type"]
        ))),
    };
    match content {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => {
            Ok(parts.iter().map(of_part).collect::<Result<Vec<_>, _>>()?.join("\n"))
        }
        _ => Err(ApiError::invalid("content must be a string or a list of parts")),
    }
}

pub fn speaker(message: &Value) -> Result<Speaker, ApiError> {
    match field(message, "role")?.as_str() {
        "system" | "developer" => Ok(Speaker::System),
        "user" => Ok(Speaker::User),
        "assistant" => Ok(Speaker::Assistant),
        other => Err(ApiError::unsupported(format_args!("the role {other:?}"))),
    }
}

/// A tool that the program runs. `function` has its name, its description and, under `key`, its schema.
pub fn tool(kind: &Value, function: &Value, key: &str) -> Result<ToolSchema, ApiError> {
    if !matches!(kind.as_str(), None | Some("function" | "custom"))
        || function.get("format").is_some()
    {
        return Err(ApiError::unsupported(format_args!(
            "tools of the type {kind}, only functions"
        )));
    }
    let parameters = function.get(key).filter(|schema| schema.is_object()).cloned();
    let parameters = parameters.unwrap_or_else(|| json!({"type": "object", "properties": {}}));
    let description = function["description"].as_str().unwrap_or_default();
    Ok(ToolSchema::new(field(function, "name")?, description, parameters))
}

pub fn tool_choice(choice: &Value) -> Result<ToolChoice, ApiError> {
    let name = choice["name"].as_str().or(choice["function"]["name"].as_str());
    match (choice.as_str().or(choice["type"].as_str()), name) {
        (_, Some(name)) => Ok(ToolChoice::Named(name.to_owned())),
        (None | Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("none"), _) => Ok(ToolChoice::None),
        (Some("required" | "any"), _) => Ok(ToolChoice::Required),
        (Some(other), _) => Err(ApiError::unsupported(format_args!("the tool choice {other:?}"))),
    }
}

pub fn json_format(format: &Value) -> Option<JsonFormat> {
    let described = format.get("json_schema").unwrap_or(format);
    match format["type"].as_str()? {
        "json_object" => Some(JsonFormat::Object),
        "json_schema" => Some(JsonFormat::Schema {
            name: described["name"].as_str().unwrap_or("output").to_owned(),
            schema: described["schema"].clone(),
            strict: described["strict"] == true,
        }),
        _ => None,
    }
}

/// A string, or a list of them.
pub fn stop_sequences(stop: &Value) -> Vec<String> {
    let all = stop.as_array().map_or(std::slice::from_ref(stop), Vec::as_slice);
    all.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}
