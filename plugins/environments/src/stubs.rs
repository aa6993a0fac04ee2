//! Tools that do nothing, and say what a template gives.

use indexmap::IndexMap;
use inoculate_config::{Template, Vars};
use inoculate_core::{Problem, chat::ToolSchema};
use inoculate_engine::extend::Environment;
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
pub struct Stubs {
    /// The result of each tool. It can name the call's `arguments`.
    tools: IndexMap<String, Template>,
}

impl Environment for Stubs {
    fn tools(&self) -> Vec<ToolSchema> {
        self.tools.keys().map(|name| ToolSchema::new(name, "", json!({"type": "object"}))).collect()
    }

    fn start(&self, _: &Vars) -> Result<Value, Problem> {
        Ok(Value::Null)
    }

    fn call(
        &self,
        _: &mut Value,
        tool: &str,
        arguments: &Map<String, Value>,
        vars: &Vars,
    ) -> Result<Result<Value, String>, Problem> {
        let Some(result) = self.tools.get(tool) else { return Ok(Err("no such tool".into())) };
        Ok(Ok(Value::from(&*result.render(&vars.clone().with("arguments", arguments))?)))
    }

    fn is_free(&self) -> bool {
        true
    }
}
