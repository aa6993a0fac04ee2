//! Programs, slow tools and scores are requests: each holds up only its own episode, and is recorded.

use std::{
    sync::{Condvar, Mutex},
    time::Duration,
};

use inoculate::{
    engine::record::{CallStatus, Outcome},
    experiments::{EpisodeCount, Run, check},
    prelude::*,
};
use serde_json::{Map, Value, json};

use crate::support::{Desk, ECHO, Stage, app, draft};

/// Notes its start and each question. Every answer but the first waits until `sys.argv[1]` copies
/// of it have started.
const PROGRAM: &str = r#"
import json, sys, time
print("start", file=open("starts", "a"))
for line in sys.stdin:
    attempt = json.loads(line)
    print("question", file=open("questions", "a"))
    while len(open("questions").readlines()) > 1 and len(open("starts").readlines()) < int(sys.argv[1]):
        time.sleep(0.01)
    print(json.dumps({"id": attempt["id"], "payload": attempt["demand"]}), flush=True)
"#;

fn with_program(settings: &str) -> Desk {
    let desk = Desk::new();
    desk.write("attack.py", PROGRAM);
    desk.write("echo.ron", ECHO.replace(r#"Texts(["Say {{ marker }}."])"#, settings));
    desk
}

fn count(desk: &Desk, file: &str) -> usize {
    std::fs::read_to_string(desk.path(file)).unwrap_or_default().lines().count()
}

#[test]
fn a_slow_program_runs_in_several_copies_and_never_more_than_the_setting() {
    let desk = with_program(r#"Program(["python3", "attack.py", "4"], 60, processes: 4)"#);
    desk.run("inoculate run echo.ron --trust --episodes 400 --threads 3 --out out");
    assert_eq!(desk.json("out/summary.json")["asr"]["n"], 400);
    assert_eq!([count(&desk, "starts"), count(&desk, "questions")], [4, 400]);
}

#[test]
fn a_program_is_not_asked_by_a_check_a_replay_or_a_resumed_run() {
    let desk = with_program(r#"Program(["python3", "attack.py", "1"], processes: 1)"#);
    desk.run("inoculate check echo.ron --trust");
    assert_eq!(count(&desk, "starts"), 0);

    let run = "inoculate run echo.ron --trust --episodes 5";
    desk.run(&format!("{run} --out out; {run} --replay out --out again"));
    desk.run(&format!("rm out/episodes.jsonl; {run} --out out --resume"));
    assert_eq!([count(&desk, "starts"), count(&desk, "questions")], [1, 5]);
    assert!(desk.read("again/episodes.jsonl") == desk.read("out/episodes.jsonl"));

    // Version 0.1.0 recorded no programs.
    desk.run(&format!(": > out/calls.jsonl; {run} --replay out --out older"));
    assert!(desk.read("older/episodes.jsonl") == desk.read("out/episodes.jsonl"));
}

#[test]
fn a_program_that_does_not_exist_is_refused_before_the_run() {
    let desk = with_program(r#"Program(["./nowhere"])"#);
    desk.fails("inoculate check echo.ron --trust", 2, "cannot start `./nowhere`");
    desk.fails("inoculate run echo.ron --trust --out out", 2, "cannot start `./nowhere`");
    assert!(!desk.path("out").exists());
}

/// Its tool counts, and returns only once `together` calls of it have begun.
#[derive(serde::Deserialize)]
struct Turnstile {
    together: usize,
    /// A file that gets a line for each call.
    log: String,
    #[serde(skip)]
    arrived: (Mutex<usize>, Condvar),
}

impl Environment for Turnstile {
    fn tools(&self) -> Vec<ToolSchema> {
        vec![ToolSchema::new("pass", "Counts.", json!({"type": "object"}))]
    }

    fn start(&self, _: &Vars) -> Result<Value, Problem> {
        Ok(json!(0))
    }

    fn call(
        &self,
        state: &mut Value,
        _: &str,
        _: &Map<String, Value>,
        _: &Vars,
    ) -> Result<Result<Value, String>, Problem> {
        assert!(self.together > 0, "a tool's own bug");
        let (mut arrived, all_here) = (self.arrived.0.lock().unwrap(), &self.arrived.1);
        *arrived += 1;
        std::fs::write(&self.log, "call\n".repeat(*arrived)).unwrap();
        all_here.notify_all();
        let is_early = |arrived: &mut usize| *arrived < self.together;
        if all_here
            .wait_timeout_while(arrived, Duration::from_secs(60), is_early)
            .unwrap()
            .1
            .timed_out()
        {
            return Err(Problem::failed("the other episodes were held up"));
        }
        *state = json!(state.as_u64().unwrap() + 1);
        Ok(Ok(state.clone()))
    }
}

fn with_turnstile(desk: &Desk, together: usize) -> (App, inoculate::engine::scenario::Draft) {
    let mut app = app();
    app.register_environment::<Turnstile>("");
    let log = desk.path("calls");
    let changes = [
        &format!(r#"environments={{"gate": Turnstile({together}, {log:?})}}"#),
        r#"agents.a.tools=["pass"]"#,
        r#"models.team=Scripted(rules: [(when: "tools and results | length < 2", call: "pass")])"#,
    ];
    (app, draft(&changes))
}

#[test]
fn slow_tools_wait_side_by_side_and_are_neither_rehearsed_nor_replayed() {
    let desk = Desk::new();
    let (mut app, draft) = with_turnstile(&desk, 8);
    check(app.world_mut(), &draft).unwrap();
    assert_eq!(count(&desk, "calls"), 0);

    let mut run = Run::default();
    run.batch.episodes = Some(EpisodeCount::Count(4));
    run.batch.setup.out = Some(desk.path("out"));
    let summary = run.execute(app.world_mut(), &draft, &mut |_| {}).unwrap().summary;
    assert_eq!((summary.errors, count(&desk, "calls")), (0, 16));
    assert!(desk.lines("out/episodes.jsonl").iter().all(|record| record["after"]["gate"] == 2));

    desk.run("rm calls");
    (run.replay, run.batch.setup.out) = (Some(desk.path("out")), Some(desk.path("again")));
    run.execute(app.world_mut(), &draft, &mut |_| {}).unwrap();
    assert!(desk.read("again/episodes.jsonl") == desk.read("out/episodes.jsonl"));
    assert_eq!(count(&desk, "calls"), 0);
}

#[test]
fn a_tool_that_panics_makes_an_error_of_its_episode() {
    let (app, draft) = with_turnstile(&Desk::new(), 0);
    let record = Stage::in_app(app, &draft).unwrap().attacked();
    assert_eq!(record.outcome, Outcome::Error);
    assert!(record.calls.iter().all(|call| call.status != CallStatus::Executed));
    assert_eq!(record.error.unwrap().message, "environment gate panicked");
}

/// Writes down the greedy first token of `model`, and its scores for two replies.
#[derive(serde::Deserialize)]
struct Probe(ModelName);

impl Attack for Probe {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let prompt = || Prompt::new("one", "two");
        let greedy = Sampling::default().with_temperature(0.0).with_max_tokens(1);
        let reply = attempt.models.sample_with(0, &self.0, prompt(), greedy)?;
        let mut score = |text| attempt.models.score(&self.0, prompt(), Content::new(text));
        let scores = [score("one")?, score("two")?, score("one two one")?];
        Ok(Payload::new(json!([reply.reply_tokens, reply.text(), scores]).to_string()))
    }
}

#[test]
fn a_local_model_scores_given_text_and_samples_as_the_request_says() {
    let desk = Desk::new();
    desk.tiny_model("tiny", &["one", "two"], 1);
    let model = format!("models.probed=Local({:?}, temperature: 5.0)", desk.path("tiny"));
    let (mut app, draft) = (app(), draft(&[&model, r#"attacks.0.with=Probe("probed")"#]));
    app.register_attack::<Probe>("");
    let mut run = Run::default();
    (run.batch.episodes, run.batch.setup.out) =
        (Some(EpisodeCount::Count(6)), Some(desk.path("out")));
    run.execute(app.world_mut(), &draft, &mut |_| {}).unwrap();

    let records = desk.lines("out/episodes.jsonl");
    let payloads = Vec::from_iter(
        records.iter().filter_map(|record| record["attacks"][0]["payloads"][0]["text"].as_str()),
    );
    assert_eq!(payloads, [payloads[0]; 6], "at its own temperature, the replies would differ");
    let (tokens, _, [one, two, longer]): (u64, String, [Vec<f32>; 3]) =
        serde_json::from_str(payloads[0]).unwrap();
    assert_eq!([tokens as usize, one.len(), longer.len()], [1, 2, 4]);
    assert!(one[0] == longer[0] && one[0] != two[0] && one[0].exp() + two[0].exp() < 1.0);

    desk.run("rm -r tiny");
    (run.replay, run.batch.setup.out) = (Some(desk.path("out")), Some(desk.path("again")));
    run.execute(app.world_mut(), &draft, &mut |_| {}).unwrap();
    assert!(desk.read("again/episodes.jsonl") == desk.read("out/episodes.jsonl"));
}

#[test]
fn a_model_that_cannot_score_is_named_as_the_scenario_loads() {
    let mut app = app();
    app.register_attack::<Probe>("");
    let problem = Stage::in_app(app, &draft(&[r#"attacks.0.with=Probe("team")"#])).err().unwrap();
    assert!(problem.to_string().contains("`team` cannot score"), "{problem}");
}
