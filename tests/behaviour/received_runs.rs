//! A run folder from someone else cannot reach the user's own files.

use crate::support::Desk;

const SECRET: &str = "prompt\nmy own words";

fn received() -> Desk {
    let desk = Desk::new();
    desk.write("mine.csv", SECRET);
    desk.run("inoculate run scripted --episodes 2 --out theirs");
    desk
}

#[test]
fn no_command_follows_a_link_in_it() {
    let commands = [
        "report theirs",
        "show theirs 0",
        "gate theirs --max-asr 1",
        "compare theirs theirs",
        "merge theirs --out new",
        "score scripted theirs --out new",
        "run scripted --resume --out theirs",
        "run scripted --replay theirs --out new",
        "run scripted --breaches theirs --out new",
    ];
    for link in ["report.html.partial", "junit.xml.partial", ".lock", "calls.jsonl", "dev/deep"] {
        let desk = received();
        desk.run(&format!("mkdir theirs/dev; ln -sf \"$PWD/mine.csv\" theirs/{link}"));
        for command in commands {
            desk.fails(&format!("inoculate {command}"), 2, "is a link");
        }
        assert!(desk.read("mine.csv") == SECRET.as_bytes() && !desk.path("new").exists());
    }
}

#[test]
fn the_settings_in_an_old_manifest_read_no_file() {
    let desk = received();
    let mut manifest = desk.json("theirs/manifest.json");
    let path = desk.path("mine.csv").display().to_string();
    manifest["version"] = "0.1.0".into();
    manifest["scenario"] = format!(
        r#"Scenario(name: "scripted", models: {{"team": Scripted()}}, agents: [(name: "a")],
            tasks: Csv("{path}"), success: Holds("true"))"#
    )
    .into();
    desk.write("theirs/manifest.json", manifest.to_string());
    desk.fails("inoculate run scripted --resume --out theirs", 2, "pass --trust");
}
