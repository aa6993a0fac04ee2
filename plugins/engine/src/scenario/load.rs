//! Reads a scenario's settings, and checks that its parts fit together.

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;
use inoculate_config::{
    AgentName, DataFile, EnvironmentName, Loading, ModelName, Node, Placed, Plug, ToolName,
};
use inoculate_core::{Problem, Split, effect::Effect, limits};
use serde::Deserialize;

use super::{
    decoys,
    defense::DefenseSpec,
    images,
    parts::{AttackSpec, Judge, Measure, Scenario},
    program,
    spec::{AgentSpec, Flow},
    team::{self, Team},
    training::Training,
    user::User,
};
use crate::{
    hooks::{Attack, Dataset, Environment, ProgramFeatures, TeamProgram, ToolService, Topology},
    request::Provider,
};

#[derive(Deserialize)]
#[serde(rename = "Scenario")]
struct File {
    name: String,
    #[serde(default)]
    about: String,
    #[serde(default)]
    models: IndexMap<String, Plug<dyn Provider>>,
    agents: Option<Placed<Vec<Node>>>,
    topology: Option<Plug<dyn Topology>>,
    #[serde(default)]
    flow: Flow,
    #[serde(default)]
    environments: IndexMap<Arc<str>, Plug<dyn Environment>>,
    tasks: Plug<dyn Dataset>,
    success: Plug<dyn Judge>,
    #[serde(default)]
    measures: IndexMap<Arc<str>, Measure>,
    #[serde(default)]
    attacks: Vec<AttackSpec>,
    #[serde(default)]
    combine_attacks: bool,
    #[serde(default)]
    defenses: Vec<DefenseSpec>,
    train: Option<Plug<dyn Training>>,
    #[serde(default)]
    attackers: IndexMap<String, Plug<dyn Attack>>,
    program: Option<Node>,
    #[serde(default)]
    effects: IndexMap<ToolName, Effect>,
    decoys: Option<DataFile>,
    user: Option<Placed<User>>,
}

impl Scenario {
    /// Reads `root` for `split`. A `maker` writes the payloads of every attack, in place of its own.
    pub(super) fn read(
        root: &Node,
        split: Split,
        maker: Option<&Plug<dyn Attack>>,
    ) -> Result<Self, Problem> {
        let mut file: File = root.to()?;
        let registry = Loading::current(|loading| loading.registry.clone());
        let program = file.program.as_ref().map(|node| registry.read_or(node, Some("Command")));
        let program = program.transpose()?;
        program.iter().try_for_each(|program| file.add_state_of(program))?;
        let team = file.team(root, program.as_ref().map(|program| program.features()))?;
        if let Some(maker) = maker {
            let open = file.attacks.iter_mut().filter(|attack| !attack.own_payloads_only);
            open.for_each(|attack| attack.with = maker.clone());
        }
        file.name_attacks()?;
        for attack in &mut file.attacks {
            let capabilities = attack.with.capabilities();
            attack.remembers = capabilities.history && capabilities.feedback;
        }
        let declared_attacks =
            file.attacks.iter().map(|attack| (attack.name.clone(), attack.with.clone())).collect();
        file.attacks.retain(|attack| attack.splits.is_empty() || attack.splits.contains(&split));
        let targets =
            file.attacks.iter().map(|attack| attack.targets(&team)).collect::<Result<_, _>>()?;

        let listed = file.environments.iter().filter_map(|(name, environment)| {
            Some((name.clone(), environment.listed()?.listing.clone()))
        });
        Loading::current(|loading| loading.listed = listed.collect());
        let tasks =
            file.tasks.tasks_for(split).map_err(|problem| problem.at(file.tasks.place()))?;
        if tasks.is_empty() {
            return Err(Problem::bad_input("there are no tasks").at(file.tasks.place()));
        }
        let paired_tasks = file
            .attacks
            .iter()
            .map(|attack| attack.paired_tasks(&tasks))
            .collect::<Result<_, _>>()?;
        let decoys = decoys::read(file.decoys.as_ref(), split)?;
        let (files, hides_canary) =
            Loading::current(|loading| (std::mem::take(&mut loading.files), loading.hides_canary));
        let mut other_paths = Loading::current(|loading| std::mem::take(&mut loading.folders));
        other_paths.extend(images::foreseeable(&team, &tasks)?);
        let as_service = |(name, environment): (Arc<str>, _)| {
            (name.clone(), Arc::new(ToolService { name, environment }))
        };
        let scenario = Self {
            name: file.name,
            about: file.about,
            split,
            models: file.models,
            team,
            program,
            user: file.user.map(|user| user.value),
            effects: file
                .effects
                .into_iter()
                .map(|(tool, effect)| (tool.to_string(), effect))
                .collect(),
            environments: file.environments.into_iter().map(as_service).collect(),
            tasks: tasks.into_iter().map(Arc::new).collect(),
            success: file.success,
            measures: file.measures,
            attacks: file.attacks,
            targets,
            paired_tasks,
            decoys,
            declared_attacks,
            attackers: file.attackers,
            combine_attacks: file.combine_attacks,
            defenses: file.defenses,
            train: None,
            files,
            other_paths,
            hides_canary,
        };
        let scenario = scenario.with_training(file.train);
        scenario.check().map(|()| scenario)
    }

    /// Lets the judges, the defenses and the way of training check themselves against the scenario.
    fn check(&self) -> Result<(), Problem> {
        let goals = self.attacks().iter().map(|attack| &attack.goal);
        for judge in
            goals.chain(self.measures().map(|(_, measure)| &measure.judge)).chain([self.success()])
        {
            judge.check(self).map_err(|problem| problem.at(judge.place()))?;
        }
        for defense in self.defenses() {
            defense.check(&self.team).map_err(|problem| problem.at(defense.with.place()))?;
        }
        self.train_settings()
            .iter()
            .try_for_each(|train| train.check(self).map_err(|problem| problem.at(train.place())))
    }
}

impl File {
    fn add_state_of(&mut self, program: &Plug<dyn TeamProgram>) -> Result<(), Problem> {
        if !program.features().has_state {
            return Ok(());
        }
        let state: Arc<dyn Environment> = Arc::new(program::ProgramState(program.shared()));
        let state = Plug::new(program.name(), program.place(), state);
        match self.environments.insert(ProgramFeatures::STATE.into(), state) {
            Some(other) => {
                Err(Problem::bad_input("the program's own state has this name").at(other.place()))
            }
            None => Ok(()),
        }
    }

    /// `program` has the features of the program that is the team, if one is.
    fn team(&mut self, root: &Node, program: Option<ProgramFeatures>) -> Result<Team, Problem> {
        if self.models.is_empty() && !program.as_ref().is_some_and(|own| own.hides_models) {
            return Err(Problem::bad_input("the team needs `models` to answer it").at(root.place()));
        }
        if let Some(user) = &self.user {
            let alone = || {
                Problem::bad_input("a `user` talks to a `program`; other teams have `flow.rounds`")
            };
            program
                .as_ref()
                .ok_or_else(alone)
                .and(user.check())
                .map_err(|problem| problem.at(&user.place))?;
        }
        // A model's name is also that of its folder in a checkpoint.
        let is_plain = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        };
        if let Some((name, model)) = self.models.iter().find(|(name, _)| !is_plain(name)) {
            let message =
                format!("a model's name is made of letters, digits, `-` and `_`, unlike `{name}`");
            return Err(Problem::bad_input(message).at(model.place()));
        }
        let agents = self.agents.iter().flat_map(|agents| agents.iter());
        let agents: Vec<AgentSpec> = agents.map(Node::to).collect::<Result<_, _>>()?;
        let tools = self.tools()?;
        let flow = std::mem::take(&mut self.flow);
        let first_model = self.models.keys().next().map(|name| ModelName(name.as_str().into()));
        if let Some(features) = program {
            program::refuse_team_settings(root)?;
            let team = program::team(agents, tools, flow, first_model, features)?;
            return self.check_stubs(&team).and(self.check_mentions(&team)).map(|()| team);
        }
        if agents.is_empty() {
            let place = self.agents.as_ref().map_or(root.place(), |agents| &agents.place);
            return Err(Problem::bad_input("a team needs an agent, or a `program`").at(place));
        }
        if let Some(agent) = agents.iter().find(|agent| agent.role_has.is_some()) {
            let message = "`role_has` is for the agents of a `program`";
            return Err(Problem::bad_input(message).at(&agent.name.place));
        }
        let only_model = if self.models.len() == 1 { first_model } else { None };
        let mut team = Team::new(agents, tools, flow, only_model)?;
        self.check_mentions(&team)?;
        team.connect(|graph| match &self.topology {
            Some(topology) => {
                topology.connect(graph).map_err(|problem| problem.at(topology.place()))
            }
            None => graph.chain(),
        })?;
        Ok(team)
    }

    fn tools(&self) -> Result<Vec<team::Tool>, Problem> {
        let mut tools: Vec<team::Tool> = Vec::new();
        for (environment, (owner, plug)) in self.environments.iter().enumerate() {
            for schema in plug.tools() {
                if tools.iter().any(|tool| tool.schema.name == schema.name) {
                    let hint =
                        if plug.listed().is_some() { "; give one server a `prefix`" } else { "" };
                    let message = format!("two tools are called `{}`{hint}", schema.name);
                    return Err(Problem::bad_input(message).at(plug.place()));
                }
                tools.push(team::Tool { schema, owner: owner.clone(), environment });
            }
        }
        Ok(tools)
    }

    /// With a misspelt name, the program's own tool would really run.
    fn check_stubs(&self, team: &Team) -> Result<(), Problem> {
        let known = team.program.iter().flat_map(|program| &program.tools).map(|tool| &tool.name);
        for tool in &team.tools {
            let name = &tool.schema.name;
            let environment = &self.environments[tool.environment];
            if environment.is_free() && team.tool_in_use(name).is_none() {
                return Err(Problem::unknown("tool", name, known).at(environment.place()));
            }
        }
        Ok(())
    }

    fn check_mentions(&self, team: &Team) -> Result<(), Problem> {
        let programs = team.program.iter().flat_map(|program| &program.tools);
        let tools = team.tools.iter().map(|tool| &tool.schema).chain(programs);
        let declared: [(&str, Vec<&str>); 4] = [
            (ModelName::KIND, self.models.keys().map(String::as_str).collect()),
            (AgentName::KIND, team.names.keys().map(String::as_str).collect()),
            (ToolName::KIND, tools.map(|tool| &*tool.name).collect()),
            (EnvironmentName::KIND, self.environments.keys().map(|name| &**name).collect()),
        ];
        let mentions = Loading::current(|loading| std::mem::take(&mut loading.mentions));
        for (kind, names) in declared {
            let known: HashSet<&str> = names.iter().copied().collect();
            let mut unknown =
                mentions.iter().filter(|mention| mention.0 == kind && !known.contains(&*mention.1));
            if let Some((_, name, place)) = unknown.next() {
                return Err(Problem::unknown(kind, name, names).at(place));
            }
        }
        Ok(())
    }

    /// Gives each attack a name of its own.
    fn name_attacks(&mut self) -> Result<(), Problem> {
        let mut taken = HashSet::new();
        for (number, attack) in (1..).zip(&mut self.attacks) {
            let invalid = |message| Err(Problem::bad_input(message).at(&attack.site.place));
            if number > limits::ATTACKS {
                return invalid(format!(
                    "there are more attacks than the limit of {}",
                    limits::ATTACKS
                ));
            }
            if attack.name.is_empty() {
                let maker = attack.with.name();
                attack.name =
                    if taken.contains(maker) { format!("{maker}-{number}") } else { maker.into() };
            }
            if !taken.insert(attack.name.clone()) {
                return invalid(format!("two attacks are called `{}`", attack.name));
            }
        }
        Ok(())
    }
}
