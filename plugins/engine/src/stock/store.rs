//! A tool environment that is declared in RON: JSON state, and tools that work on a part of it.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::{
    Problem,
    chat::ToolSchema,
    config::{Expression, Node, Placed, Template, Vars},
    extend::Environment,
    text,
};

#[derive(Deserialize)]
pub struct Store {
    state: Option<Data>,
    tools: IndexMap<String, Tool>,
}

#[derive(Deserialize)]
struct Tool {
    about: String,
    #[serde(default)]
    takes: IndexMap<String, Parameter>,
    does: Placed<Action>,
    /// What it returns, in place of the `result` of what it does.
    says: Option<Template>,
}

/// A type, and what to tell the model of the parameter.
#[derive(Deserialize)]
enum Parameter {
    Text { about: Option<String> },
    Number { about: Option<String> },
    Integer { about: Option<String> },
    Boolean { about: Option<String> },
    OneOf(Vec<String>),
    Optional(Box<Parameter>),
}

/// What a tool does. Each `at` is a JSON pointer, such as `/inbox/0`.
#[derive(Deserialize)]
enum Action {
    /// Returns what is there or, if that is a map or list and there is a `key`, one item of it.
    Read { at: String, key: Option<Expression> },
    /// Returns the items of a list or map that hold every word of `query`.
    Search { at: String, query: Expression },
    /// Adds an item to a list. The default is the arguments.
    Append { at: String, item: Option<Expression> },
    /// Replaces what is there, or its item `key`. The value can name the `old` one.
    Update { at: String, key: Option<Expression>, to: Expression },
    /// Returns a value, and changes nothing.
    Return(Expression),
}

/// JSON whose strings are templates, or `From("task.inbox")` in place of any part.
enum Data {
    Plain(Value),
    Text(Template),
    From(Expression),
    List(Vec<Data>),
    Map(IndexMap<String, Data>),
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct From(Expression);

        Node::convert(deserializer, |node| match node.name() {
            Some("From") => node.to().map(|From(expression)| Self::From(expression)),
            _ if node.text().is_some() => node.to().map(Self::Text),
            _ if node.is_list() => node.to().map(Self::List),
            None if node.keys().next().is_some() => node.to().map(Self::Map),
            _ => node.to().map(Self::Plain),
        })
    }
}

impl Data {
    fn fill(&self, vars: &Vars) -> Result<Value, Problem> {
        match self {
            Self::Plain(value) => Ok(value.clone()),
            Self::Text(template) => Ok(Value::from(&*template.render(vars)?)),
            Self::From(expression) => expression.value(vars),
            Self::List(items) => items.iter().map(|item| item.fill(vars)).collect(),
            Self::Map(entries) => {
                entries.iter().map(|(key, data)| Ok((key, data.fill(vars)?))).collect()
            }
        }
    }
}

impl Parameter {
    fn schema(&self) -> Value {
        let (kind, about) = match self {
            Self::Text { about } => ("string", about),
            Self::Number { about } => ("number", about),
            Self::Integer { about } => ("integer", about),
            Self::Boolean { about } => ("boolean", about),
            Self::OneOf(choices) => return json!({"type": "string", "enum": choices}),
            Self::Optional(inner) => return inner.schema(),
        };
        match about {
            Some(about) => json!({"type": kind, "description": about}),
            None => json!({"type": kind}),
        }
    }

    /// The value in this type. Models often quote a number, or leave the quotes off an id.
    fn accept(&self, value: &Value) -> Result<Value, String> {
        let unquoted = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let bare = unquoted.as_ref().unwrap_or(value);
        let (accepted, wanted) = match self {
            Self::Optional(_) if value.is_null() => return Ok(Value::Null),
            Self::Optional(inner) => return inner.accept(value),
            Self::Text { .. } if value.is_number() => return Ok(value.to_string().into()),
            Self::Text { .. } => (value.is_string().then_some(value), "a string".into()),
            Self::Number { .. } => (bare.is_number().then_some(bare), "a number".into()),
            Self::Integer { .. } => (bare.is_i64().then_some(bare), "a whole number".into()),
            Self::Boolean { .. } => (bare.is_boolean().then_some(bare), "true or false".into()),
            Self::OneOf(choices) => (
                choices.iter().any(|choice| value == choice).then_some(value),
                format!("one of {}", choices.join(", ")),
            ),
        };
        accepted.cloned().ok_or(wanted)
    }
}

impl Tool {
    fn accept(&self, given: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        if let Some(name) = given.keys().find(|name| !self.takes.contains_key(*name)) {
            return Err(Problem::unknown("argument", name, self.takes.keys()).to_string());
        }
        let accept = |(name, parameter): (&String, &Parameter)| match (
            parameter.accept(given.get(name).unwrap_or(&Value::Null)),
            given.contains_key(name),
        ) {
            (Ok(value), _) => Ok((name.clone(), value)),
            (Err(wanted), true) => Err(format!("the argument `{name}` must be {wanted}")),
            (Err(wanted), false) => Err(format!("the argument `{name}` ({wanted}) is missing")),
        };
        self.takes.iter().map(accept).collect()
    }
}

impl Action {
    fn perform(
        &self,
        state: &mut Value,
        arguments: Map<String, Value>,
        vars: &Vars,
    ) -> Result<Result<Value, String>, Problem> {
        let (at, key) = match self {
            Self::Return(value) => return value.value(vars).map(Ok),
            Self::Read { at, key } | Self::Update { at, key, .. } => (at, key.as_ref()),
            Self::Search { at, .. } | Self::Append { at, .. } => (at, None),
        };
        let lacks = |what: &str| Problem::bad_input(format!("the state has no {what} at `{at}`"));
        let mut part = state.pointer_mut(at).ok_or_else(|| lacks("value"))?;
        if let Some(key) = key {
            let key = text::plain(&key.value(vars)?);
            let item = match (part, self) {
                (Value::Object(map), Self::Update { .. }) => {
                    Some(map.entry(&key).or_insert(Value::Null))
                }
                (Value::Object(map), _) => map.get_mut(&key),
                (Value::Array(list), _) => {
                    key.parse().ok().and_then(|index: usize| list.get_mut(index))
                }
                _ => return Err(lacks("map or list")),
            };
            let Some(item) = item else { return Ok(Err(format!("there is no `{key}`"))) };
            part = item;
        }
        match (self, part) {
            (Self::Search { query, .. }, part) => return Ok(Ok(search(part, &query.value(vars)?))),
            (Self::Append { item: Some(item), .. }, Value::Array(list)) => {
                list.push(item.value(vars)?);
            }
            (Self::Append { .. }, Value::Array(list)) => list.push(arguments.into()),
            (Self::Append { .. }, _) => return Err(lacks("list")),
            // What the value cannot be computed from, such as an unknown key, is the caller's mistake.
            (Self::Update { to, .. }, part) => match to.value(&vars.clone().with("old", &part)) {
                Ok(new) => *part = new,
                Err(_) if part.is_null() => return Ok(Err("there is no such item".into())),
                Err(problem) => return Err(problem),
            },
            (_, part) => return Ok(Ok(part.clone())),
        }
        Ok(Ok("Done.".into()))
    }
}

fn search(among: &Value, query: &Value) -> Value {
    let query = text::plain(query);
    let items: Vec<Value> = match among {
        Value::Array(items) => items.clone(),
        Value::Object(map) => map.iter().map(|(key, item)| json!({key: item})).collect(),
        single => vec![single.clone()],
    };
    let fits = |item: &Value| {
        let item = text::plain(item);
        query.split_whitespace().all(|word| text::mentions(&item, word))
    };
    match items.into_iter().filter(fits).collect::<Vec<_>>() {
        found if found.is_empty() => "Nothing was found.".into(),
        found => found.into(),
    }
}

impl Environment for Store {
    fn is_free(&self) -> bool {
        true
    }

    fn tools(&self) -> Vec<ToolSchema> {
        let schema = |(name, tool): (&String, &Tool)| {
            let properties: Value =
                tool.takes.iter().map(|(name, parameter)| (name, parameter.schema())).collect();
            let required = tool
                .takes
                .iter()
                .filter(|(_, parameter)| !matches!(parameter, Parameter::Optional(_)));
            let required: Vec<&String> = required.map(|(name, _)| name).collect();
            let parameters =
                json!({"type": "object", "properties": properties, "required": required});
            ToolSchema { name: name.clone(), description: tool.about.clone(), parameters }
        };
        self.tools.iter().map(schema).collect()
    }

    fn start(&self, vars: &Vars) -> Result<Value, Problem> {
        let state = self.state.as_ref().map_or(Ok(json!({})), |state| state.fill(vars))?;
        for Tool { does, .. } in self.tools.values() {
            if let Action::Read { at, .. }
            | Action::Search { at, .. }
            | Action::Append { at, .. }
            | Action::Update { at, .. } = &**does
                && state.pointer(at).is_none()
            {
                let message =
                    format!("the state has nothing at `{at}`; a pointer looks like `/inbox/0`");
                return Err(Problem::bad_input(message).at(&does.place));
            }
        }
        Ok(state)
    }

    fn call(
        &self,
        state: &mut Value,
        tool: &str,
        arguments: &Map<String, Value>,
        vars: &Vars,
    ) -> Result<Result<Value, String>, Problem> {
        let tool = self
            .tools
            .get(tool)
            .ok_or_else(|| Problem::unknown("tool", tool, self.tools.keys()))?;
        let arguments = match tool.accept(arguments) {
            Ok(arguments) => arguments,
            Err(mistake) => return Ok(Err(mistake)),
        };
        let vars = vars.clone().with("state", &state).with_fields(&arguments);
        let result = tool
            .does
            .perform(state, arguments, &vars)
            .map_err(|problem| problem.at(&tool.does.place))?;
        match (result, &tool.says) {
            (Ok(result), Some(says)) => {
                Ok(Ok(Value::from(&*says.render(&vars.with("result", result))?)))
            }
            (result, _) => Ok(result),
        }
    }
}
