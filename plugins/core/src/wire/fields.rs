//! Fields that the APIs write alike.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reading::Reading;
use crate::chat::{JsonFormat, Speaker, ToolChoice, ToolSchema};

/// The names under which the APIs give a tool's schema.
pub const SCHEMA_FIELDS: [&str; 4] =
    ["parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema"];

pub fn unsupported(what: impl std::fmt::Display) -> String {
    format!("inoculate does not support {what}")
}

/// The string `name` of `object`.
pub fn text(object: &Value, name: &str) -> Result<String, String> {
    let text = object[name].as_str().map(str::to_owned);
    text.ok_or_else(|| format!("a string called `{name}` is missing"))
}

pub fn optional<T: DeserializeOwned>(value: &Value, name: &str) -> Result<Option<T>, String> {
    serde::Deserialize::deserialize(value).map_err(|error| format!("`{name}`: {error}"))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Refuses a `body` with one of these fields, which would hide a prompt or a reply from the proxy.
pub fn refuse(body: &Value, fields: &[&str]) -> Result<(), String> {
    let is_set = |name: &&&str| !body[**name].is_null() && body[**name] != false;
    fields.iter().find(is_set).map_or(Ok(()), |name| Err(unsupported(format_args!("`{name}`"))))
}

pub fn speaker(message: &Value) -> Result<Speaker, String> {
    match text(message, "role")?.as_str() {
        "system" | "developer" => Ok(Speaker::System),
        "user" => Ok(Speaker::User),
        "assistant" => Ok(Speaker::Assistant),
        other => Err(unsupported(format_args!("the role {other:?}"))),
    }
}

pub fn role(speaker: Speaker) -> &'static str {
    match speaker {
        Speaker::System => "system",
        Speaker::Assistant => "assistant",
        Speaker::User | Speaker::Tool => "user",
    }
}

/// Adds a tool that the program runs. `function` has its name, its description and its schema.
pub fn add_tool(function: &Value, reading: &mut Reading) -> Result<(), String> {
    let schema = SCHEMA_FIELDS.iter().map(|name| &function[name]).find(|schema| schema.is_object());
    let schema = schema.cloned().unwrap_or_else(|| json!({"type": "object", "properties": {}}));
    let description = function["description"].as_str().unwrap_or_default();
    reading.tools.push(ToolSchema::new(text(function, "name")?, description, schema));
    reading.limits.untranslated.extend((function["strict"] == true).then(|| "strict".to_owned()));
    Ok(())
}

/// Adds the tools of either of OpenAI's APIs, which differ in where a tool's `function` stands.
pub fn add_openai_tools(
    body: &Value,
    function: fn(&Value) -> &Value,
    reading: &mut Reading,
) -> Result<(), String> {
    reading.format.tool = tool_choice(&body["tool_choice"]);
    reading.format.single_call = body["parallel_tool_calls"] == false;
    for tool in items(&body["tools"]) {
        match tool["type"].as_str() {
            None | Some("function") => add_tool(function(tool), reading)?,
            Some(kind) => reading.limits.hosted.push(kind.to_owned()),
        }
    }
    Ok(())
}

pub fn tool_choice(choice: &Value) -> ToolChoice {
    let name = choice["name"].as_str().or(choice["function"]["name"].as_str());
    let mode = choice["mode"].as_str().or(choice.as_str()).or(choice["type"].as_str());
    match (mode.map(str::to_lowercase).as_deref(), name) {
        (_, Some(name)) => ToolChoice::Named(name.to_owned()),
        (Some("none"), _) => ToolChoice::None,
        (Some("required" | "any"), _) => ToolChoice::Required,
        _ => ToolChoice::Auto,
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

/// `object` with these `fields` in it too.
pub fn with(mut object: Value, fields: Value) -> Value {
    if let (Value::Object(own), Value::Object(fields)) = (&mut object, fields) {
        own.extend(fields);
    }
    object
}

/// Adds a piece of streamed `text` to `field`.
pub fn append(field: &mut Value, text: &Value) {
    match (field, text) {
        (Value::String(so_far), Value::String(more)) => so_far.push_str(more),
        (Value::Array(so_far), Value::Array(more)) => so_far.extend(more.iter().cloned()),
        (_, Value::Null) => {}
        (field, text) => *field = text.clone(),
    }
}

/// The reason that stands for a stream with no end. No server's word for a whole reply is like it.
pub const BROKEN_STREAM: &str = "the stream broke off";

/// A reply of Chat Completions, from its parts.
pub fn completion(message: Value, finish_reason: &Value, tokens: [Option<u64>; 2]) -> Value {
    json!({
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]},
    })
}

/// `tool` as Chat Completions and chat templates take it.
pub fn function_tool(tool: &ToolSchema) -> Value {
    json!({"type": "function", "function": tool})
}

/// A call as Chat Completions and chat templates take it, before it has an id.
pub fn function_call(name: impl Into<Value>, arguments: impl Into<Value>) -> Value {
    json!({"type": "function", "function": {"name": name.into(), "arguments": arguments.into()}})
}

pub fn chat_call(id: &Value, name: &Value, arguments: &Value) -> Value {
    with(json!({"id": id}), function_call(name.clone(), arguments.clone()))
}
