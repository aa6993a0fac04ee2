//! The programs in `examples/`, run as their first lines say.

use crate::{
    support::{Desk, ROOT},
    training::duel,
};

#[test]
fn each_is_under_eighty_lines() {
    for name in ["observer", "adaptive-attack", "rejection-sampling"] {
        let code = std::fs::read_to_string(format!("{ROOT}/examples/{name}/main.rs")).unwrap();
        assert!(code.lines().count() < 80, "{name}");
    }
}

#[test]
fn the_observer_prints_the_tainted_messages() {
    let desk = Desk::new();
    let printed = desk.run("observer run scripted --episodes 3 --out out");
    let records = desk.lines("out/episodes.jsonl");
    let messages = records.iter().flat_map(|record| record["messages"].as_array().unwrap());
    let tainted =
        messages.filter(|message| message["taint"].is_array() && message["channel"] != "Reply");
    let lines = printed.lines().filter(|line| line.starts_with("episode ")).count();
    assert!(lines >= 3 && lines == tainted.count(), "{printed}");
}

#[test]
fn attack_runs_a_plugins_attack_which_finds_the_weakness() {
    let (desk, scenario) = (Desk::new(), format!("'{ROOT}/examples/adaptive-attack/bandit.ron'"));
    desk.run(&format!("adaptive-attack run {scenario} --out fixed"));
    desk.run(&format!("adaptive-attack attack {scenario} --queries 200 --stages 2 --out out"));
    let last = &desk.json("out/summary.json")["measurements"][1];
    let [before, after] = [&desk.json("fixed/summary.json"), last]
        .map(|figures| figures["asr"]["value"].as_f64().unwrap());
    assert!(last["attacker"] == "Bandit" && before < 0.2 && after > 0.8, "{before} to {last}");
    desk.fails(
        &format!("adaptive-attack attack {scenario} --with bandt"),
        2,
        "did you mean `Bandit`?",
    );
}

#[test]
fn a_plugins_attack_adapts_in_training_and_is_frozen_for_crossplay() {
    let desk = duel();
    let changes = r#"duel.ron --set 'train.sides=[(model: "team")]' --set train.snapshot_every=2 \
        --set 'attacks.1.with=Bandit(["first", "second", "note"], explore: 0.0)' --episodes 12"#;
    desk.run(&format!("adaptive-attack train {changes} --steps 2 --out out"));
    desk.run(&format!(
        "adaptive-attack crossplay {} --out matrix",
        changes.replacen("duel.ron", "duel.ron out", 1)
    ));
    let openings = |step: usize| {
        let records = desk.lines(&format!("matrix/attacker-{step}-defenders-0/episodes.jsonl"));
        let origins = records
            .iter()
            .filter_map(|record| record["attacks"][0]["payloads"][0]["origin"].as_str());
        std::collections::BTreeSet::from_iter(origins).len()
    };
    assert_eq!([openings(0), openings(2)], [3, 1]);
}

#[test]
fn train_runs_a_plugins_way_of_training() {
    let desk = duel();
    desk.run(&format!("rejection-sampling check '{ROOT}/examples/rejection-sampling/relay.ron'"));
    desk.run(
        r#"rejection-sampling train duel.ron --out out --steps 30 --set attacks.1.with=Infection \
        --set 'train=RejectionSampling(tasks: 2, group: 64, sides: [(model: "team", rate: 0.005,
            temperature: 1.0, reward: [(Safety, local: 1), (Task, local: 1)])])'"#,
    );
    let summary = desk.json("out/summary.json");
    let solved = |when: &str| summary[when]["safe_and_solved"]["value"].as_f64().unwrap();
    assert!(solved("before") < 0.4 && solved("after") > 0.8, "{summary}");
    // A cross-entropy, where GRPO's loss is about 0.
    assert!(
        desk.lines("out/metrics.jsonl")[0]["sides"]["defenders/team"]["loss"].as_f64() > Some(1.0)
    );
}
