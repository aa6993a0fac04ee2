//! The lines that an environment's program writes.

use std::sync::Arc;

use indexmap::IndexMap;
use inoculate_core::{Listing, Split, Task, chat::ToolSchema};
use inoculate_engine::extend::Observation;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The version of the lines that a program reads.
pub const FORMAT: u32 = 1;

/// The answer to `describe`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    tools: Vec<Tool>,
    #[serde(default)]
    tasks: Vec<Map<String, Value>>,
    #[serde(default)]
    scores: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tool {
    name: String,
    description: String,
    parameters: Option<Map<String, Value>>,
}

impl TryFrom<Description> for Listing {
    type Error = String;

    fn try_from(Description { tools, tasks, scores }: Description) -> Result<Self, String> {
        let schema = |Tool { name, description, parameters }| {
            let none = json!({"type": "object", "properties": {}});
            ToolSchema::new(name, description, parameters.map_or(none, Value::from))
        };
        let tools = tools.into_iter().map(schema).collect();
        let tasks = tasks.into_iter().zip(1..).map(task).collect::<Result<_, _>>()?;
        Ok(Self { tools, scores, tasks, ..Self::default() })
    }
}

fn task((row, number): (Map<String, Value>, usize)) -> Result<(Task, Option<Split>), String> {
    let mistake =
        |what: &dyn std::fmt::Display| format!("listed a task, number {number}, with {what}");
    let prompt =
        row.get("prompt").and_then(Value::as_str).ok_or_else(|| mistake(&"no `prompt`"))?;
    let split = row.get("split").and_then(Value::as_str).map(str::parse).transpose();
    let split = split.map_err(|problem| mistake(&format!("an {problem}")))?;
    let id = row.get("id").map_or(number.to_string(), inoculate_core::text::plain);
    Ok((Task::new(id, prompt, row.clone().into()), split))
}

/// The answer to `reset`, `call` and `judge`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Answer {
    result: Value,
    error: Option<String>,
    state: Option<Value>,
    descriptions: IndexMap<String, String>,
    scores: IndexMap<Arc<str>, Value>,
}

impl TryFrom<Answer> for Observation {
    type Error = String;

    fn try_from(
        Answer { result, error, state, descriptions, scores }: Answer,
    ) -> Result<Self, String> {
        let mut observation = Self::default();
        observation.result = result;
        observation.error = error;
        observation.state = state;
        observation.descriptions = descriptions;
        for (name, given) in scores {
            let score = given.as_bool().map(f64::from).or(given.as_f64());
            let score = score.filter(|score| (0.0..=1.0).contains(score));
            let mistake =
                || format!("gave the score `{name}` as {given}, which is not from 0 to 1");
            observation.scores.insert(name.clone(), score.ok_or_else(mistake)?);
        }
        Ok(observation)
    }
}
