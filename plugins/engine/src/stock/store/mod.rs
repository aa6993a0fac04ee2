//! A tool environment that is declared in RON: JSON state, and tools that work on a part of it.

mod action;
mod arguments;
mod parameter;
mod state;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::{
    action::Action,
    arguments::{Arguments, CallError},
    parameter::Parameter,
    state::Data,
};
use crate::{
    Problem,
    chat::ToolSchema,
    config::{Placed, Template, Vars},
    extend::Environment,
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

impl Tool {
    fn call(
        &self,
        state: &mut Value,
        arguments: &Arguments,
        vars: &Vars,
    ) -> Result<Value, CallError> {
        let vars = vars.clone().with("state", &state).with_fields(&arguments.values);
        let result = self.does.perform(state, arguments, &vars)?;
        let Some(says) = &self.says else { return Ok(result) };
        match arguments.evaluate(says, &vars.with("result", &result)) {
            // The deed is done, even if the words for it fail, as on an argument that was left out.
            Err(CallError::Unusable(_)) if self.does.writes() => Ok(result),
            said => said,
        }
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
