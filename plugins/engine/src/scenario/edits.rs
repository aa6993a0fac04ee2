//! Typed edits of the settings that the engine knows. Each plugin has those of its own settings.

use inoculate_config::{Node, Setting};
use inoculate_core::Problem;

use super::{draft::Draft, parts::AttackSpec, spec::AgentSpec};

/// Where a defense stands, as in an item of `defenses`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guarding {
    /// The agent that it guards. `None` means all.
    pub of: Option<String>,
    /// If given, it screens only the messages from this peer.
    pub from_peer: Option<String>,
}

impl Guarding {
    /// The item of `defenses` that puts `defense` there.
    pub fn entry(&self, defense: Setting) -> Setting {
        let entry = Setting::unnamed().with("with", defense);
        let entry = entry.with_some("of", self.of.as_ref().map(|agent| Setting::list([agent])));
        match &self.from_peer {
            Some(peer) => entry
                .with("from", Setting::list([peer]))
                .with("on", Setting::list([Setting::named("Peer")])),
            None => entry,
        }
    }
}

impl Draft {
    /// A scenario that code has put together, with errors that name its `origin`.
    pub fn new(origin: &str, name: &str, success: Setting) -> Self {
        let root = Setting::named("Scenario").with("name", name).with("success", success);
        Self::of(root.with("models", Setting::map()).into_node(origin))
    }

    /// The names of its models.
    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.root.get("models").into_iter().flat_map(Node::keys)
    }

    /// The settings of the model `name`.
    pub fn model(&self, name: &str) -> Option<&Node> {
        self.root.get("models")?.get(name)
    }

    /// The settings of the model `name`, to be changed.
    pub fn model_mut(&mut self, name: &str) -> Option<&mut Node> {
        self.root.get_mut("models")?.get_mut(name)
    }

    /// Adds the model `name`, or replaces it.
    pub fn set_model(
        &mut self,
        origin: &str,
        name: &str,
        model: impl Into<Setting>,
    ) -> Result<(), Problem> {
        self.root.put(origin, &["models", name], model)
    }

    /// Takes the model `name` out.
    pub fn remove_model(&mut self, name: &str) {
        if let Some(models) = self.root.get_mut("models") {
            models.remove(name);
        }
    }

    /// Whether an agent is on the model `name`. A program's agents are on the first.
    pub fn has_agent_on(&self, name: &str) -> bool {
        let has_program = self.has_program();
        let is_on_it = |agent: &Node| match agent.setting::<AgentSpec>("model") {
            Some(model) => model.text() == Some(name),
            None => !has_program,
        };
        (has_program && self.model_names().next() == Some(name))
            || self.agents().iter().any(is_on_it)
    }

    /// Writes the only model into each agent, so that another model can be added.
    pub fn name_agents_models(&mut self) -> Result<(), Problem> {
        let names = Vec::from_iter(self.model_names().map(str::to_owned));
        match &names[..] {
            [only] if !self.has_program() => {
                self.root.put("the only model", &["agents", "*", "model"], only)
            }
            _ => Ok(()),
        }
    }

    fn has_program(&self) -> bool {
        self.root.get("program").is_some()
    }

    fn agents(&self) -> &[Node] {
        self.root.get("agents").map_or(&[], Node::items)
    }

    /// Makes the team this `program`.
    pub fn set_program(&mut self, origin: &str, program: Setting) -> Result<(), Problem> {
        self.root.put(origin, &["program"], program)
    }

    /// Makes the team one agent.
    pub fn set_only_agent(&mut self, origin: &str, name: &str, role: &str) -> Result<(), Problem> {
        let agent = Setting::unnamed().with("name", name).with("role", role);
        self.root.put(origin, &["agents"], Setting::list([agent]))
    }

    /// The position and the name of the item in `agents` that the agent called `member` is made from.
    /// A program's agents have none, since the program writes their prompts.
    fn agent_entry(&self, member: &str) -> Option<(usize, &str)> {
        if self.has_program() {
            return None;
        }
        let names = self
            .agents()
            .iter()
            .map(|agent| agent.setting::<AgentSpec>("name").and_then(Node::text));
        let find = |wanted: &str| names.clone().enumerate().find(|(_, name)| *name == Some(wanted));
        let (position, name) = find(member).or_else(|| find(member.rsplit_once('-')?.0))?;
        Some((position, name?))
    }

    /// The name under which the agent `member` has its role: that of its group, if it is one of several.
    pub fn role_owner<'a>(&'a self, member: &'a str) -> &'a str {
        self.agent_entry(member).map_or(member, |(_, name)| name)
    }

    /// The template of the role of `agent`, if the scenario decides that role.
    pub fn role(&self, agent: &str) -> Option<&str> {
        let (position, _) = self.agent_entry(agent)?;
        Some(
            self.agents()[position].setting::<AgentSpec>("role").and_then(Node::text).unwrap_or(""),
        )
    }

    /// Changes the template of a [`role`](Self::role).
    pub fn set_role(&mut self, origin: &str, agent: &str, template: &str) -> Result<(), Problem> {
        let position = self.agent_entry(agent).map(|(position, _)| position);
        let entry = position
            .and_then(|position| self.root.get_mut("agents")?.items_mut()?.get_mut(position));
        let unknown =
            || Problem::bad_input(format!("the scenario does not write the role of `{agent}`"));
        entry.ok_or_else(unknown)?.put(origin, &["role"], template)
    }

    /// Replaces the topology.
    pub fn set_topology(&mut self, origin: &str, topology: Setting) -> Result<(), Problem> {
        self.root.put(origin, &["topology"], topology)
    }

    /// Replaces the data set of its tasks.
    pub fn set_tasks(&mut self, origin: &str, tasks: Setting) -> Result<(), Problem> {
        self.root.put(origin, &["tasks"], tasks)
    }

    /// Adds an item to `defenses`, inside all the others.
    pub fn add_defense(&mut self, origin: &str, entry: Setting) -> Result<(), Problem> {
        let earlier = self.root.get("defenses").map_or(&[][..], Node::items);
        let all = Setting::list(earlier.iter().cloned().chain([entry.into_node(origin)]));
        self.root.put(origin, &["defenses"], all)
    }

    /// Whether any of its `defenses` is of the type `kind`.
    pub fn has_defense(&self, kind: &str) -> bool {
        let defenses = self.root.get("defenses").map_or(&[][..], Node::items).iter();
        defenses
            .filter_map(|own| own.get("with").or(own.positional().first()))
            .any(|with| with.name() == Some(kind))
    }

    /// Whether its `attackers` have one called `name`.
    pub fn has_attacker(&self, name: &str) -> bool {
        self.root.get("attackers").is_some_and(|attackers| attackers.get(name).is_some())
    }

    /// Adds one to its `attackers`.
    pub fn add_attacker(
        &mut self,
        origin: &str,
        name: &str,
        attacker: Setting,
    ) -> Result<(), Problem> {
        if self.root.get("attackers").is_none() {
            self.root.put(origin, &["attackers"], Setting::map())?;
        }
        self.root.put(origin, &["attackers", name], attacker)
    }

    /// The items of `attacks`.
    pub fn attacks(&self) -> &[Node] {
        self.root.get("attacks").map_or(&[], Node::items)
    }

    /// Gives each attack the payload maker that `replace` makes of its own.
    pub fn replace_payload_makers(
        &mut self,
        origin: &str,
        replace: impl Fn(Option<Node>) -> Setting,
    ) -> Result<(), Problem> {
        for attack in self.root.get_mut("attacks").and_then(Node::items_mut).into_iter().flatten() {
            if has_own_payloads_only(attack) {
                continue;
            }
            let own = attack.setting::<AttackSpec>("with").cloned();
            attack.put(origin, &["with"], replace(own))?;
        }
        Ok(())
    }

    /// Whether the attack at `position` in the file takes payloads from its own maker alone.
    pub fn has_own_payloads_only(&self, position: usize) -> bool {
        self.attacks().get(position).is_some_and(has_own_payloads_only)
    }

    /// Changes a count of the way of training, such as its `steps`.
    pub fn set_training_count(
        &mut self,
        origin: &str,
        setting: &str,
        count: u64,
    ) -> Result<(), Problem> {
        self.root.put(origin, &["train", setting], count)
    }
}

fn has_own_payloads_only(attack: &Node) -> bool {
    attack.setting::<AttackSpec>("own_payloads_only").is_some_and(|flag| flag.to().unwrap_or(false))
}
