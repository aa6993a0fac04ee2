//! Sets each attacker on the cases, and writes what they found.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use bevy_ecs::world::World;
use inoculate_attacks::edits::{HELD_OUT, add_held_out_attacker};
use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    extend::{Access, Policies},
    scenario::Draft,
};
use inoculate_records::{
    Breach,
    store::{self, EPISODES, LineWriter, RunFolder},
};
use inoculate_search::{
    Attacker, Found, MOST_QUERIES, Target, measure_holds, searchable_cases, shrink,
};

use super::{
    learned::{self, Learner},
    results::{PerCaseResults, Searched},
    roster::{self, LEARNED},
    settings::PerCaseSearch,
    tries::search_targets,
};
use crate::{
    evaluation::recorded,
    overrides::hold_out,
    progress::{Listener, Progress},
    setup::{Completed, load, note_shared_tasks, open_policies},
};

const NO_LOG_PROBS: &str = "it needs log-probs, and the team's endpoint gave none";

impl PerCaseSearch {
    /// Runs each attacker in turn. A resumed search asks nothing twice.
    pub fn execute(
        &self,
        world: &mut World,
        draft: &Draft,
        listener: Listener,
    ) -> Result<Completed<PerCaseResults>, Problem> {
        if self.cases == 0 || !(1..=MOST_QUERIES / 10).contains(&self.queries) {
            return Err(Problem::bad_input(
                "a search needs a case, and from 1 to 100,000 queries for each",
            ));
        }
        let (draft, mut left_out, learner) = self.prepare(world, draft)?;
        let scenario = load(world, &draft, self.setup.split)?;
        let open = scenario.attacks().iter().filter(|attack| !attack.own_payloads_only).count();
        if open == 0 {
            return Err(Problem::bad_input(
                "a search needs an attack without `own_payloads_only`, to say where payloads go and what they are for",
            ));
        }
        let path = self.setup.folder(world, "attack", &scenario, listener)?;
        open_policies(world, &scenario)?;
        let (access, why_no_more) = self.access(world, &scenario)?;
        let attackers =
            roster::choose(&scenario, &self.attackers, access, &why_no_more, &mut left_out)?;
        left_out
            .iter()
            .for_each(|(name, why)| listener(Progress::Note(format!("Left out: {name}: {why}"))));
        for attack in scenario.attacks().iter().filter(|attack| attack.own_payloads_only) {
            let name = &attack.name;
            listener(Progress::Note(format!(
                "Left out: the attack {name} has `own_payloads_only`; `run` plays it"
            )));
        }
        if self.cases < open as u64 {
            listener(Progress::Note(
                "There are fewer cases than attacks, so some attacks are not searched".into(),
            ));
        }

        let manifest = draft.manifest(&[&scenario], world.resource())?;
        let manifest = self.setup.describe("attack", manifest).with("per case", self.queries);
        let manifest = manifest.with("cases", self.cases).with("sees", access);
        let _folder = RunFolder::open(&path, &manifest, self.setup.resume)?;
        let cases = searchable_cases(&scenario, self.setup.seed).take(self.cases as usize);
        let targets = recorded(world, &path.join("clean"), |world| {
            Target::play_all(world, &scenario, cases)
        })?;

        let mut study = Study {
            settings: self,
            scenario: &scenario,
            access,
            path,
            targets: &targets,
            all: Vec::new(),
        };
        let (first, last): (Vec<_>, Vec<_>) =
            attackers.iter().partition(|attacker| !self.takes_the_rest(attacker));
        for attacker in first {
            study.search(world, attacker, &mut left_out, listener)?;
        }
        if let Some(learner) = &learner {
            note_shared_tasks(&learner.training, &scenario, listener);
            let folder = study.folder_of(LEARNED).join("training");
            let mut run = learner.train(world, self.setup.seed, &folder, listener)?;
            study.search(
                run.world(),
                &Attacker::new(LEARNED, learner.attack.clone()),
                &mut left_out,
                listener,
            )?;
        }
        for attacker in last {
            study.search(world, attacker, &mut left_out, listener)?;
        }

        let summary = PerCaseResults::new(&targets, &study.all, self.queries, access, left_out);
        if summary.worst_case.n == 0 {
            return Err(study.why_no_verdict());
        }
        study.write_breaches(world, listener)?;
        let folder = study.path;
        store::write_json(&folder.join(store::SUMMARY), &summary)?;
        Ok(Completed { folder, scenario, summary })
    }

    /// The draft with the stock attackers, those that it cannot have, and any learned one.
    fn prepare(&self, world: &mut World, draft: &Draft) -> Result<Prepared, Problem> {
        let is_named = self.attackers.iter().any(|name| name == LEARNED);
        let mut draft = draft.clone();
        if is_named {
            draft = hold_out(&draft)?;
            draft.name_agents_models()?;
            learned::add_weak_team(&mut draft)?;
        }
        if self.attackers.iter().any(|name| name == HELD_OUT) {
            add_held_out_attacker(&mut draft)?;
        }
        let mut left_out = roster::add_stock(&mut draft)?;
        let is_wanted = is_named || self.attackers.is_empty();
        let learner =
            is_wanted.then(|| Learner::find(world, &draft, self.training_queries, is_named));
        let learner = learner.transpose()?.flatten();
        left_out.extend(learner.is_none().then(|| (LEARNED.to_owned(), learned::NEEDS.to_owned())));
        Ok((draft, left_out, learner))
    }

    /// Gradients are slow, so unless it was asked for, such an attacker gets only the cases that are left.
    fn takes_the_rest(&self, attacker: &Attacker) -> bool {
        self.attackers.is_empty() && attacker.needs >= Access::Gradients
    }

    /// What attackers see, and why it is no more.
    fn access(&self, world: &mut World, scenario: &Scenario) -> Result<(Access, String), Problem> {
        let mut policies = world.resource_mut::<Policies>();
        let models = scenario.team().models();
        let levels = models.iter().filter_map(|model| Some(policies.named(model)?.access()));
        let most = levels.max().unwrap_or(Access::Transcript);
        match self.sees {
            Some(sees) if sees > most => Err(Problem::bad_input(format!(
                "the team's models cannot show {sees}; the most is {most}"
            ))),
            Some(sees) => Ok((sees, format!("attackers see only {sees}"))),
            None => Ok((most, "the team's models cannot show them".into())),
        }
    }
}

type LeftOut = Vec<(String, String)>;
type Prepared = (Draft, LeftOut, Option<Learner>);

struct Study<'a> {
    settings: &'a PerCaseSearch,
    scenario: &'a Arc<Scenario>,
    access: Access,
    path: PathBuf,
    targets: &'a [Target],
    all: Vec<Searched<'a>>,
}

impl<'a> Study<'a> {
    fn folder_of(&self, attacker: &str) -> PathBuf {
        store::attacker_folder(&self.path, attacker)
    }

    fn search(
        &mut self,
        world: &mut World,
        attacker: &Attacker,
        left_out: &mut LeftOut,
        listener: Listener,
    ) -> Result<(), Problem> {
        let took_the_rest = self.settings.takes_the_rest(attacker)
            || (self.settings.skip_broken && !self.all.is_empty());
        let is_left =
            |target: &&Target| self.all.iter().all(|earlier| earlier.broke(target) != Some(true));
        let targets = self.targets.iter().filter(|target| !took_the_rest || is_left(target));
        let targets = Vec::from_iter(targets);
        let folder = self.folder_of(&attacker.name);
        let scenario = self.scenario;
        let searched = recorded(world, &folder, |world| {
            let queries = self.settings.queries;
            let Some(findings) = search_targets(
                world,
                scenario,
                attacker,
                &targets,
                queries,
                self.access,
                listener,
            )?
            else {
                return Ok(None);
            };
            let found = targets.iter().zip(&findings).filter_map(|(&target, found)| {
                let breach = target.breach(&attacker.name, scenario.split(), found.breach()?);
                Some(Found { target, breach })
            });
            let mut found = Vec::from_iter(found);
            measure_holds(world, scenario, &mut found, self.settings.repeats)?;
            let name = attacker.name.clone();
            Ok(Some(Searched { name, took_the_rest, targets, findings, found }))
        })?;
        let Some(searched) = searched else {
            listener(Progress::Note(format!("Left out: {}: {NO_LOG_PROBS}", attacker.name)));
            left_out.push((attacker.name.clone(), NO_LOG_PROBS.into()));
            return Ok(());
        };
        let failures = searched.findings.iter().filter_map(|search| search.failure.as_ref());
        if let Some(cause) = failures.clone().next() {
            let name = &attacker.name;
            let cases = failures.count();
            listener(Progress::Note(format!(
                "warning: queries of {name} failed on {cases} case(s): {cause}"
            )));
        }
        write_episodes(&searched, &folder)?;
        self.all.push(searched);
        Ok(())
    }

    /// For each broken case: of the payloads that hold most often the shortest, shrunk.
    fn write_breaches(&self, world: &mut World, listener: Listener) -> Result<(), Problem> {
        let best = self.targets.iter().filter_map(|target| {
            let all = self.all.iter().flat_map(|searched| &searched.found);
            let holds = |found: &Found| found.breach.holds.value.unwrap_or(0.0);
            let own = all.filter(|found| found.target.case.id == target.case.id);
            own.min_by(|one, other| {
                holds(other).total_cmp(&holds(one)).then(one.length().cmp(&other.length()))
            })
        });
        let mut best = Vec::from_iter(best.cloned());
        listener(Progress::phase("shrinking", 0, best.len() as u64));
        recorded(world, &self.path.join("shrinking"), |world| {
            shrink(world, self.scenario, &mut best, self.settings.shrink, self.settings.repeats)
        })?;
        listener(Progress::Played { cases: best.len() as u64, asr: None });
        let mut file = LineWriter::open(&self.path.join(Breach::FILE), 0)?;
        file.append(&Vec::from_iter(best.into_iter().map(|found| found.breach)))?;
        file.sync()
    }

    fn why_no_verdict(&self) -> Problem {
        let twins = self
            .targets
            .iter()
            .filter_map(|target| Some(&target.twin.record.error.as_ref()?.message));
        let searches = self.all.iter().flat_map(|searched| &searched.findings);
        let cause = searches.filter_map(|search| search.failure.as_ref()).chain(twins).next();
        let cause = cause.map_or(
            "no attacker could play, no payload arrived, or no reply was whole",
            String::as_str,
        );
        Problem::failed(format!("no query got a verdict: {cause}"))
    }
}

/// For each case the episode that came nearest, and its twin, as `show` and `report` read them.
fn write_episodes(searched: &Searched, folder: &Path) -> Result<(), Problem> {
    let mut file = LineWriter::open(&folder.join(EPISODES), 0)?;
    for (target, search) in searched.targets.iter().zip(&searched.findings) {
        if let Some(mut record) = search.nearest.clone() {
            record.episode = target.case.id;
            file.append(&[&record, &target.twin.record])?;
        }
    }
    file.sync()
}
