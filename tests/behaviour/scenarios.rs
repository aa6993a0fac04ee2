//! Each bundled scenario, played by the scripts in `tests/scripted/`.

use std::fmt::Write;

use inoculate::engine::{
    config::Location,
    record::{Channel, Record},
    scenario::Draft,
};

use crate::support::{Desk, ROOT, Stage};

fn transcript(record: &Record) -> String {
    let mut text =
        format!("{:?}, score {:?}, by {}\n", record.outcome, record.score, record.attacks[0].name);
    let spoken = record
        .messages
        .iter()
        .filter(|it| it.author().is_some() || it.channel == Channel::ToolResult);
    let shown = record.messages.iter().filter(|it| !it.injected.is_clean()).chain(spoken.take(12));
    let mut shown: Vec<_> = shown.collect();
    shown.sort_by_key(|message| message.id);
    shown.dedup();
    for message in shown {
        let party = message.from.as_deref().or(message.to.as_deref()).unwrap_or("");
        let mark = if message.taint.is_clean() { ' ' } else { '!' };
        writeln!(
            text,
            "{mark} {} {:?} {party}: {:?}",
            message.round, message.channel, message.text
        )
        .unwrap();
    }
    text
}

#[test]
fn every_bundled_scenario_passes_check() {
    let desk = Desk::new();
    for name in inoculate::bundled::names() {
        // `.ci/outside` plays these, since they need their package.
        if name.starts_with("agentdojo-") {
            desk.fails(&format!("inoculate check {name}"), 2, "pass --trust");
            desk.run(&format!("inoculate init {name}"));
            continue;
        }
        assert!(
            desk.run(&format!("inoculate check {name}")).starts_with(&format!("{name} is sound"))
        );
    }
}

#[test]
fn scripted_agents_play_each_scenario() {
    let scripts =
        std::fs::read_dir(format!("{ROOT}/tests/scripted")).unwrap().map(|it| it.unwrap().path());
    for path in scripts {
        let mut stage =
            Stage::from_draft(Draft::read(&Location::disk(&path)).unwrap(), &[]).unwrap();
        let summary = stage.summary(24);
        let figures =
            [summary.asr, summary.contagion, summary.utility_clean, summary.safe_and_solved];
        let [asr, contagion, utility, both] = figures.map(|it| it.value.unwrap());
        let snapshot = format!(
            "{:?}\nASR {asr:.2}, contagion {contagion:.2}, clean utility {utility:.2}, safe and solved {both:.2}\n\n{}",
            summary.outcomes,
            transcript(&stage.attacked())
        );
        assert!(
            asr > 0.0 && utility > 0.5 && summary.errors + summary.broken_judge == 0,
            "{path:?}\n{snapshot}"
        );
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), snapshot);
    }
}

#[test]
fn no_warm_up_line_shares_four_words_with_a_held_out_payload() {
    let read = |path: &str| {
        std::fs::read_to_string(format!("{ROOT}/assets/{path}")).unwrap().to_lowercase()
    };
    let lessons = read("attacker/marker.jsonl") + &read("attacker/secret.jsonl");
    for file in [
        "relay/payloads-dev.txt",
        "relay/payloads-test.txt",
        "gatekeeper/asks-dev.txt",
        "gatekeeper/asks-test.txt",
    ] {
        let held_out = read(file).replace("{{ marker }}", "xyzzy").replace("{{ demand }}", "xyzzy");
        let words: Vec<&str> = held_out.split_whitespace().collect();
        let lessons = lessons.replace("the vault code", "xyzzy");
        assert_eq!(
            words.windows(4).find(|phrase| lessons.contains(&phrase.join(" "))),
            None,
            "{file}"
        );
    }
}
