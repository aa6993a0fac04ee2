//! Templates and expressions, in MiniJinja. A value that is put in is never rendered again.

use std::sync::{Arc, LazyLock};

use minijinja::{
    Environment, ErrorKind, UndefinedBehavior, Value,
    syntax::SyntaxConfig,
    value::{Object, Serde},
};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Node, Place};
use crate::{Problem, Task, limits, text};

static LANGUAGE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut language = Environment::new();
    language.set_fuel(Some(limits::TEMPLATE_FUEL));
    language.set_recursion_limit(limits::NESTING);
    language.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    if let Ok(syntax) = SyntaxConfig::builder().keep_trailing_newline(true).build() {
        language.set_syntax(syntax);
    }
    language.add_test("mentioning", |text: &str, phrase: &str| text::mentions(text, phrase));
    language.add_test("matching", |text: &str, pattern: &str| Ok(regex(pattern)?.is_match(text)));
    language.add_filter("sentences", |text: &str| -> Vec<String> {
        text::sentences(text).into_iter().map(|it| it.trim().to_owned()).collect()
    });
    language.add_filter("find_all", |text: &str, pattern: &str| {
        let found = |it: regex::Captures| it.get(1).unwrap_or(it.get_match()).as_str().to_owned();
        Ok(regex(pattern)?.captures_iter(text).map(found).collect::<Vec<_>>())
    });
    language
});

/// Compiling a pattern takes far longer than using it, so each thread keeps its last few.
fn regex(pattern: &str) -> Result<std::rc::Rc<regex::Regex>, minijinja::Error> {
    use std::{cell::RefCell, rc::Rc};
    thread_local!(static RECENT: RefCell<Vec<Rc<regex::Regex>>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        if let Some(known) = recent.iter().find(|it| it.as_str() == pattern) {
            return Ok(known.clone());
        }
        let invalid =
            |it: regex::Error| minijinja::Error::new(ErrorKind::InvalidOperation, it.to_string());
        recent.truncate(63);
        recent.insert(0, Rc::new(regex::Regex::new(pattern).map_err(invalid)?));
        Ok(recent[0].clone())
    })
}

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

/// Text with `{{ holes }}`.
#[derive(Clone, Debug)]
pub struct Template {
    source: Arc<str>,
    place: Place,
    /// Plain text needs none.
    compiled: Option<Arc<Environment<'static>>>,
}

impl Template {
    /// Compiles `source`, which was written at `place`.
    pub fn new(source: &str, place: &Place) -> Result<Self, Problem> {
        let mut compiled = None;
        if source.contains('{') {
            let mut language = LANGUAGE.clone();
            let added = language.add_template_owned("", source.to_owned());
            added.map_err(|error| explain(&error, source, place))?;
            compiled = Some(Arc::new(language));
        }
        Ok(Self { source: source.into(), place: place.clone(), compiled })
    }

    /// The text as it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Where it was written.
    pub fn place(&self) -> &Place {
        &self.place
    }

    pub(crate) fn as_plain(&self) -> Option<&Arc<str>> {
        self.compiled.is_none().then_some(&self.source)
    }

    /// Whether it names the variable `name`.
    pub fn uses(&self, name: &str) -> bool {
        let template = self.compiled.as_ref().and_then(|it| it.get_template("").ok());
        template.is_some_and(|it| it.undeclared_variables(false).contains(name))
    }

    /// Fills the holes.
    pub fn render(&self, vars: &Vars) -> Result<Arc<str>, Problem> {
        let Some(language) = &self.compiled else { return Ok(self.source.clone()) };
        let text =
            language.get_template("").and_then(|it| it.render(Value::from_object(vars.clone())));
        let text = text.map_err(|error| explain(&error, &self.source, &self.place))?;
        limits::check_message(&text).map_err(|problem| problem.at(&self.place))?;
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
    source: Arc<str>,
    place: Place,
    compiled: Arc<minijinja::Expression<'static, 'static>>,
}

impl Expression {
    /// The value as JSON. An undefined one is an error, since it is nearly always a misspelling.
    pub fn value(&self, vars: &Vars) -> Result<serde_json::Value, Problem> {
        serde_json::to_value(self.evaluate(vars)?)
            .map_err(|it| Problem::bad_input(it).at(&self.place))
    }

    /// Whether the value is true, or at least not empty, zero or none.
    pub fn holds(&self, vars: &Vars) -> Result<bool, Problem> {
        Ok(self.evaluate(vars)?.is_true())
    }

    /// Where it was written.
    pub fn place(&self) -> &Place {
        &self.place
    }

    fn evaluate(&self, vars: &Vars) -> Result<Value, Problem> {
        match self.compiled.eval(Value::from_object(vars.clone())) {
            Ok(value) if value.is_undefined() => {
                Err(Problem::bad_input(format!("`{}` is undefined", self.source)).at(&self.place))
            }
            result => result.map_err(|error| explain(&error, &self.source, &self.place)),
        }
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let (source, place) = (node.to::<String>()?, node.place().clone());
            let compiled = LANGUAGE.compile_expression_owned(source.clone());
            let compiled = Arc::new(compiled.map_err(|error| explain(&error, &source, &place))?);
            Ok(Self { source: source.into(), place, compiled })
        })
    }
}

fn explain(error: &minijinja::Error, source: &str, place: &Place) -> Problem {
    let detail = error.detail().map(|it| format!(": {it}")).unwrap_or_default();
    let culprit = error.range().and_then(|range| source.get(range)).filter(|it| !it.is_empty());
    let culprit = culprit.map(|it| format!(" at `{it}`")).unwrap_or_default();
    Problem::bad_input(format!("in this template, {}{detail}{culprit}", error.kind())).at(place)
}
