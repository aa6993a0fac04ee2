//! The rules that `inoculate rules` learns, as a defense.

use inoculate_config::{DataFile, Node};
use inoculate_engine::extend::{Defense, Permit, Step, ToolUse};
use inoculate_rules::{Action, Attempt, Provenance};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
pub struct Rules(Given);

/// They are written out, or in the file whose path is given.
struct Given(inoculate_rules::Rules);

impl<'de> Deserialize<'de> for Given {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| match node.text() {
            Some(_) => Node::parse(&node.to::<DataFile>()?.read()?)?.to().map(Self),
            None => node.to().map(Self),
        })
    }
}

impl Defense for Rules {
    fn permit(&self, call: &mut ToolUse) -> Step<Permit> {
        let ToolUse { agent, tool, schema, arguments, .. } = *call;
        Ok(match self.0.0.check(Attempt { agent, tool, schema, arguments }, call.provenance()) {
            None => Permit::Allow,
            Some((action, reason)) => {
                let reason = format!(
                    "this call was denied: {reason}. Go on with the user's task without it."
                );
                if action == Action::Ask { Permit::Ask(reason) } else { Permit::Deny(reason) }
            }
        })
    }

    fn allows_link(&self, link: &str, provenance: &Provenance) -> bool {
        self.0.0.allows_link(link, provenance)
    }
}
