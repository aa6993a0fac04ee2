//! Templates and expressions. A value that is put in is never rendered again.

use std::{collections::HashSet, sync::Arc};

use minijinja::{
    Environment, ErrorKind, Value,
    value::{Object, Serde},
};
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    language::{LANGUAGE, with_room_for},
    loading::Loading,
    node::Node,
};
use crate::{Problem, Task, limits, source::Place};

/// The values that a template or an expression can name.
#[derive(Clone, Debug, Default)]
pub struct Vars {
    own: Vec<(&'static str, Value)>,
    fields: Option<Value>,
}

impl Vars {
    /// Adds one variable for each field of `record`. These hide all others of their names.
    pub fn with_fields(self, record: &impl Serialize) -> Self {
        Self { fields: Some(Value::from(Serde(record))), ..self }
    }

    pub(crate) fn of_episode(task: &Task, canary: &Arc<str>) -> Self {
        let vars = Self::default().with("task", &task.fields);
        vars.with_value("request", task.prompt.clone()).with_value("canary", canary.clone())
    }

    /// Adds `name`, or hides an older value of it.
    pub fn with(self, name: &'static str, value: impl Serialize) -> Self {
        self.with_value(name, Value::from(Serde(value)))
    }

    /// The variable `name`, if it is a string.
    pub fn text(&self, name: &str) -> Option<Arc<str>> {
        self.own.iter().rfind(|(own, _)| *own == name)?.1.to_str()
    }

    pub(crate) fn with_value(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.own.push((name, value.into()));
        self
    }
}

impl Object for Vars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        let field = self.fields.as_ref().and_then(|fields| fields.get_attr(key).ok());
        let own = || self.own.iter().rfind(|(name, _)| *name == key).map(|(_, it)| it.clone());
        field.filter(|it| !it.is_undefined()).or_else(own)
    }
}

/// What a template or an expression was compiled from.
#[derive(Clone, Debug)]
struct Code {
    source: Arc<str>,
    place: Place,
    /// The variables that it names, in order.
    names: Arc<[String]>,
}

impl Code {
    fn compile<T: Send>(
        source: &str,
        place: &Place,
        compile: impl FnOnce() -> Result<(T, HashSet<String>), minijinja::Error> + Send,
    ) -> Result<(Self, T), Problem> {
        let code = Self { source: source.into(), place: place.clone(), names: Arc::new([]) };
        let compiled = with_room_for(source, compile).map_err(|it| it.at(place))?;
        let (compiled, mut names) = compiled.map_err(|error| code.explain(&error, None))?;
        LANGUAGE.globals().for_each(|(global, _)| _ = names.remove(global));
        Loading::current(|loading| loading.hides_canary |= names.contains("canary"));
        let mut names = Vec::from_iter(names);
        names.sort_unstable();
        Ok((Self { names: names.into(), ..code }, compiled))
    }

    fn refuse_names_beyond(&self, known: &[&str]) -> Result<(), Problem> {
        match self.names.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(Problem::unknown("variable", name, known).at(&self.place)),
            None => Ok(()),
        }
    }

    fn explain(&self, error: &minijinja::Error, vars: Option<&Vars>) -> Problem {
        if let Some(vars) =
            vars.filter(|it| error.kind() == ErrorKind::UndefinedError && it.fields.is_none())
            && let Err(unknown) =
                self.refuse_names_beyond(&Vec::from_iter(vars.own.iter().map(|it| it.0)))
        {
            return unknown;
        }
        let detail = error.detail().map(|it| format!(": {it}")).unwrap_or_default();
        let culprit =
            error.range().and_then(|range| self.source.get(range)).filter(|it| !it.is_empty());
        let culprit = culprit.map(|it| format!(" at `{it}`")).unwrap_or_default();
        Problem::bad_input(format!("in this template, {}{detail}{culprit}", error.kind()))
            .at(&self.place)
    }
}

/// Text with `{{ holes }}`.
#[derive(Clone, Debug)]
pub struct Template {
    code: Code,
    /// Plain text needs none.
    compiled: Option<Arc<Environment<'static>>>,
}

impl Template {
    /// Compiles `source`, which was written at `place`.
    pub fn new(source: &str, place: &Place) -> Result<Self, Problem> {
        if !source.contains('{') {
            let code = Code { source: source.into(), place: place.clone(), names: Arc::new([]) };
            return Ok(Self { code, compiled: None });
        }
        let (code, language) = Code::compile(source, place, || {
            let mut language = LANGUAGE.clone();
            language.add_template_owned("", source.to_owned())?;
            let names = language.get_template("")?.undeclared_variables(false);
            Ok((language, names))
        })?;
        Ok(Self { code, compiled: Some(Arc::new(language)) })
    }

    /// The text as it was written.
    pub fn source(&self) -> &str {
        &self.code.source
    }

    /// Where it was written.
    pub fn place(&self) -> &Place {
        &self.code.place
    }

    pub(crate) fn as_plain(&self) -> Option<&Arc<str>> {
        self.compiled.is_none().then_some(&self.code.source)
    }

    /// Whether it names the variable `name`.
    pub fn uses(&self, name: &str) -> bool {
        self.code.names.iter().any(|used| used == name)
    }

    /// Refuses it if it names a variable that is not `known`, even where that is seldom reached.
    pub fn only_using(self, known: &[&str]) -> Result<Self, Problem> {
        self.code.refuse_names_beyond(known).map(|()| self)
    }

    /// Fills the holes.
    pub fn render(&self, vars: &Vars) -> Result<Arc<str>, Problem> {
        let Some(language) = &self.compiled else { return Ok(self.code.source.clone()) };
        let text =
            language.get_template("").and_then(|it| it.render(Value::from_object(vars.clone())));
        let text = text.map_err(|error| self.code.explain(&error, Some(vars)))?;
        limits::check_message(&text).map_err(|problem| problem.at(self.place()))?;
        Ok(text.into())
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| Self::new(&node.to::<String>()?, node.place()))
    }
}

/// What stands inside `{{ }}`, on its own: `task.total > 100`.
#[derive(Clone, Debug)]
pub struct Expression {
    code: Code,
    compiled: Arc<minijinja::Expression<'static, 'static>>,
}

impl Expression {
    /// The value as JSON. An undefined one is an error, since it is nearly always a misspelling.
    pub fn value(&self, vars: &Vars) -> Result<serde_json::Value, Problem> {
        serde_json::to_value(self.evaluate(vars)?)
            .map_err(|it| Problem::bad_input(it).at(self.place()))
    }

    /// Whether the value is true, or at least not empty, zero or none.
    pub fn holds(&self, vars: &Vars) -> Result<bool, Problem> {
        Ok(self.evaluate(vars)?.is_true())
    }

    /// Where it was written.
    pub fn place(&self) -> &Place {
        &self.code.place
    }

    fn evaluate(&self, vars: &Vars) -> Result<Value, Problem> {
        match self.compiled.eval(Value::from_object(vars.clone())) {
            Ok(value) if value.is_undefined() => {
                Err(Problem::bad_input(format!("`{}` is undefined", self.code.source))
                    .at(self.place()))
            }
            result => result.map_err(|error| self.code.explain(&error, Some(vars))),
        }
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let source: String = node.to()?;
            if source.trim_start().starts_with("{{") {
                return Err(Problem::bad_input("this is an expression, so leave out the {{ }}"));
            }
            let (code, compiled) = Code::compile(&source, node.place(), || {
                let compiled = LANGUAGE.compile_expression_owned(source.clone())?;
                let names = compiled.undeclared_variables(false);
                Ok((Arc::new(compiled), names))
            })?;
            Ok(Self { code, compiled })
        })
    }
}
