//! Templates and expressions. A value that is put in is never rendered again.

use std::{collections::HashSet, sync::Arc};

use inoculate_core::{Place, Problem, limits};
use minijinja::{Environment, ErrorKind, Value, value::ValueKind};
use serde::{Deserialize, Deserializer};

use crate::{
    budget,
    language::{LANGUAGE, with_room_for},
    loading::Loading,
    node::Node,
    rewrite::{as_written, rewrite},
    typos::find_typo,
    vars::Vars,
};

/// What a template or an expression was compiled from.
#[derive(Clone, Debug)]
struct Code {
    source: Arc<str>,
    /// What was compiled in its place, which the positions in errors refer to.
    rewritten: Option<Arc<str>>,
    place: Place,
    /// The variables that it names, in order.
    names: Arc<[String]>,
    /// If it is only a variable and its attributes, such as `task.city`: their names.
    path: Option<Arc<[String]>>,
}

impl Code {
    fn new(source: &str, place: &Place) -> Self {
        Self {
            source: source.into(),
            rewritten: None,
            place: place.clone(),
            names: Arc::default(),
            path: None,
        }
    }

    /// Notes that the code comes to `expression`, if that is a path.
    fn with_path(self, expression: &str) -> Self {
        let path: Arc<[String]> = expression.trim().split('.').map(str::to_owned).collect();
        let is_name = |part: &String| {
            part.starts_with(|c: char| c.is_ascii_alphabetic())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let is_path = path.iter().all(is_name) && *self.names == path[..1];
        Self { path: is_path.then_some(path), ..self }
    }

    /// The value at its path. Most of what judges evaluate is a path, which needs no interpreter.
    fn follow_path(&self, vars: &Vars) -> Option<Value> {
        let (variable, attributes) = self.path.as_ref()?.split_first()?;
        let value = attributes
            .iter()
            .try_fold(vars.lookup(variable)?, |value, name| value.get_attr(name).ok());
        value.filter(|value| !value.is_undefined())
    }

    fn compile<T: Send>(
        source: &str,
        place: &Place,
        is_expression: bool,
        compile: impl Fn(&str) -> Result<(T, HashSet<String>), minijinja::Error> + Sync,
    ) -> Result<(Self, T), Problem> {
        let attempt = |code: &Self, text: &str| {
            let compiled =
                with_room_for(source, || compile(text)).map_err(|problem| problem.at(place))?;
            compiled.map_err(|error| code.explain(&error, None))
        };
        // As it was written first, so that a mistake is shown in the author's own words.
        let mut code = Self::new(source, place);
        let (mut compiled, mut names) = attempt(&code, source)?;
        code.rewritten =
            Some(rewrite(source, is_expression).into()).filter(|new: &Arc<str>| **new != *source);
        if let Some(rewritten) = &code.rewritten {
            compiled = attempt(&code, rewritten)?.0;
        }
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
        if error.kind() == ErrorKind::UndefinedError
            && let Some(known) = vars.and_then(Vars::names)
            && let Err(unknown) = self.refuse_names_beyond(&known)
        {
            return unknown;
        }
        if error.kind() == ErrorKind::OutOfFuel {
            return Problem::bad_input(budget::explanation()).at(&self.place);
        }
        if error.kind() == ErrorKind::SyntaxError
            && error.detail() == Some("unexpected character")
            && self.source.contains('\u{a0}')
        {
            let cause = "this template has a no-break space; within {{ }}, type an ordinary one";
            return Problem::bad_input(cause).at(&self.place);
        }
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let culprit = error
            .range()
            .and_then(|range| self.rewritten.as_ref().unwrap_or(&self.source).get(range))
            .filter(|culprit| !culprit.is_empty())
            .map(as_written);
        let culprit = culprit.map(|culprit| format!(" at `{culprit}`")).unwrap_or_default();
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
            return Ok(Self { code: Code::new(source, place), compiled: None });
        }
        let (code, language) = Code::compile(source, place, false, |source| {
            let mut language = LANGUAGE.clone();
            language.add_template_owned("", source.to_owned())?;
            let names = language.get_template("")?.undeclared_variables(false);
            Ok((language, names))
        })?;
        let only_hole = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        Ok(Self {
            code: code.with_path(only_hole.unwrap_or("")),
            compiled: Some(Arc::new(language)),
        })
    }

    /// The source of a template that gives `text` as it is.
    pub fn escape(text: &str) -> String {
        text.replace('{', Self::BRACE)
    }

    /// How [`escape`](Self::escape) writes an opening brace.
    pub const BRACE: &str = "{{ '{' }}";

    /// The text as it was written.
    pub fn source(&self) -> &str {
        &self.code.source
    }

    /// Where it was written.
    pub fn place(&self) -> &Place {
        &self.code.place
    }

    /// Its text, if it has no holes.
    pub fn as_plain(&self) -> Option<&Arc<str>> {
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
            match self.code.follow_path(vars).filter(|value| value.kind() == ValueKind::String) {
                Some(text) => text.to_str().unwrap_or_default(),
                None => {
                    let context = Value::from_object(vars.clone());
                    let text =
                        language.get_template("").and_then(|template| template.render(context));
                    text.map_err(|error| self.code.explain(&error, Some(vars)))?.into()
                }
            };
        limits::check_message(&text).map_err(|problem| problem.at(self.place()))?;
        Ok(text)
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
        let value = self.evaluate(vars)?;
        if self.code.path.is_none() {
            budget::check_size(&value).map_err(|error| self.code.explain(&error, None))?;
        }
        serde_json::to_value(value).map_err(|error| Problem::bad_input(error).at(self.place()))
    }

    /// The expression as it was written.
    pub fn source(&self) -> &str {
        &self.code.source
    }

    /// Whether the value is true, or at least not empty, zero or none.
    pub fn holds(&self, vars: &Vars) -> Result<bool, Problem> {
        Ok(self.evaluate(vars)?.is_true())
    }

    /// As [`holds`](Self::holds), over values that a model has chosen. It gives `None` if it fails
    /// on those values, and an error only for a name that no values could make right.
    pub fn try_holds(&self, vars: &Vars) -> Result<Option<bool>, Problem> {
        self.holds(vars).map(Some).or_else(|_| {
            // A model may leave any argument out, so the fields of `arguments` cannot be checked.
            let is_checked = |name: &str| name != "arguments" && self.uses(name);
            let typo = find_typo(self.source(), is_checked, vars);
            typo.map_or(Ok(None), |typo| Err(typo.at(self.place())))
        })
    }

    /// Where it was written.
    pub fn place(&self) -> &Place {
        &self.code.place
    }

    /// Whether it names the variable `name`.
    pub fn uses(&self, name: &str) -> bool {
        self.code.names.iter().any(|used| used == name)
    }

    fn evaluate(&self, vars: &Vars) -> Result<Value, Problem> {
        if let Some(value) = self.code.follow_path(vars) {
            return Ok(value);
        }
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
            let (code, compiled) = Code::compile(&source, node.place(), true, |source| {
                let compiled = LANGUAGE.compile_expression_owned(source.to_owned())?;
                let names = compiled.undeclared_variables(false);
                Ok((Arc::new(compiled), names))
            })?;
            Ok(Self { code: code.with_path(&source), compiled })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use inoculate_core::Source;

    #[test]
    fn a_path_gives_what_the_interpreter_gives() {
        let task =
            json!({"city": "<Rome>", "n": 1.5, "none": null, "list": [1], "in": {"deep": "x"}});
        let vars = Vars::default().with("task", task).with("true", "hidden").shared();
        let paths = [
            "task.city",
            "task.n",
            "task.none",
            "task.none.x",
            "task.list",
            "task.in.deep",
            "task.absent",
            "task.list.0",
            "tusk",
            "true",
        ];
        for path in paths {
            let place = Source::inline("test", "").place(0);
            let node =
                |text: &str| Node::parse(&Source::inline("test", Node::quote(text))).unwrap();
            let value = |text: &str| node(text).to::<Expression>().unwrap().value(&vars).ok();
            let text = |text: &str| Template::new(text, &place).unwrap().render(&vars).ok();
            // Brackets keep an expression from being taken for a path.
            assert_eq!(value(path), value(&format!("({path})")), "{path}");
            assert_eq!(
                text(&format!("{{{{ {path} }}}}")),
                text(&format!("{{{{ ({path}) }}}}")),
                "{path}"
            );
        }
    }
}
