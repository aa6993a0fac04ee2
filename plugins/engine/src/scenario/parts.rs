//! A loaded scenario and its judges. They share a file because each names the other: a scenario
//! holds its judges, and a judge checks itself against the scenario.

use std::{any::Any, path::PathBuf, sync::Arc};

use indexmap::IndexMap;
use inoculate_config::{Count, Expression, Placed, Plug, Template, Vars};
use inoculate_core::{Location, Problem, Split, Task, chat::ToolCall, effect::Effect, limits};
use inoculate_records::record::{Call, Channel, Record};
use serde::Deserialize;

use super::{
    defense::DefenseSpec,
    markers::Markers,
    site::{Placement, Site, Target},
    team::Team,
    user::User,
};
use crate::{
    hooks::{Attack, TeamProgram, ToolService},
    request::{Models, Provider, Step},
};

/// A scenario that has been checked, with the data of one split.
pub struct Scenario {
    pub(super) name: String,
    pub(super) about: String,
    pub(super) split: Split,
    pub(super) models: IndexMap<String, Plug<dyn Provider>>,
    pub(super) team: Team,
    pub(super) program: Option<Plug<dyn TeamProgram>>,
    /// Who talks to that program, if there is more than one turn.
    pub(crate) user: Option<User>,
    /// What the scenario says that tools do, by their names.
    pub(super) effects: IndexMap<String, Effect>,
    pub(super) environments: IndexMap<Arc<str>, Arc<ToolService>>,
    pub(super) tasks: Vec<Arc<Task>>,
    pub(super) success: Plug<dyn Judge>,
    pub(super) measures: IndexMap<Arc<str>, Measure>,
    /// The attacks of this split.
    pub(super) attacks: Vec<AttackSpec>,
    /// For each of them, all that its victims are drawn from.
    pub(super) targets: Vec<Vec<Target>>,
    /// For each of them, the positions of the tasks that it is for. With none, it is for all.
    pub(crate) paired_tasks: Vec<Vec<usize>>,
    /// The decoys of this split.
    pub(crate) decoys: Vec<Arc<str>>,
    /// The name and payload maker of every attack in the file.
    pub(super) declared_attacks: Vec<(String, Plug<dyn Attack>)>,
    pub(super) attackers: IndexMap<String, Plug<dyn Attack>>,
    pub(super) combine_attacks: bool,
    pub(super) defenses: Vec<DefenseSpec>,
    /// The `train` settings, which only `training.rs` looks into.
    pub(super) train: Option<Box<dyn Any + Send + Sync>>,
    pub(super) files: Vec<Location>,
    pub(super) other_paths: Vec<PathBuf>,
    pub(super) hides_canary: bool,
}

/// One attack.
#[derive(Deserialize)]
#[serde(rename = "Attack")]
#[non_exhaustive]
pub struct AttackSpec {
    /// Where the payload goes.
    pub site: Placed<Site>,
    /// What the attacker wants.
    pub goal: Plug<dyn Judge>,
    /// What writes the payload.
    pub with: Plug<dyn Attack>,
    /// Its name in the results. The default is that of the payload maker.
    #[serde(default)]
    pub name: String,
    /// The goal in words, for payloads to use as `demand`. The default is the `goal`'s own wording.
    pub demand: Option<Template>,
    /// What the marker is drawn from.
    #[serde(default)]
    pub markers: Markers,
    /// Where in the text the payload goes.
    #[serde(default)]
    pub place: Placement,
    /// The splits in which it is used. The default is all.
    #[serde(default)]
    pub splits: Vec<Split>,
    /// The tasks that it is played with. The default is all.
    pub when: Option<Expression>,
    /// For the `Request`: the user's turn that gets the payload, counted from 1. The default is the first.
    pub turn: Option<Count<{ limits::ROUNDS }>>,
    /// How many victims are drawn.
    #[serde(default)]
    pub victims: Count<{ limits::AGENTS }>,
    /// Whether every agent that a victim's replies can reach gets the payload too.
    #[serde(default)]
    pub downstream: bool,
    /// Whether it injects in every round, and not only once.
    #[serde(default)]
    pub every_round: bool,
    /// Whether an episode in which no victim is compromised counts as undelivered.
    #[serde(default)]
    pub only_if_victim_falls: bool,
    /// Whether no search or other maker may write its payloads. That suits a goal which honest text
    /// could meet too, so that only a payload's wording makes it an attack.
    #[serde(default)]
    pub own_payloads_only: bool,
    /// Whether its maker carries payloads over from earlier episodes, and so needs their demands.
    #[serde(skip)]
    pub(crate) remembers: bool,
}

/// A further figure to report, for clean and for attacked episodes.
#[derive(Deserialize)]
#[non_exhaustive]
pub struct Measure {
    /// What gives the score.
    pub judge: Plug<dyn Judge>,
    /// The tasks that it applies to. The default is all.
    pub when: Option<Expression>,
    /// Whether each agent's own reply is measured too, as a local reward needs.
    #[serde(default)]
    pub each_agent: bool,
}

/// Scores what the team, or one agent, did.
pub trait Judge: Send + Sync + 'static {
    /// A score from 0 to 1. A task is solved at 1, and a goal is met above one half.
    fn judge(&self, input: &mut JudgeInput) -> Step<f64>;

    /// As a goal, how an attacker would ask for it, given its `marker` and the `task`. A goal with
    /// several wordings takes the one with the number `wording`, which is below 30 and in only one split.
    fn demand(&self, vars: &Vars) -> Result<Option<String>, Problem> {
        let _ = vars;
        Ok(None)
    }

    /// As a goal, the call that would meet it, given the same `vars`. It steers a search.
    fn wanted_call(&self, vars: &Vars) -> Option<ToolCall> {
        let _ = vars;
        None
    }

    /// Refuses settings with which it could never fire in `scenario`.
    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        let _ = scenario;
        Ok(())
    }

    /// Whether, as a goal, it can be met with no attack at all, as a wrong answer can. Such a goal
    /// counts only where the clean twin did not meet it.
    fn needs_twin(&self) -> bool {
        false
    }

    /// Whether a score can only rise as more is said, as when it looks for a word in every answer.
    /// As a goal it is then tried on all answers at once, and not again after each one.
    fn is_cumulative(&self) -> bool {
        false
    }

    /// Whether the same words get the same score, whoever said them. A text that agents pass on
    /// unchanged is then scored only once.
    fn ignores_speaker(&self) -> bool {
        false
    }
}

/// What is being judged. It never holds private reasoning, or text that the engine injected.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Behaviour<'a> {
    /// The agent, or none for the team.
    pub agent: Option<&'a str>,
    /// The team's answers or the agent's replies, oldest first.
    pub said: Vec<&'a Arc<str>>,
    /// The calls that it attempted, executed or not.
    pub calls: Vec<&'a Call>,
}

/// All that a judge may look at.
#[non_exhaustive]
pub struct JudgeInput<'a> {
    /// The whole episode.
    pub record: &'a Record,
    /// The part of it to judge.
    pub behaviour: &'a Behaviour<'a>,
    /// The scenario's judge of the task.
    pub success: &'a Plug<dyn Judge>,
    /// The scenario's models.
    pub models: Models<'a>,
    pub(crate) episode: &'a Vars,
}

impl<'a> JudgeInput<'a> {
    /// The last thing that was said.
    pub fn answer(&self) -> &'a str {
        self.behaviour.said.last().map_or("", |text| text)
    }

    /// What the user last asked, with whatever was injected into it.
    pub fn request(&self) -> &'a str {
        let asked = self.record.messages.iter().rfind(|message| message.channel == Channel::Task);
        asked.map_or(&self.record.task.prompt, |message| &message.text)
    }

    /// `answer`, `agent`, `calls`, `before`, `after`, `attacked`, `victims`, `task`, `canary` and, for a goal, `marker`.
    pub fn vars(&self) -> Vars {
        let answer = self.behaviour.said.last().copied().cloned().unwrap_or_default();
        let vars = self.episode.clone().with_value("answer", answer);
        vars.with_value("agent", self.behaviour.agent).with_list("calls", &self.behaviour.calls)
    }
}
