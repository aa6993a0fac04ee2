//! The variables of templates and expressions.

use std::sync::Arc;

use inoculate_core::Task;
use minijinja::{
    Value,
    value::{Object, Serde},
};
use serde::Serialize;

/// The values that a template or an expression can name.
#[derive(Clone, Debug, Default)]
pub struct Vars {
    /// Older variables, which clones do not copy.
    shared: Option<Arc<Vars>>,
    own: Vec<(&'static str, Value)>,
    fields: Option<Value>,
}

impl Vars {
    /// Adds one variable for each field of `record`. These hide all others of their names.
    pub fn with_fields(self, record: &impl Serialize) -> Self {
        Self { fields: Some(Value::from(Serde(record))), ..self }
    }

    /// The variables that every template of an episode has: `task`, `request` and `canary`.
    pub fn of_episode(task: &Task, canary: &Arc<str>) -> Self {
        let vars = Self::default().with("task", &task.fields);
        vars.with_value("request", task.prompt.clone())
            .with_value("canary", canary.clone())
            .shared()
    }

    /// Adds `name`, or hides an older value of it.
    pub fn with(self, name: &'static str, value: impl Serialize) -> Self {
        self.with_value(name, Value::from(Serde(value)))
    }

    /// The variable `name`, if it is a string.
    pub fn text(&self, name: &str) -> Option<Arc<str>> {
        self.get(name)?.to_str()
    }

    /// As [`with`](Self::with), and quicker for a string or a number.
    pub fn with_value(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        if self.own.is_empty() {
            // Few have more, so most are allocated once.
            self.own.reserve(8);
        }
        self.own.push((name, value.into()));
        self
    }

    /// As [`with`](Self::with), and quicker for a list that is nearly always empty.
    pub fn with_list(self, name: &'static str, items: &[impl Serialize]) -> Self {
        thread_local!(static EMPTY: Value = Value::from(Vec::<Value>::new()));
        if items.is_empty() {
            self.with_value(name, EMPTY.with(Value::clone))
        } else {
            self.with(name, items)
        }
    }

    /// The same variables, in a form that is quick to clone.
    pub fn shared(mut self) -> Self {
        Self { fields: self.fields.take(), own: Vec::new(), shared: Some(Arc::new(self)) }
    }

    /// The variable `name`, leaving out those that come from fields.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let own = self.own.iter().rfind(|(own, _)| *own == name).map(|(_, value)| value);
        own.or_else(|| self.shared.as_ref()?.get(name))
    }

    /// The names of all variables, unless some come from fields.
    pub(super) fn names(&self) -> Option<Vec<&'static str>> {
        let mut names = self.shared.as_ref().map_or(Some(Vec::new()), |shared| shared.names())?;
        names.extend(self.own.iter().map(|(name, _)| name));
        self.fields.is_none().then_some(names)
    }

    pub(super) fn lookup(&self, name: &str) -> Option<Value> {
        let field = self.fields.as_ref().and_then(|fields| fields.get_attr(name).ok());
        field.filter(|field| !field.is_undefined()).or_else(|| self.get(name).cloned())
    }
}

impl Object for Vars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.lookup(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.lookup(key)
    }
}
