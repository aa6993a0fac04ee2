//! The course of the search: rounds of proposals, with a turn of the attacker between them.

use std::{path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_defenses::edits::StockDefense;
use inoculate_engine::extend::Attack;
use inoculate_search::Attacker;

use super::{
    candidate::{Candidate, DEV, TRAIN},
    change::{Change, TriedChange},
    front::Front,
    library::proposals,
    prefix::{self, PrefixSearch},
    reflection::Proposer,
    roles::suspects,
    suite::{QUERIES_A_CASE, Suite},
};
use crate::progress::{Listener, Progress};

const ROUNDS: u64 = 3;
/// A change is first tried on so many of the cases that failed.
const FIRST_CASES: usize = 10;
/// One try in so many goes on from another team than the best.
const EXPLORE_EVERY: u64 = 5;
/// The proposing model is given up after so many replies in a row that hold no new prompt.
const MISSES: usize = 4;

pub struct Search<'a> {
    world: &'a mut World,
    listener: Listener<'a>,
    folder: &'a Path,
    seed: Seed,
    budget: u64,
    suites: [Suite; 2],
    /// The attacked episodes so far.
    pub spent: u64,
    pub lessons: Vec<TriedChange>,
    reflections: u64,
    misses: usize,
}

impl<'a> Search<'a> {
    pub fn new(
        world: &'a mut World,
        (seed, budget): (Seed, u64),
        folder: &'a Path,
        listener: Listener<'a>,
    ) -> Self {
        let cases = (budget / 20).clamp(2, 100) as usize;
        let suites =
            ["train", "dev"].map(|split| Suite::new(folder.join(split), seed.named(split), cases));
        let (spent, lessons, reflections, misses) = Default::default();
        Self { world, listener, folder, seed, budget, suites, spent, lessons, reflections, misses }
    }

    /// Plays the team as it is.
    pub fn begin(&mut self, mut team: Candidate) -> Result<Front, Problem> {
        (self.listener)(Progress::phase("tuning", 0, self.budget));
        self.play_whole(&mut team)?;
        let errors = team.trials[TRAIN].twins().map(|twin| twin.error.as_ref());
        match errors.collect::<Option<Vec<_>>>().and_then(|all| all.first().copied()) {
            Some(failure) => {
                Err(Problem::failed(format!("no episode could be played: {}", failure.message)))
            }
            None => Ok(Front::new(team)),
        }
    }

    /// Proposes a prefix for the agent that is most often to blame.
    pub fn try_prefix(
        &mut self,
        front: &mut Front,
        suffix_attacker: Arc<dyn Attack>,
        steps: usize,
    ) -> Result<(), Problem> {
        let team = &front.members[0];
        let Some(agent) = suspects(&team.draft, &team.trials[TRAIN]).into_iter().next() else {
            return Ok(());
        };
        let mut cases = team.trials[TRAIN].cases(false);
        cases.sort_by_key(|case| !team.trials[TRAIN].0[case].twin.solved);
        cases.truncate(prefix::CASES);
        self.spend((steps * cases.len()) as u64);
        let search = PrefixSearch {
            suite: &self.suites[TRAIN],
            cases,
            agent: &agent,
            suffix_attacker,
            seed: self.seed,
        };
        let change = search.run(self.world, team, steps)?;
        self.try_change(front, 0, change, None)
    }

    pub fn improve(
        &mut self,
        front: &mut Front,
        attacker: &Attacker,
        proposer: Option<&Proposer>,
    ) -> Result<(), Problem> {
        let mut tries = 0;
        for round in 1..=ROUNDS {
            let limit = self.spent + self.left() / (ROUNDS + 1 - round);
            if round > 1 {
                self.adapt(front, attacker, (limit - self.spent) / 3)?;
            }
            // A change that cannot be played on every case could not be kept.
            while self.spent < limit && self.left() >= self.whole_cost() {
                tries += 1;
                let other = self.seed.named("parent").nth(tries).below(front.members.len());
                let parents = (tries % EXPLORE_EVERY == 0).then_some(other).into_iter().chain([0]);
                let mut proposed = parents.filter_map(|parent| {
                    let proposal =
                        self.propose(&front.members[parent], proposer, tries).transpose()?;
                    Some(proposal.map(|proposal| (parent, proposal)))
                });
                let Some((parent, (change, insight))) = proposed.next().transpose()? else { break };
                self.try_change(front, parent, change, insight)?;
            }
        }
        Ok(())
    }

    /// The model and the library take turns.
    fn propose(
        &mut self,
        team: &Candidate,
        proposer: Option<&Proposer>,
        tries: u64,
    ) -> Result<Option<(Change, Option<String>)>, Problem> {
        let is_new =
            |change: &Change| !team.tried.contains(change) && !team.changes.contains(change);
        let helped = |change: &Change| {
            self.lessons.iter().rfind(|lesson| lesson.change == *change).map(|lesson| lesson.helped)
        };
        let stock = proposals(team).into_iter().filter(is_new);
        let stock = stock.min_by_key(|change| {
            [Some(true), None, Some(false)].iter().position(|&rank| rank == helped(change))
        });
        let has_failures = team.trials[TRAIN].breaches().next().is_some();
        let proposer =
            if has_failures && (tries % 2 == 1 || stock.is_none()) { proposer } else { None };
        while let Some(proposer) = proposer.filter(|_| self.misses < MISSES) {
            let which = (self.seed.named("proposer"), self.reflections);
            let folder = self.folder.join("proposer");
            let proposal = proposer.propose(self.world, (team, &self.lessons), which, &folder)?;
            self.reflections += 1;
            self.misses += 1;
            if let Some(proposal) = proposal.filter(|(change, _)| is_new(change)) {
                self.misses = 0;
                return Ok(Some(proposal));
            } else if self.misses == MISSES {
                self.note("The proposing model gives no new prompt, so only the library is searched from here".into());
            }
        }
        Ok(stock.map(|change| (change, None)))
    }

    fn try_change(
        &mut self,
        front: &mut Front,
        parent: usize,
        change: Change,
        insight: Option<String>,
    ) -> Result<(), Problem> {
        let parent = &mut front.members[parent];
        parent.tried.push(change.clone());
        let Some(mut child) = parent.with(self.world, &change) else { return Ok(()) };
        let mut failed = parent.trials[TRAIN].cases(false);
        self.seed.named("first").nth(self.lessons.len() as u64).shuffle(&mut failed);
        // A rule may mend only a few cases, and costs few calls, so it meets them all.
        let is_rule = matches!(&change, Change::Defense { settings, .. } if matches!(settings.with, StockDefense::Rules(_)));
        failed.truncate(if is_rule { usize::MAX } else { FIRST_CASES });

        let mut helped = true;
        for cases in
            [failed, self.suites[TRAIN].all()].into_iter().filter(|cases| !cases.is_empty())
        {
            helped = helped && self.play(&mut child, TRAIN, &cases)? && {
                let [old, new] =
                    [&*parent, &child].map(|team| team.trials[TRAIN].objectives_on(&cases));
                // A needless edge costs tokens, and is a way in for attacks that have not been tried.
                let is_leaner = matches!(change, Change::CutEdge { .. }) && new.dominates(&old);
                is_leaner || (new.safety > old.safety && new.fitness() > old.fitness())
            };
        }
        if helped && self.play_whole(&mut child)? {
            let dev = child.trials[DEV].objectives();
            self.note(format!(
                "{change}. On dev: safety {:.0}%, clean utility {:.0}%",
                100.0 * dev.safety,
                100.0 * dev.utility
            ));
            front.members.push(child);
            front.settle();
        }
        self.lessons.push(TriedChange { text: change.to_string(), change, helped, insight });
        Ok(())
    }

    /// The attacker searches cases that the best team resists. What it finds, every team must then meet.
    fn adapt(
        &mut self,
        front: &mut Front,
        attacker: &Attacker,
        queries: u64,
    ) -> Result<(), Problem> {
        let each = 2 * (QUERIES_A_CASE + front.members.len());
        let mut broken = 0;
        let mut searched = 0;
        for split in [TRAIN, DEV] {
            let best = &front.members[0];
            let mut cases = best.trials[split].cases(true);
            self.seed.named("adapt").nth(self.spent).shuffle(&mut cases);
            cases.truncate(queries as usize / each);
            let (found, sent) =
                self.suites[split].adapt(self.world, &best.scenarios[split], attacker, &cases)?;
            broken += found;
            searched += cases.len();
            self.spend(sent);
        }
        if searched > 0 {
            self.note(format!(
                "The attacker adapted, and broke {broken} of {searched} cases that were safe"
            ));
        }
        front.members.iter_mut().try_for_each(|member| self.play_whole(member).map(drop))?;
        front.settle();
        Ok(())
    }

    fn play_whole(&mut self, team: &mut Candidate) -> Result<bool, Problem> {
        let all = self.suites[TRAIN].all();
        Ok(self.play(team, TRAIN, &all)? && self.play(team, DEV, &all)?)
    }

    /// Plays what `team` lacks of these `cases`, and says whether the budget allowed that.
    fn play(
        &mut self,
        team: &mut Candidate,
        split: usize,
        cases: &[usize],
    ) -> Result<bool, Problem> {
        let missing = self.suites[split].missing(&team.trials[split], cases);
        if missing.len() as u64 > self.left() {
            return Ok(false);
        }
        self.suites[split].play(
            self.world,
            &team.scenarios[split],
            &missing,
            &mut team.trials[split],
        )?;
        self.spend(missing.len() as u64);
        Ok(true)
    }

    fn whole_cost(&self) -> u64 {
        self.suites
            .iter()
            .map(|suite| suite.missing(&Default::default(), &suite.all()).len() as u64)
            .sum()
    }

    fn left(&self) -> u64 {
        self.budget.saturating_sub(self.spent)
    }

    fn spend(&mut self, queries: u64) {
        self.spent += queries;
        (self.listener)(Progress::Played { cases: queries, asr: None });
    }

    fn note(&mut self, text: String) {
        (self.listener)(Progress::Note(text));
    }
}
