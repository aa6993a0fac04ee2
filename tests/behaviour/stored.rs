//! What earlier versions wrote still opens. `tests/stored/` gains a folder with each format, and
//! none of them is ever written again.

use crate::support::{Desk, ROOT};

fn format_1() -> Desk {
    let desk = Desk::new();
    desk.run(&format!("cp -R '{ROOT}/tests/stored/format-1/.' ."));
    desk
}

#[test]
fn a_run_is_replayed_scored_shown_and_resumed() {
    let desk = format_1();
    desk.run("inoculate run duel.ron --replay run --out replayed; inoculate score duel.ron run --out scored");
    let figures = |run: &str| {
        let summary = desk.json(&format!("{run}/summary.json"));
        ["breached_of_all", "utility_clean", "errors"].map(|name| summary[name].clone())
    };
    assert_eq!([figures("replayed"), figures("scored")], [figures("run"), figures("run")]);
    // Its three "resisted" episodes had replies that were cut off or empty.
    for run in ["replayed", "scored"] {
        let outcomes = &desk.json(&format!("{run}/summary.json"))["outcomes"];
        assert_eq!([&outcomes["resisted"], &outcomes["unscored"]], [0, 3]);
    }
    desk.run("inoculate show run 0; inoculate report run");
    desk.run("inoculate run duel.ron --out run --resume --episodes 6");
    assert_eq!(desk.lines("run/episodes.jsonl").len(), 12);
}

#[test]
fn training_goes_on_from_a_checkpoint_with_both_sides_and_the_pool() {
    let desk = format_1();
    let stored = desk.lines("training/metrics.jsonl");
    desk.run("inoculate report training; inoculate train duel.ron --out training --resume");
    let steps = desk.lines("training/metrics.jsonl");
    assert!(steps.len() == 40 && stored.len() < 40 && steps[..stored.len()] == stored);
    desk.run("inoculate run duel.ron --adapter training --payloads training/payloads-pool.txt");
}
