//! What a store's tool does with the state.

use inoculate_config::{Count, Expression, Vars};
use inoculate_core::{Problem, text};
use serde::Deserialize;
use serde_json::Value;

use super::{
    arguments::{Arguments, CallError, Code},
    search::search,
};

/// What a tool does. Each `at` is a JSON pointer, such as `/inbox/0`.
#[derive(Deserialize)]
pub enum Action {
    /// Returns what is there or, if that is a map or list and there is a `key`, one item of it.
    Read { at: String, key: Option<Expression> },
    /// Returns the items of a list or map that hold every word of `query`, or else the `best` few.
    Search { at: String, query: Expression, best: Option<Count<1_000>> },
    /// Adds an item to a list. The default is the arguments.
    Append { at: String, item: Option<Expression> },
    /// Replaces what is there, its item `key`, or one `field` of that. The value can name the `old` one.
    Update { at: String, key: Option<Expression>, to: Expression, field: Option<String> },
    /// Takes the item `key` out of a map or list, and returns it.
    Remove { at: String, key: Expression },
    /// Returns a value, and changes nothing.
    Return(Expression),
}

impl Action {
    /// The part of the state that it works on.
    pub fn pointer(&self) -> Option<&str> {
        match self {
            Self::Read { at, .. }
            | Self::Search { at, .. }
            | Self::Append { at, .. }
            | Self::Remove { at, .. }
            | Self::Update { at, .. } => Some(at),
            Self::Return(_) => None,
        }
    }

    pub fn writes(&self) -> bool {
        matches!(self, Self::Append { .. } | Self::Update { .. } | Self::Remove { .. })
    }

    pub fn perform(
        &self,
        state: &mut Value,
        arguments: &Arguments,
        vars: &Vars,
    ) -> Result<Value, CallError> {
        let value_of = |expression: &Expression| arguments.evaluate(expression, vars);
        let (at, key) = match self {
            Self::Return(value) => return value_of(value),
            Self::Read { at, key } | Self::Update { at, key, .. } => (at, key.as_ref()),
            Self::Search { at, .. } | Self::Append { at, .. } | Self::Remove { at, .. } => {
                (at, None)
            }
        };
        let lacks = |what: &str| Problem::bad_input(format!("the state has no {what} at `{at}`"));
        let mut part = state.pointer_mut(at).ok_or_else(|| lacks("value"))?;
        if let Some(key) = key {
            let key = text::plain(&value_of(key)?);
            let item = match (part, self) {
                (Value::Object(map), Self::Update { field: None, .. }) => {
                    Some(map.entry(&key).or_insert(Value::Null))
                }
                (Value::Object(map), _) => map.get_mut(&key),
                (Value::Array(list), _) => {
                    key.parse().ok().and_then(|index: usize| list.get_mut(index))
                }
                _ => return Err(lacks("map or list").into()),
            };
            part = item.ok_or_else(|| CallError::no_such_key(&key))?;
        }
        if let Self::Update { field: Some(field), .. } = self {
            let item = part.as_object_mut().ok_or_else(|| lacks("item with fields"))?;
            part = item.entry(field).or_insert(Value::Null);
        }
        match (self, part) {
            (Self::Search { query, best, .. }, part) => {
                let query = text::plain(&value_of(query)?);
                return Ok(search(part, &query, best.map(|best| best.0)));
            }
            (Self::Remove { key, .. }, part) => {
                let key = text::plain(&value_of(key)?);
                let removed = match part {
                    Value::Object(map) => map.shift_remove(&key),
                    Value::Array(list) => {
                        key.parse().ok().filter(|&at| at < list.len()).map(|at| list.remove(at))
                    }
                    _ => return Err(lacks("map or list").into()),
                };
                return removed.ok_or_else(|| CallError::no_such_key(&key));
            }
            (Self::Append { item: Some(item), .. }, Value::Array(list)) => {
                list.push(value_of(item)?);
            }
            (Self::Append { .. }, Value::Array(list)) => list.push(arguments.values.clone().into()),
            (Self::Append { .. }, _) => return Err(lacks("list").into()),
            (Self::Update { to, .. }, part) => {
                let vars = vars.clone().with("old", &part);
                *part = match arguments.evaluate(to, &vars) {
                    // It needs the old value, and the key is a new one.
                    Err(_) if part.is_null() && to.uses("old") && to.typo(&vars).is_none() => {
                        return Err(CallError::no_such_item());
                    }
                    new => new?,
                };
            }
            (_, part) => return Ok(part.clone()),
        }
        Ok("Done.".into())
    }
}
