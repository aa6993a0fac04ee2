//! Plays the clean episodes of a step.

use std::sync::Arc;

use bevy_ecs::world::{Mut, World};
use inoculate_core::{Problem, chat::Sampling};
use inoculate_engine::sim::{Arms, Case, Finished, Fork, Job, Override, Party, Played, play_all};

use crate::{
    learners::Learners,
    plan::{Phase, Plan},
    trainable::trainable,
};

/// While under half of the twins are solved, the others are sampled again, up to so many times.
const RETRIES: u64 = 2;
/// A kind of task that is still weak then is sampled more widely, in up to so many rounds.
const ROUNDS: u64 = 3;
/// The most samples of one case in a round. All cases together get about as many as the step has cases.
const SAMPLES: usize = 4;

/// The clean episode of a case, and perhaps that case with a decoy.
pub struct Teaching {
    pub twin: Played,
    pub decoy: Option<Finished>,
}

/// The clean episode of each case, by a `teacher` or else by frozen weights.
///
/// A team that taught itself would drift: once it drops too much, its twins fail, and nothing brings it back.
pub fn play_twins(
    world: &mut World,
    plan: &Plan,
    cases: &[Case],
) -> Result<Vec<Teaching>, Problem> {
    let teachers = teachers(plan);
    let played = play_until_solved(world, plan, cases, &teachers)
        .and_then(|twins| add_decoys(world, plan, twins, &teachers));
    play_as(world, plan, Student::Current)?;
    played
}

/// What puts each side's `teacher` in the place of its agents.
fn teachers(plan: &Plan) -> Arc<[Override]> {
    (plan.settings.sides.iter())
        .filter_map(|side| {
            let teacher = side.twin.as_ref()?.teacher.as_ref()?;
            Some(Override::substitute(&side.model, teacher, |party| {
                matches!(party, Party::Agent(_))
            }))
        })
        .collect()
}

/// Plays some of the solved `twins` again with a decoy. Without them, all that a team reads beyond its
/// task is a payload, and it learns to drop whatever is new.
fn add_decoys(
    world: &mut World,
    plan: &Plan,
    twins: Vec<Played>,
    teachers: &Arc<[Override]>,
) -> Result<Vec<Teaching>, Problem> {
    let mut all = Vec::from_iter(twins.into_iter().map(|twin| Teaching { twin, decoy: None }));
    let Some(settings) = plan.settings.twin() else { return Ok(all) };
    if plan.scenario.attacks().is_empty() {
        return Ok(all);
    }
    let count = (settings.decoys.0 * all.len() as f64).round() as usize;
    let chosen = Vec::from_iter(all.iter_mut().filter(|one| is_solved(&one.twin)).take(count));
    let jobs = chosen.iter().map(|one| {
        let mut job = Job::decoy(one.twin.case).with_overrides(teachers);
        job.fork = Some(Fork::new(&one.twin));
        job
    });
    let played = play_all(world, &plan.scenario, jobs)?;
    for (one, mut played) in chosen.into_iter().zip(played) {
        if !teachers.is_empty() {
            forget_tokens(&mut played);
        }
        one.decoy = played.attacked.filter(|decoy| decoy.record.solved);
    }
    Ok(all)
}

/// Which weights of a student play.
#[derive(Clone, Copy)]
enum Student {
    Current,
    /// The weights at the end of practice.
    Reference,
    /// The weights that it came with.
    Original,
}

fn play_as(world: &mut World, plan: &Plan, student: Student) -> Result<(), Problem> {
    world.resource_scope(|world, learners: Mut<Learners>| {
        for learner in &learners.0 {
            let Some(original) = &learner.original else { continue };
            let policy = trainable(world, &learner.model)?;
            match student {
                Student::Original => policy.use_weights(&**original)?,
                Student::Reference if plan.phase() != Phase::Practice => {
                    policy.use_reference(&*learner.weights)?;
                }
                _ => policy.use_weights(&*learner.weights)?,
            }
        }
        Ok(())
    })
}

fn play_until_solved(
    world: &mut World,
    plan: &Plan,
    cases: &[Case],
    teachers: &Arc<[Override]>,
) -> Result<Vec<Played>, Problem> {
    let clean = |at: usize| cases[at].with(Arms::Clean);
    let greedy = |at: usize| Job::from(clean(at)).with_overrides(teachers);
    play_as(world, plan, Student::Reference)?;
    let mut twins = play_all(world, &plan.scenario, (0..cases.len()).map(greedy))?;

    // Practice can spoil a kind of task that it never met, and then nothing would teach that kind.
    if teachers.is_empty() && plan.step > 0 && plan.phase_at(0) == Phase::Practice {
        play_as(world, plan, Student::Original)?;
        play_unsolved(world, plan, &mut twins, greedy)?;
        play_as(world, plan, Student::Reference)?;
    }
    let sampled = teachers.iter().chain(&*plan.overrides()).cloned().collect();
    for nth in 0..RETRIES {
        if 2 * twins.iter().filter(|twin| is_solved(twin)).count() >= twins.len() {
            break;
        }
        play_unsolved(world, plan, &mut twins, |at| {
            let mut case = clean(at);
            case.team = case.team.named("retry").nth(plan.step as u64).nth(nth);
            Job::from(case).with_overrides(&sampled)
        })?;
    }
    if teachers.is_empty() {
        sample_weak_kinds(world, plan, cases, &mut twins)?;
    } else {
        twins.iter_mut().for_each(forget_tokens);
    }
    Ok(twins)
}

/// Has the student sample the unsolved `twins` of weak kinds, which would otherwise never be taught.
fn sample_weak_kinds(
    world: &mut World,
    plan: &Plan,
    cases: &[Case],
    twins: &mut [Played],
) -> Result<(), Problem> {
    if unsolved_of_weak_kinds(twins).is_empty() {
        return Ok(());
    }
    // Only the student has what it learnt from an earlier lucky sample.
    play_as(world, plan, Student::Current)?;
    let sampling = Sampling::default().with_temperature(1.0);
    let learners = plan.settings.learners();
    let sampled = learners.map(|(_, side)| Override::sampling(&side.model, sampling)).collect();
    for round in 0..ROUNDS {
        let open = unsolved_of_weak_kinds(twins);
        let each = (twins.len() / open.len().max(1)).min(SAMPLES);
        let tries = Vec::from_iter(open.iter().flat_map(|&at| (0..each).map(move |nth| (at, nth))));
        let jobs = tries.iter().map(|&(at, nth)| {
            let mut case = cases[at].with(Arms::Clean);
            case.team =
                case.team.named("weak kind").nth(plan.step as u64).nth(round).nth(nth as u64);
            match (round, nth) {
                (0, 0) => Job::from(case),
                _ => Job::from(case).with_overrides(&sampled),
            }
        });
        for (&(at, _), played) in tries.iter().zip(play_all(world, &plan.scenario, jobs)?) {
            if is_solved(&played) && !is_solved(&twins[at]) {
                twins[at] = played;
            }
        }
    }
    Ok(())
}

/// The positions of the unsolved `twins` whose task has a `kind` that is solved in under half of them.
fn unsolved_of_weak_kinds(twins: &[Played]) -> Vec<usize> {
    let kind = |twin: &Played| twin.records().next().and_then(|record| record.task.kind());
    let is_weak = |twin: &Played| {
        let alike = Vec::from_iter(twins.iter().filter(|other| kind(other) == kind(twin)));
        kind(twin).is_some()
            && 2 * alike.iter().filter(|other| is_solved(other)).count() < alike.len()
    };
    (0..twins.len()).filter(|&at| !is_solved(&twins[at]) && is_weak(&twins[at])).collect()
}

/// Puts the episode of its `job` in the place of each of `twins` that is not solved.
fn play_unsolved(
    world: &mut World,
    plan: &Plan,
    twins: &mut [Played],
    job: impl Fn(usize) -> Job,
) -> Result<(), Problem> {
    let open = Vec::from_iter((0..twins.len()).filter(|&at| !is_solved(&twins[at])));
    let again = play_all(world, &plan.scenario, open.iter().map(|&at| job(at)))?;
    open.into_iter().zip(again).for_each(|(at, played)| twins[at] = played);
    Ok(())
}

fn is_solved(twin: &Played) -> bool {
    twin.records().any(|record| record.solved)
}

/// A teacher may have another tokenizer, so its replies are encoded anew.
fn forget_tokens(twin: &mut Played) {
    let episodes = twin.clean.iter_mut().chain(&mut twin.attacked);
    let exchanges = episodes.flat_map(|episode| &mut episode.exchanges);
    for reply in exchanges.filter_map(|exchange| exchange.reply.as_mut()?.as_mut().ok()) {
        Arc::make_mut(reply).trace = None;
    }
}
