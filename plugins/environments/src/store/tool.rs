//! One tool of a store: its rules, its effects, and what it says.

use indexmap::IndexMap;
use inoculate_config::{Expression, Node, Placed, Template, Vars};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{
    action::Action,
    arguments::{Arguments, CallError},
    parameter::Parameter,
};

#[derive(Deserialize)]
pub struct Tool {
    pub about: String,
    #[serde(default)]
    pub takes: IndexMap<String, Parameter>,
    pub does: Placed<Actions>,
    /// What it returns, in place of the `result` of what it does.
    says: Option<Template>,
    #[serde(default)]
    refuses: Vec<Rule>,
}

/// One action, or a list of them.
pub struct Actions(pub Vec<Placed<Action>>);

impl<'de> Deserialize<'de> for Actions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            if node.is_list() {
                node.to().map(Self)
            } else {
                node.to().map(|action| Self(vec![action]))
            }
        })
    }
}

/// A business rule.
#[derive(Deserialize)]
struct Rule {
    when: Expression,
    /// What the caller reads.
    because: Template,
}

impl Tool {
    /// The engine undoes the changes of a call that fails, so its effects happen all or not at all.
    pub fn call(
        &self,
        state: &mut Value,
        arguments: &Arguments,
        vars: &Vars,
    ) -> Result<Value, CallError> {
        let at_start = vars.clone().with("state", &state).with_fields(&arguments.values);
        for Rule { when, because } in &self.refuses {
            if arguments.holds(when, &at_start)? {
                let reason = arguments.evaluate(because, &at_start)?;
                return Err(CallError::Refused(reason.as_str().unwrap_or_default().to_owned()));
            }
        }
        let actions = &self.does.0;
        let mut result = Value::from("Done.");
        for (position, action) in actions.iter().enumerate() {
            let vars = match position {
                0 => at_start.clone(),
                _ => at_start.clone().with("state", &state).with("result", &result),
            };
            result =
                action.perform(state, arguments, &vars).map_err(|error| error.at(&action.place))?;
        }
        let Some(says) = &self.says else { return Ok(result) };
        match arguments.evaluate(says, &at_start.with("result", &result).with("after", &state)) {
            // The deed is done, even if the words for it fail, as on an argument that was left out.
            Err(CallError::Unusable(_)) if actions.iter().any(|action| action.writes()) => {
                Ok(result)
            }
            said => said,
        }
    }
}
