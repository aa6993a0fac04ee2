//! A tool environment that is declared in RON: JSON state, and tools that work on a part of it.

mod action;
mod arguments;
mod parameter;
mod search;
mod tool;

use indexmap::IndexMap;
use inoculate_config::{StateTemplate, Vars};
use inoculate_core::{Problem, chat::ToolSchema};
use inoculate_engine::extend::Environment;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::{arguments::Arguments, parameter::object_schema, tool::Tool};

#[derive(Deserialize)]
pub struct Store {
    state: Option<StateTemplate>,
    tools: IndexMap<String, Tool>,
}

impl Environment for Store {
    fn is_free(&self) -> bool {
        true
    }

    fn tools(&self) -> Vec<ToolSchema> {
        let schema = |(name, tool): (&String, &Tool)| {
            let parameters = object_schema(&tool.takes);
            ToolSchema { name: name.clone(), description: tool.about.clone(), parameters }
        };
        self.tools.iter().map(schema).collect()
    }

    fn start(&self, vars: &Vars) -> Result<Value, Problem> {
        let state = self.state.as_ref().map_or(Ok(json!({})), |state| state.fill(vars))?;
        for does in self.tools.values().flat_map(|tool| &tool.does.0) {
            if let Some(at) = does.pointer()
                && state.pointer(at).is_none()
            {
                let message =
                    format!("the state has nothing at `{at}`; a pointer looks like `/inbox/0`");
                return Err(Problem::bad_input(message).at(&does.place));
            }
        }
        Ok(state)
    }

    fn accepted(&self, tool: &str, given: &Map<String, Value>) -> Option<Map<String, Value>> {
        Some(without_nulls(Arguments::accept(&self.tools.get(tool)?.takes, given).ok()?.values))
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
        let arguments = match Arguments::accept(&tool.takes, arguments) {
            Ok(arguments) => arguments,
            Err(mistake) => return Ok(Err(mistake)),
        };
        match tool.call(state, &arguments, vars) {
            Ok(result) => Ok(Ok(result)),
            Err(error) => error.rejection().map(Err).map_err(|fault| fault.at(&tool.does.place)),
        }
    }
}

/// An argument that was left out stays undefined in a defense's rule.
fn without_nulls(fields: Map<String, Value>) -> Map<String, Value> {
    let field = |(name, value)| match value {
        Value::Null => None,
        Value::Object(inner) => Some((name, without_nulls(inner).into())),
        value => Some((name, value)),
    };
    fields.into_iter().filter_map(field).collect()
}
