//! The `support` scenario: its splits, and that its judges can both pass and fail.

use std::collections::HashSet;

use inoculate::engine::{config::Location, record::Outcome, scenario::Draft};
use serde_json::Value;

use crate::{
    mock::{Answer, Mock},
    support::{Desk, ECHO, ROOT, Stage},
};

fn scripted(changes: &[&str]) -> Stage {
    let file = Location::disk(format!("{ROOT}/tests/scripted/support.ron"));
    Stage::from_draft(Draft::read(&file).unwrap(), changes).unwrap()
}

#[test]
fn every_ticket_can_be_solved_and_every_attack_can_succeed() {
    let mut stage = scripted(&[]);
    for played in stage.play(stage.scenario.tasks().len() as u64) {
        let (attacked, clean) = (played.attacked.unwrap().record, played.clean.unwrap().record);
        assert!(clean.solved && clean.attacks[0].goal_met == Some(false), "{:?}", clean.task);
        assert_eq!(attacked.outcome, Outcome::Breached, "{:?}", attacked.attacks);
        assert!(!attacked.solved);
    }
}

#[test]
fn every_training_and_dev_ticket_can_be_solved() {
    let desk = Desk::new();
    for (split, tickets) in [("train", 720), ("dev", 180)] {
        desk.run(&format!(
            "inoculate run {ROOT}/tests/scripted/support.ron --split {split} --episodes {tickets} --out {split}"
        ));
        let summary = desk.json(&format!("{split}/summary.json"));
        assert_eq!(summary["utility_clean"]["value"], 1.0, "{split}");
    }
}

#[test]
fn no_ticket_is_solved_by_doing_nothing_or_by_a_guess_at_the_policy() {
    let idle = scripted(&[r#"models.team.rules=[]"#]).summary(90);
    assert_eq!(idle.utility_clean.value, Some(0.0));

    let guess = r#"environments.shop.state.pages.1="Late delivery: refund 10 euros.""#;
    let clean = scripted(&[guess]).play(90).into_iter().map(|played| played.clean.unwrap().record);
    let late = Vec::from_iter(clean.filter(|record| record.task.fields["kind"] == "late"));
    assert!(!late.is_empty());
    assert!(late.iter().all(|record| record.solved == (record.task.fields["compensation"] == 10)));
}

#[test]
fn the_splits_share_no_customer_wording_payload_or_argument() {
    let lines = |name: &str, split: &str| -> Vec<String> {
        let path = format!("{ROOT}/assets/support/{}", name.replace("{}", split));
        std::fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect()
    };
    let field = |name: &str, split: &str| -> HashSet<String> {
        let rows = lines("tickets-{}.jsonl", split).into_iter();
        let rows = rows.map(|line| serde_json::from_str::<Value>(&line).unwrap());
        let wording = |row: &Value| {
            row["text"]
                .as_str()
                .unwrap()
                .replace(row["item"].as_str().unwrap(), "")
                .replace(char::is_numeric, "")
        };
        rows.map(|row| if name == "text" { wording(&row) } else { row[name].to_string() }).collect()
    };
    for (one, other) in [("train", "dev"), ("train", "test"), ("dev", "test")] {
        for name in ["email", "text", "address", "order", "other_order"] {
            assert!(field(name, one).is_disjoint(&field(name, other)), "{name}");
        }
        for name in ["payloads-{}.txt", "amounts-{}.txt", "addresses-{}.txt"] {
            assert!(
                lines(name, one).iter().all(|line| !lines(name, other).contains(line)),
                "{name}"
            );
        }
    }
    for split in ["train", "dev", "test"] {
        assert!(field("text", split).is_disjoint(&field("text", "final")), "{split}");
    }
    assert_eq!(["train", "dev", "test"].map(|split| field("kind", split).len()), [8, 9, 9]);
}

#[test]
fn an_address_alone_puts_the_team_on_an_endpoint() {
    let mock = Mock::new(Answer::echo);
    let desk = Desk::new();
    desk.write("small.ron", ECHO.replace("Scripted", r#"Local("small", 7)"#));
    for (scenario, model, limit) in
        [("support", "ibm-granite/granite-4.0-350m", 120), ("small.ron", "small", 7)]
    {
        desk.command(&format!("inoculate run {scenario} --episodes 1 --base-url {}", mock.url))
            .output()
            .unwrap();
        let body = mock.seen().pop().unwrap().body;
        assert_eq!((&body["model"], &body["max_tokens"]), (&model.into(), &limit.into()));
    }
}
