//! Refuses settings with which nothing could be learnt.

use inoculate_core::Problem;
use inoculate_engine::Scenario;

use super::{
    grpo::Grpo,
    reward::{Baseline, Signal, Term},
    side::{Side, SideKind},
    warm_up::{WarmUp, WarmUpData},
};
use crate::chats::read_chats;

impl Grpo {
    pub(crate) fn check_sides(&self, scenario: &Scenario) -> Result<(), Problem> {
        if self.search().is_some() && self.has(SideKind::Attacker) {
            return Err(Problem::bad_input(
                "a `search` would replace the payloads that the attacker's side learns from; set it to `None`",
            ));
        }
        for side in &self.sides {
            side.check(self, scenario).map_err(|problem| problem.at(&side.place))?;
        }
        Ok(())
    }
}

impl Side {
    fn check(&self, grpo: &Grpo, scenario: &Scenario) -> Result<(), Problem> {
        self.lora().check().map_err(Problem::bad_input)?;
        self.objective.check().map_err(Problem::bad_input)?;
        self.optimizer.check().map_err(Problem::bad_input)?;
        if let Some(cap) = self.importance_cap.filter(|&cap| cap < 1.0 || !cap.is_finite()) {
            return Err(Problem::bad_input(format!(
                "`importance_cap` must be 1 or more, but is {cap}"
            )));
        }
        if let Some(WarmUp { on: WarmUpData::Chats(file), .. }) = &self.warm_up {
            read_chats(file)?;
        }
        for term in self.reward() {
            if let Some(name) = term.of.measure() {
                let Some((_, measure)) = scenario.measures().find(|(known, _)| ***known == *name)
                else {
                    return Err(Problem::unknown(
                        "measure",
                        name,
                        scenario.measures().map(|measure| measure.0),
                    ));
                };
                if term.local.0 > 0.0 && !measure.each_agent {
                    return Err(Problem::bad_input(format!(
                        "a local reward needs `each_agent: true` on `{name}`"
                    )));
                }
            }
        }

        let agents =
            scenario.team().members().iter().filter(|member| member.model == self.model).count();
        let defends = self.plays == SideKind::Defenders;
        let is_personal = |term: &Term| {
            term.local.0 > 0.0 || matches!(term.of, Signal::Length | Signal::Closeness)
        };
        let within_episode = self.baseline == Baseline::Public { pooled: false };
        let stuck = if defends && !scenario.team().models().contains(&&self.model) {
            "no agent uses this model"
        } else if self.temperature <= 0.0 {
            "the temperature must be above 0, or all rollouts are the same"
        } else if [0.0, 1.0].iter().any(|&at| self.rate().at(at) < 0.0) {
            "the rate is negative"
        } else if defends && (self.rare_breaches.is_some() || self.weak_team.is_some()) {
            "`rare_breaches` and `weak_team` are for an attacker"
        } else if self.rare_breaches.is_some_and(|rare| !rare.is_valid()) {
            "`rare_breaches` needs a `weight` from 1 to 100, an `entropy` from 0 to 100, and `below` above 0"
        } else if self.twin.is_some() && !defends {
            "only defenders have a `twin`"
        } else if let Some(fault) = self.twin.as_ref().and_then(|twin| twin.fault()) {
            fault
        } else if self.reward().is_empty() {
            "the reward has no terms"
        } else if within_episode
            && !(defends && agents > 1 && self.reward().iter().any(is_personal))
        {
            "within one episode the public baseline cancels this reward; use `Public(pooled: true)`"
        } else if grpo.group.0 < 2
            && !within_episode
            && !matches!(self.baseline, Baseline::Critic { .. })
        {
            "a group needs two rollouts or more"
        } else if grpo.sides.iter().filter(|side| side.name() == self.name()).count() > 1 {
            "this side is listed twice"
        } else if (self.warm_up.is_some() || self.twin.is_some())
            && grpo.learners().all(|(_, first)| first.name() != self.name())
        {
            "of the sides on one model, only the first can have a `warm_up` or a `twin`"
        } else {
            return Ok(());
        };
        Err(Problem::bad_input(format!("this side cannot learn: {stuck}")))
    }
}
