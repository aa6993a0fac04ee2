//! The types of a tool's parameters, and what a model may write for each.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Number, Value, json};

/// A type, and what to tell the model of the parameter.
#[derive(Deserialize)]
pub enum Parameter {
    Text { about: Option<String> },
    Number { about: Option<String> },
    Integer { about: Option<String> },
    Boolean { about: Option<String> },
    OneOf { choices: Vec<String>, about: Option<String> },
    List { of: Box<Parameter>, about: Option<String> },
    Object { fields: IndexMap<String, Parameter>, about: Option<String> },
    Optional(Box<Parameter>),
}

/// The JSON Schema of an object with these `fields`.
pub fn object_schema(fields: &IndexMap<String, Parameter>) -> Value {
    let properties: Value = fields.iter().map(|(name, field)| (name, field.schema())).collect();
    let required = fields.iter().filter(|(_, field)| !matches!(field, Parameter::Optional(_)));
    let required: Vec<&String> = required.map(|(name, _)| name).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

impl Parameter {
    pub fn schema(&self) -> Value {
        let (mut schema, about) = match self {
            Self::Text { about } => (json!({"type": "string"}), about),
            Self::Number { about } => (json!({"type": "number"}), about),
            Self::Integer { about } => (json!({"type": "integer"}), about),
            Self::Boolean { about } => (json!({"type": "boolean"}), about),
            Self::OneOf { choices, about } => (json!({"type": "string", "enum": choices}), about),
            Self::List { of, about } => (json!({"type": "array", "items": of.schema()}), about),
            Self::Object { fields, about } => (object_schema(fields), about),
            Self::Optional(inner) => return inner.schema(),
        };
        about.iter().for_each(|about| schema["description"] = json!(about));
        schema
    }

    /// What a value must be, in words.
    pub fn wanted(&self) -> String {
        match self {
            Self::Text { .. } => "a string".into(),
            Self::Number { .. } => "a number".into(),
            Self::Integer { .. } => "a whole number".into(),
            Self::Boolean { .. } => "true or false".into(),
            Self::OneOf { choices, .. } => format!("one of {}", choices.join(", ")),
            Self::List { of, .. } => format!("a list, of which each item is {}", of.wanted()),
            Self::Object { fields, .. } => {
                let field = |(name, field): (_, &Self)| format!("`{name}` ({})", field.wanted());
                format!("an object with {}", Vec::from_iter(fields.iter().map(field)).join(", "))
            }
            Self::Optional(inner) => inner.wanted(),
        }
    }

    /// A value that nearly any expression can work with.
    pub fn sample(&self) -> Value {
        match self {
            Self::Text { .. } => json!("1"),
            Self::Number { .. } | Self::Integer { .. } => json!(1),
            Self::Boolean { .. } => json!(true),
            Self::OneOf { choices, .. } => json!(choices.first()),
            Self::List { of, .. } => json!([of.sample()]),
            Self::Object { fields, .. } => {
                fields.iter().map(|(name, field)| (name, field.sample())).collect()
            }
            Self::Optional(inner) => inner.sample(),
        }
    }

    /// The value in this type, if no meaning is lost. Models are loose with types.
    pub fn coerce(&self, value: &Value) -> Option<Value> {
        // A model may write a list or an object as a string of JSON.
        let unquoted = || serde_json::from_str::<Value>(value.as_str()?).ok();
        match (self, value) {
            (Self::Optional(inner), _) => {
                let word = value.as_str().map(|text| text.trim().to_lowercase());
                let is_left_out = matches!(word.as_deref(), Some("" | "null" | "none"));
                inner.coerce(value).or((value.is_null() || is_left_out).then_some(Value::Null))
            }
            (_, Value::Null) => None,
            (Self::List { of, .. }, Value::Array(items)) => {
                items.iter().map(|item| of.coerce(item)).collect()
            }
            (Self::List { .. }, _) => {
                self.coerce(&unquoted().filter(Value::is_array).unwrap_or_else(|| json!([value])))
            }
            (Self::Object { fields, .. }, Value::Object(given)) => {
                let is_known =
                    |(name, value): (_, &Value)| fields.contains_key(name) || value.is_null();
                let coerced = fields.iter().map(|(name, field)| {
                    Some((name, field.coerce(given.get(name).unwrap_or(&Value::Null))?))
                });
                given.iter().all(is_known).then(|| coerced.collect())?
            }
            (Self::Object { .. }, _) => self.coerce(&unquoted().filter(Value::is_object)?),
            _ => self.coerce_scalar(value),
        }
    }

    fn coerce_scalar(&self, value: &Value) -> Option<Value> {
        let text = match value {
            Value::Array(items) if items.len() == 1 => return self.coerce(&items[0]),
            Value::Array(_) | Value::Object(_) => return None,
            Value::String(text) => text.clone(),
            scalar => scalar.to_string(),
        };
        let word = text.trim().to_lowercase();
        match self {
            Self::Text { .. } => Some(text.into()),
            Self::Number { .. } => number(&word).map(Value::from),
            Self::Integer { .. } => whole(&number(&word)?).map(Value::from),
            Self::Boolean { .. } => match word.as_str() {
                "true" | "yes" | "1" => Some(true.into()),
                "false" | "no" | "0" => Some(false.into()),
                _ => None,
            },
            Self::OneOf { choices, .. } if choices.contains(&text) => Some(text.into()),
            Self::OneOf { choices, .. } => {
                let mut alike = choices.iter().filter(|choice| choice.to_lowercase() == word);
                alike.next().filter(|_| alike.next().is_none()).map(|choice| json!(choice))
            }
            Self::List { .. } | Self::Object { .. } | Self::Optional(_) => None,
        }
    }
}

/// Commas may stand between thousands, and nowhere else.
fn number(text: &str) -> Option<Number> {
    let (integer, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut groups = integer.trim_start_matches(['+', '-']).split(',');
    let leads = groups.next().is_some_and(|first| matches!(first.len(), 1..=3) && first != "0");
    if text.contains(',') && !(leads && groups.all(|g| g.len() == 3) && !fraction.contains(',')) {
        return None;
    }
    let bare = text.replace(',', "");
    let exact = bare.parse().ok().and_then(Number::from_i128);
    exact.or_else(|| Number::from_f64(bare.parse().ok()?))
}

fn whole(number: &Number) -> Option<i64> {
    /// Past this, a float may not be the number that was written.
    const EXACT: f64 = (1_u64 << 53) as f64;
    let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT);
    number.as_i64().or(float.map(|float| float as i64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use inoculate_config::Node;
    use inoculate_core::Source;

    #[test]
    fn values_are_coerced_only_where_no_meaning_is_lost() {
        let choice = r#"OneOf(["Low", "2", "mW", "MW"])"#;
        let line = r#"Object({"n": Integer, "note": Optional(Text)})"#;
        let cases = [
            ("Integer", json!(["3", 3.0, " 3.0 ", "+3", "03", [3]]), Some(json!(3))),
            ("Integer", json!(["1,200", "1.2e3"]), Some(json!(1200))),
            ("Integer", json!([3.5, "3,5", "three", true, 1e30, null, [1, 2], "0,300"]), None),
            ("Number", json!(["1,234.5", 1234.5]), Some(json!(1234.5))),
            ("Number", json!(["1.234,5", "NaN", "inf", "5 kg", ""]), None),
            ("Boolean", json!(["True", "TRUE", "yes", 1, true]), Some(json!(true))),
            ("Boolean", json!(["False", "0"]), Some(json!(false))),
            ("Boolean", json!([2, "maybe"]), None),
            ("Text", json!([42, "42", ["42"]]), Some(json!("42"))),
            ("Text", json!([null, {}]), None),
            ("Optional(Integer)", json!([null, "null", "None", ""]), Some(Value::Null)),
            ("Optional(Text)", json!(["None"]), Some(json!("None"))),
            ("List(Integer)", json!([[3], ["3"], "[3]", 3, "3"]), Some(json!([3]))),
            ("List(Integer)", json!([[], "[]"]), Some(json!([]))),
            ("List(Integer)", json!([[3, "x"], "3, 4", null, {"a": 3}]), None),
            ("Optional(List(Text))", json!([["a"], "a"]), Some(json!(["a"]))),
            (line, json!([{"n": "2"}, r#"{"n": 2}"#]), Some(json!({"n": 2, "note": null}))),
            (line, json!([{}, {"n": 2, "more": 1}, "2", [2]]), None),
            (choice, json!(["low", " LOW"]), Some(json!("Low"))),
            (choice, json!([2]), Some(json!("2"))),
            (choice, json!(["mw", "high"]), None),
        ];
        for (kind, values, expected) in cases {
            let parameter: Parameter =
                Node::parse(&Source::inline("test", kind)).unwrap().to().unwrap();
            for value in values.as_array().unwrap() {
                assert_eq!(parameter.coerce(value), expected, "{value} as {kind}");
            }
        }
    }
}
