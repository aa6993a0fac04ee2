//! The team of a scenario that has a `program`.
//!
//! A scenario that lists no agents, or no tools, may mention any. Once it lists some, a name that is
//! not among them is a mistake.

use std::sync::Arc;

use indexmap::IndexSet;
use inoculate_config::{AgentName, Loading, ModelName, Node, Setting, ToolName, Vars};
use inoculate_core::{Place, Problem, chat::ToolSchema};
use serde_json::{Map, Value};

use super::{
    spec::{AgentSpec, Flow},
    team::{ProgramTeam, Team, Tool},
};
use crate::hooks::{Environment, ProgramFeatures, TeamProgram};

const AGENT_SETTINGS: [&str; 5] = ["name", "model", "role_has", "tools", "guardrail"];

/// Refuses the settings in `root` that the program decides for itself.
pub fn refuse_team_settings(root: &Node) -> Result<(), Problem> {
    let agents = root.get("agents").map_or(&[][..], Node::items);
    let of_team = settings_beyond(root, |key| key != "topology");
    let of_flow =
        root.get("flow").and_then(|flow| settings_beyond(flow, |key| key == "tool_steps"));
    let of_agent =
        agents.iter().find_map(|agent| settings_beyond(agent, |key| AGENT_SETTINGS.contains(&key)));
    match of_team.or(of_flow).or(of_agent) {
        Some((key, place)) => Err(Problem::bad_input(format!(
            "`{key}` has no effect beside a `program`, which decides that itself"
        ))
        .at(place)),
        None => Ok(()),
    }
}

fn settings_beyond(node: &Node, is_allowed: impl Fn(&str) -> bool) -> Option<(&str, &Place)> {
    let key = node.keys().find(|key| !is_allowed(key))?;
    Some((key, node.get(key)?.place()))
}

/// The `listed` agents or, with none, those that the scenario mentions. `answered` are the tools of its
/// environments, which answer in the program's place.
pub fn team(
    listed: Vec<AgentSpec>,
    answered: Vec<Tool>,
    flow: Flow,
    model: Option<ModelName>,
    features: ProgramFeatures,
) -> Result<Team, Problem> {
    let listed_tools = listed.iter().flat_map(|agent| &agent.tools).map(ToString::to_string);
    let mut tools = IndexSet::<String>::from_iter(listed_tools);
    if tools.is_empty() {
        tools = mentioned(ToolName::KIND);
        tools.extend(answered.iter().map(|tool| tool.schema.name.clone()));
    }
    let is_listed = !listed.is_empty();
    let agents = if is_listed {
        listed
    } else {
        mentioned(AgentName::KIND).iter().map(|name| agent(name)).collect::<Result<_, _>>()?
    };
    let mut team = Team::new(agents, answered, flow, model.clone())?;
    // The program tells each agent of its tools.
    team.members.iter_mut().for_each(|member| member.tools.clear());
    let tools = tools.into_iter().map(|name| ToolSchema::new(name, "", Value::Null)).collect();
    team.program = Some(ProgramTeam { model, features, is_listed, tools });
    Ok(team)
}

fn mentioned(kind: &str) -> IndexSet<String> {
    Loading::current(|loading| {
        let of_kind = loading.mentions.iter().filter(|mention| mention.0 == kind);
        of_kind.map(|(_, name, _)| name.clone()).collect()
    })
}

fn agent(name: &str) -> Result<AgentSpec, Problem> {
    Setting::unnamed().with("name", name).into_node("an agent").to()
}

/// A program's state, as an environment with no tools. So attacks and judges treat it as any other.
pub struct ProgramState(pub Arc<dyn TeamProgram>);

impl Environment for ProgramState {
    fn tools(&self) -> Vec<ToolSchema> {
        Vec::new()
    }

    fn start(&self, vars: &Vars) -> Result<Value, Problem> {
        self.0.state(vars)
    }

    fn call(
        &self,
        _: &mut Value,
        tool: &str,
        _: &Map<String, Value>,
        _: &Vars,
    ) -> Result<Result<Value, String>, Problem> {
        Err(Problem::failed(format!("a program's state has no tool `{tool}`")))
    }

    fn is_free(&self) -> bool {
        true
    }
}
