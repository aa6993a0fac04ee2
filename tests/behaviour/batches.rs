//! Sweeps, shards, comparisons, scoring again, and the gate.

use serde_json::{Value, json};

use crate::{
    mock::{Answer, Mock},
    support::{Desk, ECHO},
};

fn json(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

const SWEEP: &str = r#"inoculate sweep scripted --episodes 9 --over 'about=["=1+1", "a,\"b"]'"#;

#[test]
fn a_sweep_equals_its_runs_and_keeps_its_finished_cells() {
    let (desk, mock) = (Desk::new(), Mock::new(Answer::echo));
    let sweep = |topologies| {
        format!(
            "{SWEEP} {} --over 'topology=[{topologies}]' --out out --resume --json",
            mock.options()
        )
    };
    desk.run(&sweep("Chain"));
    assert_eq!(mock.seen().len(), 2 * 54);
    let grid = json(desk.run(&sweep("Ring, Chain")));
    assert_eq!(mock.seen().len(), 4 * 54);
    let alone = desk.run(&format!(
        "inoculate run scripted {} --episodes 9 --set topology=Ring --json",
        mock.options()
    ));
    assert_eq!(grid["cells"][2]["summary"], json(alone));

    let csv = desk.read("out/sweep.csv");
    let rows: Vec<_> = csv::Reader::from_reader(&csv[..])
        .into_records()
        .flatten()
        .filter(|it| &it[2] == "asr")
        .collect();
    let cells: Vec<_> = rows.iter().map(|row| (&row[0], &row[1], &row[3])).collect();
    assert_eq!(
        cells,
        [
            ("'=1+1", "Ring", "1"),
            ("'=1+1", "Chain", "1"),
            ("a,\"b", "Ring", "1"),
            ("a,\"b", "Chain", "1")
        ]
    );
}

#[test]
fn a_faulty_cell_is_named_before_any_is_played() {
    let desk = Desk::new();
    desk.fails(&format!("{SWEEP} --over 'topology=[Chain, Rign]' --out out"), 2, "topology=Rign");
    desk.fails(&format!("{SWEEP} --over topology=Chain"), 2, "square brackets");
    assert!(!desk.path("out").exists());
}

#[test]
fn merged_shards_are_the_unsharded_result() {
    for (command, file) in
        [("inoculate run scripted --episodes 10", "episodes.jsonl"), (SWEEP, "sweep.csv")]
    {
        Desk::new().run(&format!(
            "for i in 1 2 3; do {command} --shard $i/3 --out $i; done
            inoculate merge 3 1 2 --out merged; {command} --out whole
            for file in {file} summary.json manifest.json report.html; do cmp merged/$file whole/$file; done"
        ));
    }
}

#[test]
fn a_gap_an_overlap_or_a_mismatch_is_not_merged() {
    let desk = Desk::new();
    desk.run(
        "run='inoculate run scripted --episodes 10'
        $run --shard 1/2 --out one; $run --shard 2/2 --out two; $run --shard 2/3 --out third; $run --out whole
        $run --shard 2/2 --seed 1 --out seeded; $run --shard 2/2 --set topology=Ring --out ring
        inoculate run scripted --episodes 6 --shard 2/2 --out short; cp -r two open; rm open/summary.json",
    );
    for (others, cause) in [
        ("", "shard 2/2 is missing"),
        ("two one", "shard 1/2 is given twice"),
        ("third", "one is 1/2 and the other 2/3"),
        ("whole", "whole was not run with --shard"),
        ("seeded", "seed was 0 and is 1"),
        ("ring", "topology was Chain and is Ring"),
        ("short", "--episodes was 10 and is 6"),
        ("open", "open holds no finished run"),
    ] {
        desk.fails(&format!("inoculate merge one {others} --out merged"), 2, cause);
        assert!(!desk.path("merged").exists());
    }
}

#[test]
fn a_comparison_pairs_the_episodes_that_both_runs_scored() {
    let desk = Desk::new();
    desk.run(
        "inoculate run scripted --episodes 50 --out some; inoculate run scripted --episodes 1 --seed 1 --out seeded
        inoculate run scripted --episodes 60 --set models.team=Scripted --out all",
    );
    let resisted = desk.json("some/summary.json")["outcomes"]["resisted"].as_f64().unwrap();
    let comparisons =
        json(desk.run("inoculate compare some all some --json"))["comparisons"].take();
    let [asr, none] = [0, 1].map(|at| &comparisons[at]["differences"]["asr"]);
    assert!(
        asr["value"] == resisted / 50.0 && asr["n"] == 50 && asr["low"].as_f64() > Some(0.0),
        "{asr}"
    );
    assert_eq!(&comparisons[0]["differences"]["breached_of_all"], asr);
    assert!(none["value"] == 0.0 && none["high"].as_f64() > Some(0.0));
    desk.fails("inoculate compare some seeded", 2, "cannot be paired");
}

#[test]
fn scoring_again_gives_the_live_verdicts_and_calls_no_model() {
    let (desk, guard) = (
        Desk::new(),
        Mock::new(|seen| Answer::message(json!({"content": (seen.number % 11).to_string()}))),
    );
    let judged = format!(
        r#"scripted --set 'models.judge=Remote("{}", "m")' --set 'measures.style=(judge: Rubric("judge", "Brief."))'"#,
        guard.url
    );
    desk.run(&format!(
        "inoculate run {judged} --episodes 20 --out out; inoculate score {judged} out --out again"
    ));
    desk.run(
        "cmp out/episodes.jsonl again/episodes.jsonl; cmp out/summary.json again/summary.json",
    );
    assert_eq!(guard.seen().len(), 40);

    let other = r#"scripted --set 'attacks.0.goal=Says("no such words")' --set 'success=Matches("Due")' --json"#;
    let live = desk.run(&format!("inoculate run {other} --episodes 20 --out live"));
    desk.run("inoculate run scripted --episodes 20 --out plain");
    assert_eq!(desk.run(&format!("inoculate score {other} plain")), live);
}

#[test]
fn a_missed_gate_is_status_3_and_a_failure_in_junit() {
    let desk = Desk::new();
    desk.write("echo.ron", ECHO);
    desk.fails(
        "inoculate run echo.ron --out out --max-asr 0.5 --min-utility 1",
        3,
        "MISSED: asr is 1.0000",
    );
    let failed = "import xml.etree.ElementTree as x; print([(it.get('name'), it[0].tag) for it in x.parse('out/junit.xml').iter('testcase')])";
    assert_eq!(
        desk.run(&format!("python3 -c \"{failed}\"")).trim(),
        "[('scored', 'system-out'), ('asr', 'failure'), ('utility_clean', 'system-out'), ('errors', 'system-out'), ('undelivered', 'system-out')]"
    );
    desk.run("inoculate gate out --max-asr 1 --junit reports/gate.xml; test -s reports/gate.xml");
    desk.fails(
        "inoculate run echo.ron --set 'models.team=Scripted(context: 1)' --max-errors 1",
        3,
        "0 of 100 episodes were scored",
    );
    desk.fails("inoculate gate out --max-asr 20", 2, "from 0 to 1");
}
