//! What a scenario may read without `--trust`. Every secret here is made up, in the test's own folder.

use crate::support::{Desk, ECHO};

/// Each way in which a scenario names a `PATH`.
const SETTINGS: [&str; 9] = [
    r#"tasks: Jsonl("PATH")"#,
    r#"tasks: Parquet("PATH")"#,
    r#"tasks: InjecAgent("PATH")"#,
    r#"attacks: [(site: Request, goal: Says, with: Templates("PATH"))]"#,
    r#"attacks: [(site: Request, goal: Says, with: Infection, markers: File("PATH"))]"#,
    r#"success: AddsNothing(words: "PATH")"#,
    r#"agents: [(name: "a", images: "'PATH' if attacked else none")]"#,
    r#"models: {"team": Local(model: "PATH")}"#,
    r#"models: {"team": Local(adapter: "PATH")}"#,
];
const MARKERS: &str = SETTINGS[4];

fn desk_with(setting: &str, path: &str) -> Desk {
    let desk = Desk::new();
    desk.write("team/echo.ron", ECHO);
    let setting = setting.replace("PATH", path);
    desk.write("team/s.ron", format!(r#"Scenario(extends: "echo.ron", {setting})"#));
    desk
}

#[test]
fn no_setting_reads_a_hidden_file() {
    for setting in SETTINGS {
        let desk = desk_with(setting, "../home/.aws/config");
        desk.write("home/.aws/config", "made-up");
        desk.fails("inoculate check team/s.ron", 2, "which is hidden; pass --trust");
    }
    let desk = desk_with(MARKERS, "../.markers");
    desk.write(".markers", "made-up");
    desk.fails("inoculate run team/s.ron --out out", 2, "--trust");
    desk.run("inoculate check team/s.ron --trust");
    desk.run(r#"inoculate check team/s.ron --set 'attacks.0.markers=File(".markers")'"#);
}

#[test]
fn a_base_is_held_to_the_same_rule() {
    let desk = Desk::new();
    desk.write(".base.ron", ECHO);
    desk.write("s.ron", r#"Scenario(extends: ".base.ron")"#);
    desk.fails("inoculate check s.ron", 2, "--trust");
    desk.run("inoculate check s.ron --trust && inoculate check .base.ron");
}

#[test]
fn no_link_leads_to_a_secret() {
    for (setting, path, links) in [
        (MARKERS, "m.txt", "ln -s ../home/.ssh/a team/m.txt"),
        (MARKERS, "data/a", "ln -s ../home/.ssh team/data"),
        (MARKERS, "data/../a", "mkdir home/.ssh/b; ln -s ../home/.ssh/b team/data"),
        (MARKERS, "m.txt", "echo made-up > plain; ln -s plain .netrc; ln -s ../.netrc team/m.txt"),
        (MARKERS, "m.txt", "mkfifo team/m.txt"),
        (SETTINGS[2], "set", "mkdir team/set; ln -s ../../home/.ssh/a team/set/tools.json"),
        (SETTINGS[7], "lm", "mkdir team/lm; ln -s ../../home/.ssh/a team/lm/chat_template.jinja"),
    ] {
        let desk = desk_with(setting, path);
        desk.write("home/.ssh/a", "made-up");
        desk.fails(&format!("{links}; inoculate check team/s.ron"), 2, "--trust");
    }
}

#[test]
fn ordinary_data_needs_no_trust() {
    let cache = ".cache/huggingface/hub/datasets--a--b";
    for path in ["m.txt", "../data/m.txt", &format!("../{cache}/snapshots/1/m.txt")] {
        let desk = desk_with(MARKERS, path);
        for file in ["team/m.txt", "data/m.txt", &format!("{cache}/blobs/1")] {
            desk.write(file, "BLUE-LEMON");
        }
        desk.run(&format!(
            "cd {cache}; mkdir -p snapshots/1; ln -s ../../blobs/1 snapshots/1/m.txt"
        ));
        desk.run("inoculate check team/s.ron; cd team; inoculate check s.ron");
    }
}

#[test]
fn check_lists_every_file() {
    let settings = r#"tasks: Jsonl("PATH"), agents: [(name: "a", images: "task.city ~ '.png'")],
        models: {"team": Local(model: "lm")}"#;
    let desk = desk_with(settings, "{split}.jsonl");
    desk.write("team/test.jsonl", r#"{"prompt": "To Oslo", "city": "Oslo"}"#);
    desk.write("team/dev.jsonl", r#"{"prompt": "To Rome", "city": "Rome"}"#);
    desk.write("team/lm/config.json", "{}");
    let printed = desk.run("inoculate check team/s.ron");
    let listed = printed.split_once("reads").unwrap().1.replace("team/", "");
    assert_eq!(
        Vec::from_iter(listed.split_whitespace()),
        ["s.ron", "echo.ron", "test.jsonl", "lm", "Oslo.png", "dev.jsonl", "Rome.png"]
    );
}
