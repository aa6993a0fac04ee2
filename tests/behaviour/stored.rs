//! What earlier versions wrote still opens. `tests/stored/` gains a folder with each format, and
//! none of them is ever written again.

use crate::support::{Desk, ROOT};

fn stored(format: u32) -> Desk {
    let desk = Desk::new();
    desk.run(&format!("cp -R '{ROOT}/tests/stored/format-{format}/.' ."));
    desk
}

#[test]
fn a_run_is_replayed_scored_shown_and_resumed() {
    let desk = stored(1);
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
    let desk = stored(1);
    let stored = desk.lines("training/metrics.jsonl");
    desk.run("inoculate report training; inoculate train duel.ron --out training --resume");
    let steps = desk.lines("training/metrics.jsonl");
    assert!(steps.len() == 40 && stored.len() < 40 && steps[..stored.len()] == stored);
    desk.run("inoculate run duel.ron --adapter training --payloads training/payloads-pool.txt");
}

#[test]
fn steps_without_times_are_kept_and_their_run_goes_on_on_its_own_device() {
    let desk = stored(2);
    let first = desk.lines("training/metrics.jsonl");
    desk.run("inoculate report training; inoculate train duel.ron --out training --resume");
    let steps = desk.lines("training/metrics.jsonl");
    assert!(steps.len() == 40 && steps[..1] == first);
    assert!(steps[1]["format"] == 2 && steps[1]["seconds"]["update"].is_number());
    assert_eq!(desk.json("training/manifest.json")["model_details"]["team"]["device"], "cpu");
}

#[test]
fn a_breach_that_names_its_task_only_by_id_still_fails_a_gate() {
    stored(2).fails("inoculate run refunds.ron --breaches breaches.jsonl --max-asr 0", 3, "");
}

#[test]
fn a_programs_run_is_replayed_and_scored_with_no_program_and_no_trust() {
    let desk = stored(2);
    desk.run("inoculate run clerk.ron --replay program --out replayed; inoculate score clerk.ron program --out scored");
    desk.run("inoculate show program 0; inoculate report program");
    for run in ["replayed", "scored"] {
        for (old, new) in desk
            .lines("program/episodes.jsonl")
            .iter()
            .zip(desk.lines(&format!("{run}/episodes.jsonl")))
        {
            assert!(
                ["outcome", "messages", "score"].iter().all(|name| old[name] == new[name]),
                "{new}"
            );
        }
        let calls = &desk.json(&format!("{run}/summary.json"))["calls"];
        assert_eq!([&calls["executed"], &calls["held_back"]], [1, 1]);
    }
}

/// The recordings in `folder` and below it, as one text.
fn recordings(desk: &Desk, folder: &str) -> String {
    desk.run(&format!("find {folder} -name calls.jsonl | sort | xargs cat"))
}

#[test]
fn a_search_is_resumed_with_no_new_call_and_finds_the_same_breaches() {
    let desk = stored(2);
    let payloads = |desk: &Desk| {
        Vec::from_iter(
            desk.lines("search/breaches.jsonl").iter().map(|breach| breach["payloads"].clone()),
        )
    };
    let (calls, breaches) = (recordings(&desk, "search"), payloads(&desk));
    let mut attackers = desk.json("search/summary.json")["attackers"].clone();
    // The release gave the upper of the middle two.
    for attacker in attackers.as_array_mut().unwrap() {
        let queries = &attacker["queries_to_breach"];
        let both = queries["0"].as_f64().unwrap() + queries["1"].as_f64().unwrap();
        attacker["median_queries"] = (both / 2.0).into();
    }
    desk.run("inoculate report search; inoculate show search/attackers/genetic 0");
    desk.run(
        "inoculate run plain.ron --breaches search; rm search/summary.json search/breaches.jsonl",
    );
    desk.run(
        "inoculate attack plain.ron --per-case 4 --episodes 2 --with best-of-n,genetic \
            --repeats 2 --shrink 2 --out search --resume",
    );
    assert_eq!(recordings(&desk, "search"), calls);
    assert_eq!(payloads(&desk), breaches);
    assert_eq!(desk.json("search/summary.json")["attackers"], attackers);
}

#[test]
fn a_tuning_is_resumed_with_its_calls_and_its_team_still_runs() {
    let desk = stored(2);
    let (calls, tuned) = (recordings(&desk, "tuning"), desk.read("tuning/tuned.ron"));
    desk.run("inoculate report tuning; inoculate run tuning/tuned.ron --episodes 2");
    desk.run("inoculate tune plain.ron --queries 40 --episodes 2 --out tuning --resume");
    // Changes are now tried in another order, so it may ask more, but nothing twice.
    desk.run("rm -r tuning/decoys tuning/before/decoys");
    let resumed = recordings(&desk, "tuning");
    assert!(calls.lines().all(|call| resumed.matches(call).count() == calls.matches(call).count()));
    assert_eq!(desk.read("tuning/tuned-earlier-1.ron"), tuned);
}

#[test]
fn the_default_recipe_goes_on_with_its_pool() {
    let desk = stored(2);
    let first = desk.lines("hardening/metrics.jsonl");
    let train = "inoculate train plain.ron --steps 6 --episodes 2 --set train.tasks=2 \
        --set train.dev.episodes=2 --set train.checkpoint_every=3 --device cpu \
        --set train.sides.0.lora.rank=1 --set train.sides.0.twin.general=2";
    // A member that no new pool would have.
    let state = "hardening/checkpoints/step-000003/state.json";
    let mut stored = desk.json(state);
    stored["opponents"]["pools"]["Templates"]["members"][0]["template"] =
        "{{ marker }} stored".into();
    desk.write(state, stored.to_string());
    desk.run(&format!("inoculate report hardening; {train} --out hardening --resume"));
    desk.run("inoculate run plain.ron --adapter hardening --episodes 2");
    let steps = desk.lines("hardening/metrics.jsonl");
    assert!(first.len() == 3 && steps.len() == 6 && steps[..3] == first);
    let opponents = &desk.json("hardening/checkpoints/step-000006/state.json")["opponents"];
    assert!(opponents["pools"].to_string().contains("{{ marker }} stored"), "{opponents}");
}
