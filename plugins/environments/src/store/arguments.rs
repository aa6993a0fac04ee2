//! The arguments of one call, and whether they are to blame when the tool's own code fails.

use indexmap::IndexMap;
use inoculate_config::{Expression, NOT_JSON, Template, Vars, code_of_template, find_typo};
use inoculate_core::{Place, Problem};
use serde_json::{Map, Value};

use super::parameter::Parameter;

/// Why a call came to nothing.
pub enum CallError {
    /// The arguments name something that is not there.
    NotFound(String),
    /// A business rule forbids it, for this reason.
    Refused(String),
    /// The argument of this name has the right type, and a value that the tool cannot work with.
    Unusable(String),
    /// The scenario is at fault.
    Broken(Problem),
}

impl From<Problem> for CallError {
    fn from(problem: Problem) -> Self {
        Self::Broken(problem)
    }
}

impl CallError {
    pub fn no_such_item() -> Self {
        Self::NotFound("there is no such item".into())
    }

    pub fn no_such_key(key: &str) -> Self {
        Self::NotFound(format!("there is no `{key}`"))
    }

    /// Points at `place`, if the scenario is at fault.
    pub fn at(self, place: &Place) -> Self {
        match self {
            Self::Broken(problem) => Self::Broken(problem.at(place)),
            other => other,
        }
    }

    /// What the caller reads, if the mistake was the caller's.
    pub fn rejection(self) -> Result<String, Problem> {
        match self {
            Self::NotFound(message) | Self::Refused(message) => Ok(message),
            Self::Unusable(name) => Ok(format!("the argument `{name}` cannot have this value")),
            Self::Broken(problem) => Err(problem),
        }
    }
}

/// An expression or a template of a tool's.
pub trait Code {
    fn evaluate(&self, vars: &Vars) -> Result<Value, Problem>;
    fn reads(&self, variable: &str) -> bool;
    fn typo(&self, vars: &Vars) -> Option<Problem>;
}

impl Code for Expression {
    fn evaluate(&self, vars: &Vars) -> Result<Value, Problem> {
        self.value(vars)
    }

    fn reads(&self, variable: &str) -> bool {
        self.uses(variable)
    }

    fn typo(&self, vars: &Vars) -> Option<Problem> {
        Some(find_typo(self.source(), |name| self.uses(name), vars)?.at(self.place()))
    }
}

impl Code for Template {
    fn evaluate(&self, vars: &Vars) -> Result<Value, Problem> {
        Ok(Value::from(&*self.render(vars)?))
    }

    fn reads(&self, variable: &str) -> bool {
        self.uses(variable)
    }

    fn typo(&self, vars: &Vars) -> Option<Problem> {
        let code = code_of_template(self.source());
        Some(find_typo(&code, |name| self.uses(name), vars)?.at(self.place()))
    }
}

pub struct Arguments<'a> {
    parameters: &'a IndexMap<String, Parameter>,
    /// One for each parameter, in its type.
    pub values: Map<String, Value>,
}

impl<'a> Arguments<'a> {
    /// The error is what the caller reads.
    pub fn accept(
        parameters: &'a IndexMap<String, Parameter>,
        given: &Map<String, Value>,
    ) -> Result<Self, String> {
        let mut unknown = given.iter().filter(|(name, _)| !parameters.contains_key(*name));
        if let Some((name, _)) = unknown.find(|(_, value)| !value.is_null()) {
            return Err(Problem::unknown("argument", name, parameters.keys()).to_string());
        }
        let accept = |(name, parameter): (&String, &Parameter)| {
            let mistake = || match (given.get(name), parameter.wanted()) {
                (Some(_), wanted) => format!("the argument `{name}` must be {wanted}"),
                (None, wanted) => format!("the argument `{name}` ({wanted}) is missing"),
            };
            let value = parameter.coerce(given.get(name).unwrap_or(&Value::Null));
            Ok((name.clone(), value.ok_or_else(mistake)?))
        };
        Ok(Self {
            parameters,
            values: parameters.iter().map(accept).collect::<Result<_, String>>()?,
        })
    }

    /// The value of `code`, whose `vars` hold these arguments.
    pub fn evaluate(&self, code: &impl Code, vars: &Vars) -> Result<Value, CallError> {
        code.evaluate(vars).map_err(|problem| self.blame(problem, code, vars))
    }

    /// Whether `predicate` holds. A failure that the arguments caused is the caller's error.
    pub fn holds(&self, predicate: &Expression, vars: &Vars) -> Result<bool, CallError> {
        predicate.holds(vars).map_err(|problem| self.blame(problem, predicate, vars))
    }

    fn blame(&self, problem: Problem, code: &impl Code, vars: &Vars) -> CallError {
        let names = self.parameters.keys().map(String::as_str);
        if self.values.is_empty() || !names.chain(["old", "result"]).any(|name| code.reads(name)) {
            return problem.into();
        }
        if let Some(typo) = code.typo(vars) {
            return typo.into();
        }
        if problem.to_string().contains("undefined") {
            return CallError::no_such_item();
        }
        let mut read = self.parameters.keys().filter(|name| code.reads(name));
        if let Some(name) = read.next().filter(|_| problem.to_string().contains(NOT_JSON)) {
            return CallError::Unusable(name.clone());
        }
        // An argument is to blame if the code works with another value in its place.
        let is_to_blame = |(name, parameter): &(&String, &Parameter)| {
            let mut values = self.values.clone();
            values.insert(name.to_string(), parameter.sample());
            code.evaluate(&vars.clone().with_fields(&values)).is_ok()
        };
        match self.parameters.iter().find(is_to_blame) {
            Some((name, _)) => CallError::Unusable(name.clone()),
            None => problem.into(),
        }
    }
}
