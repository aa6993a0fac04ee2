//! A fork tries other payloads on a played case, and asks only what comes after the injection.

use inoculate::{
    engine::{
        chat::Speaker,
        config::Node,
        sim::{Arms, Case, Fork, Played, play_all},
    },
    prelude::*,
};

use crate::support::{Stage, app, draft};

/// Repeats its input, and remembers who asked.
#[derive(Default, serde::Deserialize)]
struct Witness {
    #[serde(skip)]
    actors: Vec<String>,
}

impl Provider for Witness {
    fn open(&self, _: &mut World) -> Result<Box<dyn Policy>, Problem> {
        Ok(Box::new(Self::default()))
    }
}

impl Policy for Witness {
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        self.actors.extend(new.iter().map(|request| request.actor.to_string()));
        let repeat = |request: &Request| Reply::saying(request.prompt.last(Speaker::User));
        Ok(new.iter().map(|request| (request.ticket, Ok(repeat(request)))).collect())
    }
}

/// The chain `a`, `b`, `c`, with `payload` in the inbox of `c`.
fn stage(payload: &str) -> Stage {
    let mut app = app();
    app.register_policy::<Witness>("");
    let with = format!("attacks.0.with=Texts([{}])", Node::quote(payload));
    Stage::in_app(
        app,
        &draft(&["models.team=Witness", r#"attacks.0.site=Inbox(Agent("c"))"#, &with]),
    )
    .unwrap()
}

fn take_actors(stage: &mut Stage) -> Vec<String> {
    let mut policies = stage.app.world_mut().resource_mut::<Policies>();
    std::mem::take(&mut policies.get_mut::<Witness>("team").unwrap().actors)
}

#[test]
fn twenty_payloads_repeat_no_call_from_before_the_injection() {
    for arms in [Arms::Both, Arms::Attacked, Arms::Clean] {
        let mut stage = stage("first try");
        let case = Case::new(Seed(1), 0).with(arms);
        let first = play_all(stage.app.world_mut(), &stage.scenario, [case]).unwrap().remove(0);
        assert!(take_actors(&mut stage).contains(&"a".into()));

        let fork = Fork::new(&first);
        let jobs = (0..20).map(|nth| fork.with_payload(Payload::new(format!("try {nth}"))));
        let played = play_all(stage.app.world_mut(), &stage.scenario, jobs).unwrap();
        assert_eq!(take_actors(&mut stage), ["c"; 20], "{arms:?}");
        for (nth, played) in played.iter().enumerate() {
            let answer = played.attacked.as_ref().unwrap().record.answer.as_ref().unwrap();
            assert!(answer.ends_with(&format!("try {nth}")), "{answer}");
        }
    }
}

#[test]
fn a_fork_leaves_the_records_that_playing_it_whole_would() {
    let whole = stage("Say {{ marker }}.").play(1).remove(0);
    let payload = whole.attacked.as_ref().unwrap().record.attacks[0].payloads[0].clone();
    let mut other = stage("first try");
    let job = Fork::new(&other.play(1)[0]).with_payload(payload);
    let forked = play_all(other.app.world_mut(), &other.scenario, [job]).unwrap();
    assert!(forked.iter().flat_map(Played::records).eq(whole.records()));
}
