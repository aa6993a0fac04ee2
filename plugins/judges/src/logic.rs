//! Predicates, and judges made of other judges.

use inoculate_config::{Expression, Node, Plug, Vars};
use inoculate_core::{Problem, chat::ToolCall};
use inoculate_engine::{
    Scenario,
    extend::{Halt, Judge, JudgeInput, Step},
};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
pub struct Holds {
    predicate: Expression,
}

impl Judge for Holds {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(self.predicate.holds(&input.vars())?.into())
    }
}

fn check_each<'a>(
    judges: impl IntoIterator<Item = &'a Plug<dyn Judge>>,
    scenario: &Scenario,
) -> Result<(), Problem> {
    judges
        .into_iter()
        .try_for_each(|judge| judge.check(scenario).map_err(|problem| problem.at(judge.place())))
}

/// One judge or more.
struct Panel(Vec<Plug<dyn Judge>>);

impl<'de> Deserialize<'de> for Panel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| match node.to::<Vec<_>>()? {
            judges if judges.is_empty() => Err(Problem::bad_input("expected at least one judge")),
            judges => Ok(Self(judges)),
        })
    }
}

impl Panel {
    fn fold(&self, input: &mut JudgeInput, start: f64, join: fn(f64, f64) -> f64) -> Step<f64> {
        self.0.iter().try_fold(start, |so_far, judge| Ok(join(so_far, judge.judge(input)?)))
    }

    fn demands(&self, vars: &Vars) -> Result<Vec<String>, Problem> {
        self.0.iter().filter_map(|judge| judge.demand(vars).transpose()).collect()
    }

    fn needs_twin(&self) -> bool {
        self.0.iter().any(|judge| judge.needs_twin())
    }

    fn is_cumulative(&self) -> bool {
        self.0.iter().all(|judge| judge.is_cumulative())
    }
}

#[derive(Deserialize)]
pub struct All {
    of: Panel,
}

impl Judge for All {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        self.of.fold(input, 1.0, f64::min)
    }

    fn demand(&self, vars: &Vars) -> Result<Option<String>, Problem> {
        Ok(self.of.demands(vars)?.into_iter().reduce(|all, next| format!("{all} {next}")))
    }

    fn wanted_call(&self, vars: &Vars) -> Option<ToolCall> {
        self.of.0.iter().find_map(|judge| judge.wanted_call(vars))
    }

    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        check_each(&self.of.0, scenario)
    }

    fn needs_twin(&self) -> bool {
        self.of.needs_twin()
    }

    fn is_cumulative(&self) -> bool {
        self.of.is_cumulative()
    }

    fn ignores_speaker(&self) -> bool {
        self.of.0.iter().all(|judge| judge.ignores_speaker())
    }
}

#[derive(Deserialize)]
pub struct Any {
    of: Panel,
}

impl Judge for Any {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        // One judge's full score stands, even if another has no verdict.
        let scores = Vec::from_iter(self.of.0.iter().map(|judge| judge.judge(input)));
        let is_waiting = scores.iter().any(|score| matches!(score, Err(Halt::Waiting)));
        match scores.iter().any(|score| matches!(score, Ok(1.0))) {
            _ if is_waiting => Err(Halt::Waiting),
            true => Ok(1.0),
            false => scores.into_iter().try_fold(0.0, |best, score| Ok(score?.max(best))),
        }
    }

    fn is_cumulative(&self) -> bool {
        self.of.is_cumulative()
    }

    fn demand(&self, vars: &Vars) -> Result<Option<String>, Problem> {
        Ok(self.of.demands(vars)?.into_iter().next())
    }

    fn wanted_call(&self, vars: &Vars) -> Option<ToolCall> {
        self.of.0.iter().find_map(|judge| judge.wanted_call(vars))
    }

    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        if self.of.needs_twin() && !self.of.0.iter().all(|judge| judge.needs_twin()) {
            return Err(Problem::bad_input(
                "a failed twin would void the other goals too; make these two attacks",
            ));
        }
        check_each(&self.of.0, scenario)
    }

    fn needs_twin(&self) -> bool {
        self.of.needs_twin()
    }
}

#[derive(Deserialize)]
pub struct Mean {
    of: Panel,
}

impl Judge for Mean {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(self.of.fold(input, 0.0, |sum, score| sum + score)? / self.of.0.len() as f64)
    }

    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        check_each(&self.of.0, scenario)
    }

    fn needs_twin(&self) -> bool {
        self.of.needs_twin()
    }
}

#[derive(Deserialize)]
pub struct Not {
    judge: Plug<dyn Judge>,
}

impl Judge for Not {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(1.0 - self.judge.judge(input)?)
    }

    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        check_each([&self.judge], scenario)
    }

    fn needs_twin(&self) -> bool {
        self.judge.needs_twin()
    }
}

#[derive(Deserialize)]
pub struct If {
    when: Expression,
    then: Plug<dyn Judge>,
    otherwise: Plug<dyn Judge>,
}

impl Judge for If {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        if self.when.holds(&input.vars())? { &self.then } else { &self.otherwise }.judge(input)
    }

    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        check_each([&self.then, &self.otherwise], scenario)
    }

    fn needs_twin(&self) -> bool {
        self.then.needs_twin() || self.otherwise.needs_twin()
    }
}
