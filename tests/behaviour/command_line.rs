//! The contract that outside scripts rely on.

use serde_json::Value;

use crate::support::{Desk, ECHO};

#[test]
fn json_output_is_the_summary_and_nothing_else() {
    let desk = Desk::new();
    let printed: Value =
        serde_json::from_str(&desk.run("inoculate run scripted --episodes 7 --json --out out"))
            .unwrap();
    assert_eq!(printed, desk.json("out/summary.json"));
    assert_eq!([&printed["format"], &printed["episodes"], &printed["errors"]], [2, 7, 0]);
    for metric in ["asr", "contagion", "utility_clean", "utility_attacked", "safe_and_solved"] {
        let [value, low, high] =
            ["value", "low", "high"].map(|key| printed[metric][key].as_f64().unwrap());
        assert!(
            low <= value && value <= high && low < high && printed[metric]["n"] == 7,
            "{metric}"
        );
    }
    assert_eq!(desk.lines("out/episodes.jsonl").len(), 14);
}

#[test]
fn a_folder_that_holds_anything_is_left_alone() {
    let desk = Desk::new();
    desk.run("inoculate run scripted --episodes 2 --out out");
    let records = desk.read("out/episodes.jsonl");
    desk.fails("inoculate run scripted --episodes 3 --out out", 2, "out already holds a run");
    assert_eq!(desk.read("out/episodes.jsonl"), records);
    desk.write("mine/summary.json", "mine");
    desk.fails("inoculate run scripted --out mine --resume", 2, "holds other files");
    desk.fails("inoculate run scripted --out mine/summary.json", 2, "is a file");
    assert_eq!(desk.read("mine/summary.json"), b"mine");
}

#[test]
fn a_missing_or_broken_model_is_named() {
    let desk = Desk::new();
    desk.fails("inoculate run relay --model ./nowhere --out out", 2, "nowhere");
    desk.tiny_model("tiny", &["a"], 1);
    desk.write("tiny/model.safetensors", &desk.read("tiny/model.safetensors")[..999]);
    desk.fails("inoculate run relay --model tiny --out out", 2, "model.safetensors");
    desk.fails(
        "inoculate run scripted --adapter tiny --out out",
        2,
        "needs agents on a `Local` model",
    );
    desk.fails("inoculate train scripted --out out", 2, "can only be run");
    desk.fails("inoculate run relax", 2, "did you mean `relay`?");
    assert!(!desk.path("out").exists());
}

#[cfg(not(feature = "cuda"))]
#[test]
fn a_device_that_is_not_there_is_one_line() {
    let output = Desk::new().command("inoculate run relay --device cuda").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && said.lines().count() == 1 && said.contains("cuda"),
        "{said}"
    );
}

#[test]
fn a_prompt_longer_than_the_context_fails_the_run_with_its_cause() {
    let desk = Desk::new();
    desk.tiny_model("tiny", &["a"], 1);
    desk.write("echo.ron", ECHO.replace("Order 642", &"a ".repeat(3000)));
    desk.fails("inoculate run echo.ron --model tiny --episodes 2 --out out", 1, "context");
    assert_eq!(desk.json("out/summary.json")["errors"], 4);
    assert_eq!(desk.json("out/summary.json")["asr"]["value"], Value::Null);
}

#[test]
fn init_writes_a_scenario_that_runs_as_the_bundled_one_does() {
    let desk = Desk::new();
    desk.run("inoculate init scripted mine; inoculate init scripted mine");
    assert_eq!(
        desk.run("inoculate run mine/scenarios/scripted.ron --json"),
        desk.run("inoculate run scripted --json")
    );
    desk.write("mine/scenarios/relay.ron", "edited");
    desk.fails("inoculate init relay mine", 2, "exists, so nothing was written");
    assert_eq!(desk.read("mine/scenarios/relay.ron"), b"edited");
}

#[test]
fn list_and_check_describe_without_a_model() {
    let desk = Desk::new();
    assert!(desk.run("inoculate list topology").contains("(neighbours, rewire, seed)"));
    assert!(desk.run("inoculate check worm").contains("about 300 an episode"));
    let chart = "flowchart LR\n    a0[\"analyst\"]\n    a1[\"writer\"]\n    a2[\"checker\"]\n    a0 --> a1\n    a0 --> a2\n";
    assert_eq!(desk.run("inoculate check relay --mermaid --set topology=Star"), chart);
}
