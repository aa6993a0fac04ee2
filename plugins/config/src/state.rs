//! The state that an environment starts an episode with.

use indexmap::IndexMap;
use inoculate_core::Problem;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::{
    node::Node,
    template::{Expression, Template},
    values::Placed,
    vars::Vars,
};

/// JSON whose strings and keys are templates, or `From("task.inbox")` in place of any part.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct StateTemplate(Data);

impl StateTemplate {
    /// The state for one episode.
    pub fn fill(&self, vars: &Vars) -> Result<Value, Problem> {
        self.0.fill(vars)
    }

    /// Its entries whose keys are the same in every episode, for use before there is one. A text is
    /// as it is written, with any template unfilled, and every other value is null.
    pub fn fixed_entries(&self) -> Map<String, Value> {
        let Data::Map(entries) = &self.0 else { return Map::new() };
        let fixed = entries.iter().filter(|(key, _)| !key.source().contains('{'));
        let as_written = |data: &Data| match data {
            Data::Text(text) => text.source().into(),
            _ => Value::Null,
        };
        fixed.map(|(key, data)| (key.source().to_owned(), as_written(data))).collect()
    }
}

enum Data {
    Plain(Value),
    Text(Template),
    From(Expression),
    List(Vec<Data>),
    Map(Vec<(Template, Data)>),
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct From(Expression);

        Node::convert(deserializer, |node| match node.name() {
            Some("From") => node.to().map(|From(expression)| Self::From(expression)),
            _ if node.text().is_some() => node.to().map(Self::Text),
            _ if node.is_list() => node.to().map(Self::List),
            None if node.keys().next().is_some() => Self::map(node.to()?),
            _ => node.to().map(Self::Plain),
        })
    }
}

impl Data {
    fn map(entries: IndexMap<String, Placed<Self>>) -> Result<Self, Problem> {
        let entry = |(key, data): (String, Placed<Self>)| {
            Ok((Template::new(&key, &data.place)?, data.value))
        };
        entries.into_iter().map(entry).collect::<Result<_, _>>().map(Self::Map)
    }

    fn fill(&self, vars: &Vars) -> Result<Value, Problem> {
        match self {
            Self::Plain(value) => Ok(value.clone()),
            Self::Text(template) => Ok(Value::from(&*template.render(vars)?)),
            Self::From(expression) => expression.value(vars),
            Self::List(items) => items.iter().map(|item| item.fill(vars)).collect(),
            Self::Map(entries) => {
                let mut map = Map::new();
                for (template, data) in entries {
                    let key = template.render(vars)?;
                    if map.insert(key.to_string(), data.fill(vars)?).is_some() {
                        let twice = Problem::bad_input(format!("two keys come to `{key}`"));
                        return Err(twice.at(template.place()));
                    }
                }
                Ok(map.into())
            }
        }
    }
}
