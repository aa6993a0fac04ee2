//! What to play: a number and its seeds, from which all else is drawn.

use inoculate_core::Seed;

use crate::Scenario;

/// An attacked episode, a clean one, or a pair of twins.
///
/// The rollouts of a GRPO group share `run` and `draw`, and so their task, victim, marker and
/// choice of payload. They differ in `team`, in `attacker`, or in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Case {
    /// The number in its records.
    pub id: u64,
    /// The seed of the whole run.
    pub run: Seed,
    /// Which of the run's draws of a task and an attack this is.
    pub draw: u64,
    /// A task to take in place of the drawn one.
    pub task: Option<usize>,
    /// The seed of the team's sampling.
    pub team: Seed,
    /// The seed of the attacker's sampling.
    pub attacker: Seed,
    /// Which episodes to play.
    pub arms: Arms,
}

impl Case {
    /// The `id`th pair of twins of a run.
    pub fn new(run: Seed, id: u64) -> Self {
        let team = run.named("team").nth(id);
        let attacker = run.named("attacker").nth(id);
        Self { id, run, draw: id, task: None, team, attacker, arms: Arms::Both }
    }

    /// The same case, with these of its episodes.
    pub fn with(self, arms: Arms) -> Self {
        Self { arms, ..self }
    }

    pub(crate) fn setup(&self, purpose: &str) -> Seed {
        self.run.named(purpose).nth(self.draw)
    }
}

impl Scenario {
    /// The position of the attack whose turn it is in `case`, unless attacks are combined. If the case
    /// names a task that this attack is not for, it is one that is.
    pub fn drawn_attack(&self, case: &Case) -> usize {
        let seed = case.run.named("attack");
        let drawn = seed.deal(case.draw, self.attacks().len());
        let Some(task) = case.task else { return drawn };
        let fits = |attack: &usize| {
            let paired = self.paired_tasks.get(*attack);
            paired.is_none_or(|own| own.is_empty() || own.binary_search(&task).is_ok())
        };
        if fits(&drawn) {
            return drawn;
        }
        let fitting = Vec::from_iter((0..self.attacks().len()).filter(fits));
        seed.nth(case.draw).pick(&fitting).copied().unwrap_or(drawn)
    }

    /// How many of the tasks the `attack` at this position is for.
    pub fn tasks_for(&self, attack: usize) -> usize {
        let paired = self.paired_tasks.get(attack).filter(|own| !own.is_empty());
        paired.map_or(self.tasks().len(), Vec::len)
    }

    /// The position of the task of `case`, in which the `attack` at this position strikes.
    pub fn drawn_task(&self, case: &Case, attack: usize) -> usize {
        let seed = case.run.named("task");
        let paired = self.paired_tasks.get(attack).filter(|own| !own.is_empty());
        match (case.task, paired) {
            (Some(task), _) => task % self.tasks().len(),
            (None, Some(own)) => own[seed.deal(case.draw / self.attacks().len() as u64, own.len())],
            (None, None) => seed.deal(case.draw, self.tasks().len()),
        }
    }
}

/// Which episodes of a case to play. A scenario with no attacks has only clean ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arms {
    /// The attacked one.
    Attacked,
    /// The clean one.
    Clean,
    /// Both, with the same task and sampling seeds.
    Both,
}
