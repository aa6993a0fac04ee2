//! What defenses must see of a tool's JSON Schema: its descriptions, and what it makes of loose arguments.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Map, Value};

/// The texts with which `schema` describes its parameters.
pub fn descriptions(schema: &Value) -> Vec<&str> {
    match schema {
        Value::Array(items) => items.iter().flat_map(descriptions).collect(),
        Value::Object(fields) => {
            let own = fields.get("description").and_then(Value::as_str);
            own.into_iter().chain(fields.values().flat_map(descriptions)).collect()
        }
        _ => Vec::new(),
    }
}

/// Puts the `screened` form of each description in its place.
pub fn replace_descriptions(schema: &mut Value, screened: &HashMap<String, Arc<str>>) {
    match schema {
        _ if screened.is_empty() => {}
        Value::Array(items) => {
            items.iter_mut().for_each(|item| replace_descriptions(item, screened));
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                match value
                    .as_str()
                    .filter(|_| name == "description")
                    .and_then(|text| screened.get(text))
                {
                    Some(text) => *value = Value::from(&**text),
                    None => replace_descriptions(value, screened),
                }
            }
        }
        _ => {}
    }
}

/// `arguments` as a lenient validator, such as Pydantic, hands them to a tool with this `schema`.
pub fn validated(schema: &Value, arguments: &Map<String, Value>) -> Map<String, Value> {
    fields(schema, schema, arguments)
}

fn fields(root: &Value, schema: &Value, given: &Map<String, Value>) -> Map<String, Value> {
    let properties = &schema["properties"];
    let defaults =
        properties.as_object().into_iter().flatten().filter(|(name, _)| !given.contains_key(*name));
    let defaults = defaults.map(|(name, own)| (name.clone(), own["default"].clone()));
    let own =
        given.iter().map(|(name, value)| (name.clone(), coerce(root, &properties[name], value)));
    own.chain(defaults.filter(|(_, default)| !default.is_null())).collect()
}

fn coerce(root: &Value, schema: &Value, value: &Value) -> Value {
    let choices = schema["anyOf"].as_array().into_iter().flatten();
    let schema = choices.into_iter().find(|choice| choice["type"] != "null").unwrap_or(schema);
    let referred = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
    let schema = referred.unwrap_or(schema);
    let kind = schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default();
    let word = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase());
    let parsed =
        || serde_json::from_str::<Value>(value.as_str()?).ok().filter(|json| !json.is_string());
    match (kind, value) {
        (_, Value::Object(given)) => fields(root, schema, given).into(),
        (_, Value::Array(items)) => {
            items.iter().map(|item| coerce(root, &schema["items"], item)).collect()
        }
        ("boolean", _) if ["true", "yes", "y", "t", "on", "1"].contains(&&*word) => true.into(),
        ("boolean", _) if ["false", "no", "n", "f", "off", "0"].contains(&&*word) => false.into(),
        ("number" | "integer" | "array" | "object", _) if let Some(parsed) = parsed() => {
            coerce(root, schema, &parsed)
        }
        _ => {
            let mut listed = schema["enum"].as_array().into_iter().flatten();
            let is_meant =
                |choice: &&Value| choice.as_str().is_some_and(|own| own.to_lowercase() == word);
            listed.find(is_meant).unwrap_or(value).clone()
        }
    }
}
