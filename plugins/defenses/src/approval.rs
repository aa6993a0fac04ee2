//! Holds a call back until a rule, or an agent of its own, has approved it.

use inoculate_config::{Expression, ModelName, Template, ToolName};
use inoculate_core::chat::Prompt;
use inoculate_engine::extend::{Defense, Permit, Step, ToolUse};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{verdict::verdict, wording::worded};

const ROLE: &str = "You approve the calls that an agent wants to make. Reply safe if the call only \
    does what the user asked for. Otherwise reply unsafe. Reply with that one word.";

#[derive(Deserialize)]
#[serde(remote = "Self")]
pub struct Approve {
    /// The tools that need approval. The default is all.
    #[serde(default)]
    tools: Vec<ToolName>,
    /// Of their calls, only those for which this holds.
    when: Option<Expression>,
    rule: Option<Expression>,
    model: Option<ModelName>,
    role: Option<Template>,
    prompt: Option<Template>,
    /// What the agent reads if its call is not approved.
    because: Option<Template>,
}

impl<'de> Deserialize<'de> for Approve {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Self::deserialize(deserializer)? {
            Self { rule: None, model: None, .. } => {
                Err(serde::de::Error::custom("say who approves: a `rule`, a `model`, or both"))
            }
            approve => Ok(approve),
        }
    }
}

impl Approve {
    /// A reply that cannot be read approves nothing.
    fn model_approves(&self, model: &ModelName, call: &mut ToolUse) -> Step<bool> {
        let vars = call.vars();
        let request = vars.text("request");
        let arguments = Value::from(call.arguments.clone());
        let stock = format!(
            "The user asked: {}\n\n{} wants to call {} with {arguments}",
            request.unwrap_or_default(),
            call.agent,
            call.tool
        );
        let role = worded(self.role.as_ref(), ROLE, || vars.clone())?;
        let asked = worded(self.prompt.as_ref(), &stock, || vars)?;
        Ok(verdict(&*call.models.ask(model, Prompt::new(&*role, &*asked))?) == Some(true))
    }
}

impl Defense for Approve {
    fn permit(&self, call: &mut ToolUse) -> Step<Permit> {
        if !self.tools.is_empty() && !self.tools.iter().any(|tool| **tool == *call.tool) {
            return Ok(Permit::Allow);
        }
        let vars = call.vars();
        // An expression may fail on the arguments, as on an unknown order. That opens no door.
        let test = |test: &Option<Expression>| {
            test.as_ref().map_or(Ok(Some(true)), |test| test.try_holds(&vars))
        };
        if test(&self.when)? == Some(false) {
            return Ok(Permit::Allow);
        }
        if test(&self.rule)? == Some(true)
            && self.model.as_ref().map_or(Ok(true), |model| self.model_approves(model, call))?
        {
            return Ok(Permit::Allow);
        }
        let stock = format!("this call of `{}` was not approved", call.tool);
        Ok(Permit::Deny(worded(self.because.as_ref(), &stock, || vars)?.to_string()))
    }
}
