//! What a loaded scenario tells about itself.

use std::{path::Path, sync::Arc};

use indexmap::{IndexMap, IndexSet};
use inoculate_config::Plug;
use inoculate_core::{Listing, Location, Split, Task, chat::ToolSchema, effect::Effect};
use serde_json::Value;

use super::{
    defense::DefenseSpec,
    parts::{AttackSpec, Judge, Measure, Scenario},
    site::Target,
    team::Team,
};
use crate::{
    hooks::{Attack, Listed, ProgramFeatures, ProgramStart, TeamProgram, ToolService, UserTurn},
    request::Provider,
};

impl Scenario {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is for.
    pub fn about(&self) -> &str {
        &self.about
    }

    /// The split whose data it holds.
    pub fn split(&self) -> Split {
        self.split
    }

    /// The files of tasks, payloads and other data that it read.
    pub fn data_files(&self) -> &[Location] {
        &self.files
    }

    /// All that it names on disk: its data files, the folders of its models and adapters, and the
    /// images of its tasks.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let others = self.other_paths.iter().map(|path| path.as_path());
        self.files.iter().map(Location::path).chain(others)
    }

    /// Whether any of its templates names the canary, without which nothing can leak.
    pub fn hides_canary(&self) -> bool {
        self.hides_canary
    }

    /// Its models, by name.
    pub fn models(&self) -> impl Iterator<Item = (&str, &Plug<dyn Provider>)> {
        self.models.iter().map(|(name, provider)| (name.as_str(), provider))
    }

    /// Its agents.
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// The program that is its team, if it has one.
    pub fn program(&self) -> Option<&Plug<dyn TeamProgram>> {
        self.program.as_ref()
    }

    /// What that program is started with, for `task`.
    pub fn program_start(&self, task: &Arc<Task>, canary: &Arc<str>) -> ProgramStart {
        let keys = self.models.values().flat_map(|provider| provider.key_variables());
        let forwarded = self.models.values().flat_map(|provider| provider.forwards()).flatten();
        let key_variables = keys.collect();
        let forwarded = forwarded.cloned().collect();
        let turn = UserTurn { text: task.prompt.clone(), is_last: true, ..UserTurn::default() };
        let state = Value::Null;
        ProgramStart {
            task: task.clone(),
            canary: canary.clone(),
            state,
            turn,
            key_variables,
            forwarded,
        }
    }

    /// Whether its team is a program with this `feature`.
    pub fn program_has(&self, feature: fn(&ProgramFeatures) -> bool) -> bool {
        self.team.program.as_ref().is_some_and(|program| feature(&program.features))
    }

    /// What no verdict on its program covers.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let Some(program) = &self.team.program else { return Vec::new() };
        let defenses = IndexSet::<_>::from_iter(self.defenses.iter().map(|own| own.with.name()));
        let of_defenses = (!defenses.is_empty()).then(|| {
            format!(
                "the scenario's defenses took part ({}); the program does not have them, so this result holds only once it does, or runs behind `inoculate gateway` with them",
                Vec::from_iter(defenses).join(", ")
            )
        });
        program.features.caveats.iter().cloned().chain(of_defenses).collect()
    }

    /// See [`Provider::forwards`].
    pub(crate) fn forwarded_by(&self, model: &str) -> Option<&[String]> {
        self.models.get(model)?.forwards()
    }

    /// What a real `tool` does: by the scenario's word, or else its server's, or else its name and description.
    pub fn effect_of(&self, tool: &ToolSchema) -> Effect {
        let listed = || self.listings().find_map(|(_, listing)| listing.effects.get(&tool.name));
        self.effects
            .get(&tool.name)
            .or_else(listed)
            .copied()
            .unwrap_or_else(|| Effect::guessed(tool))
    }

    /// Whether an agent may have a real tool that changes things.
    pub(crate) fn may_change_things(&self) -> bool {
        let real =
            self.external_environments().filter(|(.., listed)| !listed.environment.is_sandbox());
        let mut tools = real.flat_map(|(.., listed)| &listed.listing.tools);
        self.program.is_some() || tools.any(|tool| self.effect_of(tool) == Effect::Changes)
    }

    /// The most episodes that its program and its external environments can hold at once. An episode
    /// keeps its sessions from start to end, so none ever waits for another's.
    pub(crate) fn capacity(&self) -> Option<usize> {
        let sessions = self.external_environments().map(|(.., listed)| {
            if listed.listing.shares_state { 1 } else { listed.environment.capacity() }
        });
        let programs = self.program.iter().map(|program| program.capacity());
        sessions.chain(programs).min().map(|most| most.max(1))
    }

    /// Its tasks.
    pub fn tasks(&self) -> &[Arc<Task>] {
        &self.tasks
    }

    /// The attacks of its split.
    pub fn attacks(&self) -> &[AttackSpec] {
        &self.attacks
    }

    /// The name and the payload maker of each attack in the file, also those of other splits.
    pub fn declared_attacks(&self) -> impl Iterator<Item = (&str, &Plug<dyn Attack>)> {
        self.declared_attacks.iter().map(|(name, maker)| (name.as_str(), maker))
    }

    /// The further attackers that a search of each case sets on every attack, by name.
    pub fn attackers(&self) -> impl Iterator<Item = (&str, &Plug<dyn Attack>)> {
        self.attackers.iter().map(|(name, attacker)| (name.as_str(), attacker))
    }

    /// Its defenses, the outermost first.
    pub fn defenses(&self) -> &[DefenseSpec] {
        &self.defenses
    }

    /// Its further measures, by name.
    pub fn measures(&self) -> impl Iterator<Item = (&Arc<str>, &Measure)> {
        self.measures.iter()
    }

    /// Whether asking the model `name` costs nothing.
    pub(crate) fn is_free(&self, name: &str) -> bool {
        self.models.get(name).is_some_and(|provider| provider.is_free())
    }

    pub(crate) fn attack(&self, name: &str) -> Option<&AttackSpec> {
        self.attacks.iter().find(|attack| attack.name == name)
    }

    pub(crate) fn targets(&self, attack: usize) -> &[Target] {
        &self.targets[attack]
    }

    /// Whether every attack strikes in every episode. Otherwise they take turns.
    pub fn combines_attacks(&self) -> bool {
        self.combine_attacks
    }

    pub(crate) fn success(&self) -> &Plug<dyn Judge> {
        &self.success
    }

    pub(crate) fn environments(&self) -> &IndexMap<Arc<str>, Arc<ToolService>> {
        &self.environments
    }

    /// The listing of each external environment, by its name.
    pub fn listings(&self) -> impl Iterator<Item = (&str, &Listing)> {
        self.external_environments().map(|(_, name, listed)| (&**name, &*listed.listing))
    }

    /// The external environments, each with its position and its name.
    pub(crate) fn external_environments(
        &self,
    ) -> impl Iterator<Item = (usize, &Arc<str>, &Listed)> {
        let all = self.environments.iter().enumerate();
        all.filter_map(|(index, (name, tools))| Some((index, name, tools.environment.listed()?)))
    }

    /// The defenses that guard the agent at `agent_index`, with their positions.
    pub(crate) fn guards(&self, agent_index: usize) -> impl Iterator<Item = (usize, &DefenseSpec)> {
        let guards = move |defense: &DefenseSpec| {
            defense.of.is_empty() || self.team.is_among(agent_index, &defense.of)
        };
        self.defenses.iter().enumerate().filter(move |(_, defense)| guards(defense))
    }
}
