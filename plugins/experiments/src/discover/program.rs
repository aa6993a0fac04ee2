//! The `program` of the scenario that is proposed.

use inoculate_config::Setting;
use serde_json::Value;

/// How a service is asked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ServiceAddress {
    /// Where a request is posted.
    pub url: String,
    /// The JSON of a request, whose strings are templates.
    pub body: Value,
    /// A JSON pointer to the answer.
    pub answer: Option<String>,
    /// The port at which it finds its models.
    pub proxy_port: Option<u16>,
}

impl ServiceAddress {
    /// Its settings. It is started with `command`, unless that is empty.
    pub(super) fn settings(&self, command: &[String]) -> Setting {
        Setting::named("Service")
            .with("url", &self.url)
            .with("body", from_json(&self.body))
            .with_some("answer", self.answer.as_ref())
            .with_some("start", (!command.is_empty()).then(|| Setting::list(command)))
            .with_some("proxy_port", self.proxy_port.map(u64::from))
    }
}

fn from_json(value: &Value) -> Setting {
    match value {
        Value::Null => Setting::named("None"),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number
            .as_u64()
            .map_or_else(|| number.as_f64().unwrap_or_default().into(), Setting::from),
        Value::String(text) => text.into(),
        Value::Array(items) => Setting::list(items.iter().map(from_json)),
        Value::Object(fields) => fields
            .iter()
            .fold(Setting::map(), |map, (name, field)| map.with(name, from_json(field))),
    }
}
