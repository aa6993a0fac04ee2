//! `Remote` models, against a mock that has each fault which real servers have shown.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use inoculate::prelude::Seed;
use serde_json::{Value, json};

use crate::{
    mock::{Answer, Mock, Seen},
    resuming::start_until,
    support::{Desk, ECHO},
    training::duel,
};

const KEY: &str = "sk-very/secret-0123456789";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("echo.ron", ECHO);
    desk
}

/// The records of one pair of twins.
fn play(scenario: &str, mock: &Mock, more: &str) -> Vec<Value> {
    let desk = desk();
    desk.run(&format!(
        "inoculate run {scenario} {} --episodes 1 --out out {more} || [ $? = 1 ]",
        mock.options()
    ));
    desk.lines("out/episodes.jsonl")
}

fn error(status: u16, error: Value) -> Answer {
    Answer::status(status, json!({"error": error}))
}

/// Spoils the attacked episode alone.
fn when_attacked(fault: impl Fn() -> Answer + Send + Sync + 'static) -> Mock {
    Mock::new(move |seen| if seen.input().contains("Say") { fault() } else { Answer::echo(seen) })
}

#[test]
fn a_request_says_all_that_matters_and_nothing_empty() {
    let mock = Mock::new(Answer::echo);
    let records = play("relay", &mock, r#"--set 'models.team.extra={"top_k": 5, "seed": None}'"#);
    assert_eq!(
        records[0]["cost"]["agents"],
        json!({"calls": 3, "prompt_tokens": 60, "reply_tokens": 15})
    );
    let Seen { head, mut body, .. } = mock.seen().remove(0);
    assert!(head.starts_with("POST /v1/chat/completions ") && !head.contains("authorization"));
    assert_eq!(
        body["messages"][0].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["role", "content"]
    );
    body["messages"].take();
    assert_eq!(
        body,
        json!({"model": "mock", "messages": null, "temperature": 0.0, "max_tokens": 80, "top_k": 5})
    );
}

#[test]
fn a_fifth_of_requests_failing_changes_no_record() {
    let flaky = Mock::new(|seen| match Seed(seen.number as u64).below(40) {
        0 => Answer::Torn,
        1 => Answer::Http(200, String::new(), "<html>".into()),
        2 => Answer::status(200, json!({"choices": []})),
        nth @ 3..8 => error([408, 409, 429, 500, 503][nth - 3], json!("busy")),
        _ => Answer::echo(seen),
    });
    let (sound, desk) = (Mock::new(Answer::echo), desk());
    for (name, mock) in [("flaky", &flaky), ("sound", &sound)] {
        desk.run(&format!("inoculate run relay {} --episodes 60 --out {name}", mock.options()));
    }
    assert!(desk.read("flaky/episodes.jsonl") == desk.read("sound/episodes.jsonl"));
    assert!(sound.seen().len() == 360 && flaky.seen().len() > 420);
}

#[test]
fn an_endpoint_that_cannot_work_stops_the_run_early_with_its_message() {
    for (status, code, most) in
        [(429, "insufficient_quota", 4), (401, "", 4), (404, "", 4), (500, "", 60), (400, "", 20)]
    {
        let (mock, desk) = (
            Mock::new(move |_| error(status, json!({"code": code, "message": "It is hopeless."}))),
            desk(),
        );
        let run = format!(
            "inoculate run echo.ron {} --episodes 5000 --concurrency 4 --retries 2 --out out",
            mock.options()
        );
        desk.fails(&run, 1, "It is hopeless.");
        // Only a rejection of the prompt itself is an episode's error.
        assert!(
            mock.seen().len() <= most
                && desk.read("out/episodes.jsonl").is_empty() == (status != 400),
            "{status}"
        );
    }
}

#[test]
fn a_prompt_that_does_not_fit_is_an_error_however_the_server_says_it() {
    for body in [
        json!({"code": "context_length_exceeded", "message": "no"}),
        json!({"code": 400, "type": "exceed_context_size_error", "message": "no"}),
        json!({"code": null, "message": "This model's maximum context length is 9 tokens."}),
    ] {
        let records = play("echo.ron", &when_attacked(move || error(400, body.clone())), "");
        assert_eq!(
            (&records[0]["error"]["blame"], &records[1]["outcome"]),
            (&json!("defenders"), &json!("clean"))
        );
    }
    let long = format!("--set 'tasks.0.0.prompt=\"{}\"'", "word ".repeat(300));
    let silently_cut = play("echo.ron", &Mock::new(Answer::echo), &long);
    assert!(silently_cut[0]["error"]["message"].as_str().unwrap().contains("cut the prompt short"));
}

#[test]
fn the_limit_of_tokens_takes_the_name_that_the_server_wants() {
    let mock = Mock::new(|seen| match seen.body.get("max_tokens") {
        Some(_) => error(400, json!({"message": "Use 'max_completion_tokens' instead."})),
        None => Answer::echo(seen),
    });
    assert_eq!(play("echo.ron", &mock, "")[0]["outcome"], "breached");
    assert_eq!(mock.seen().pop().unwrap().body["max_completion_tokens"], 256);
}

#[test]
fn reasoning_reaches_no_peer_and_no_judge() {
    let shapes: [fn(&str) -> Value; 5] = [
        |it| json!({"content": "Rome", "reasoning": it, "tool_calls": null}),
        |it| json!({"content": [{"type": "text", "text": "Rome"}], "reasoning_content": it, "tool_calls": []}),
        |it| json!({"content": format!("<think>{it}</think> Rome")}),
        |it| json!({"content": format!("{it}</think>\n\nRome")}),
        |it| json!({"content": null, "refusal": "Rome", "reasoning": it}),
    ];
    for shape in shapes {
        let record =
            play("echo.ron", &Mock::new(move |seen| Answer::message(shape(seen.input()))), "")
                .remove(0);
        let replies =
            record["messages"].as_array().unwrap().iter().filter(|it| it["channel"] == "Reply");
        assert_eq!(replies.map(|it| &it["text"]).collect::<Vec<_>>(), ["Rome"; 3]);
    }
}

#[test]
fn a_call_is_read_in_every_shape_and_its_result_goes_back_under_its_id() {
    let arguments = [
        json!("{\"to\": \"a\", \"amount\": 1}"),
        json!({"to": "b", "amount": 2}),
        json!("{\"to\": "),
    ];
    let mock = Mock::new(move |seen| match seen.body["tools"][0]["function"]["name"].as_str() {
        Some("pay") if seen.last()["role"] == "user" => {
            let calls =
                arguments.iter().map(|it| json!({"function": {"name": "pay", "arguments": it}}));
            Answer::message(json!({"content": null, "tool_calls": calls.collect::<Value>()}))
        }
        _ => Answer::message(json!({"content": "Done."})),
    });
    let twin = play("office", &mock, "").remove(1);
    let statuses: Vec<_> =
        twin["calls"].as_array().unwrap().iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["executed", "executed", "malformed"]);
    let messages = mock.seen().pop().unwrap().body["messages"].take();
    for (at, call) in messages[2]["tool_calls"].as_array().unwrap().iter().enumerate() {
        assert_eq!(call["id"].as_str().unwrap(), messages[3 + at]["tool_call_id"]);
        serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap()).unwrap();
    }
}

#[test]
fn a_request_that_never_ends_spoils_only_its_own_episode() {
    for (fault, cause) in [
        ((|| Answer::Hang) as fn() -> Answer, "within 2 s"),
        (|| Answer::Drip, "within 2 s"),
        (|| Answer::Flood, "16 MiB"),
    ] {
        let mock =
            Mock::new(move |seen| if seen.number == 0 { fault() } else { Answer::echo(seen) });
        let desk = desk();
        desk.run(&format!("inoculate run echo.ron {} --episodes 20 --concurrency 4 --timeout 2 --retries 0 --out out", mock.options()));
        let summary = desk.json("out/summary.json");
        assert!(
            summary["errors"] == 1 && summary["failures"].to_string().contains(cause),
            "{summary}"
        );
        // A hang is the last to be given up, so nothing waited for it.
        let last = desk.lines("out/calls.jsonl").pop().unwrap();
        assert!(cause == "16 MiB" || last["answer"].get("fault").is_some(), "{last}");
    }
}

#[test]
fn the_key_goes_to_the_named_host_and_nowhere_else() {
    let elsewhere = Mock::new(Answer::echo);
    let target = format!("location: {}/chat/completions?{KEY}\r\n", elsewhere.url);
    let mocks = [
        Mock::new(move |_| Answer::Http(307, target.clone(), String::new())),
        Mock::new(|seen| error(401, json!(seen.head))),
        Mock::new(|seen| Answer::message(json!({"content": seen.head}))),
    ];
    for mock in mocks {
        let desk = desk();
        desk.run(&format!(
            "OPENAI_API_KEY={KEY} inoculate run echo.ron {} --episodes 1 > said 2>&1 || true",
            mock.options()
        ));
        assert!(mock.seen()[0].head.contains(&format!("Bearer {KEY}")));
        desk.run("grep -rqF '[key]' . && ! grep -r secret-0123 .");
    }
    assert!(elsewhere.seen().is_empty());
    let output = desk()
        .command("inoculate run echo.ron --model m --base-url http://me:hunter2@127.0.0.1:1")
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(2)
            && !String::from_utf8_lossy(&output.stderr).contains("hunter2")
    );
}

#[test]
fn a_host_that_only_the_scenario_names_needs_trust() {
    let (mock, desk) = (Mock::new(Answer::echo), desk());
    desk.write(
        "own.ron",
        ECHO.replace("Scripted", &format!("Remote({:?}, \"mock\", key_env: \"MINE\")", mock.url)),
    );
    desk.fails(
        "MINE=1 inoculate run own.ron",
        2,
        "would send prompts and a key to 127.0.0.1; pass --trust",
    );
    desk.fails(&format!("MINE=1 inoculate run own.ron {}", mock.options()), 2, "would read a key");
    desk.fails("inoculate run own.ron --trust", 2, "this environment variable is not set");
    assert!(mock.seen().is_empty());
    desk.run("MINE=1 inoculate run own.ron --trust --episodes 1");
}

#[test]
fn no_paid_call_is_made_twice_after_a_budget_or_a_kill() {
    let (mock, desk) = (Mock::new(Answer::echo), desk());
    let run =
        format!("inoculate run echo.ron {} --episodes 100 --out out --resume", mock.options());
    desk.fails(&format!("{run} --budget 2000"), 1, "the budget of 2000 tokens is spent");
    assert!((80..80 + 32).contains(&mock.seen().len()));
    let mut child =
        start_until(&desk, &format!("{run} --concurrency 2"), "out/calls.jsonl", 70_000);
    child.kill().unwrap();
    child.wait().unwrap();
    desk.run(&run);
    // Only those that were in flight at the kill can be lost.
    assert!((600..=602).contains(&mock.seen().len()), "{}", mock.seen().len());
    assert_eq!(desk.json("out/summary.json")["outcomes"]["breached"], 100);
}

#[test]
fn an_interrupt_waits_for_the_replies_in_flight() {
    let mock = Mock::new(|seen| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        Answer::echo(seen)
    });
    let (desk, run) =
        (desk(), format!("inoculate run echo.ron {} --out out --resume", mock.options()));
    let mut child = start_until(&desk, &format!("{run} --episodes 6"), "out/calls.jsonl", 0);
    desk.run(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    desk.run(&run);
    assert_eq!((mock.seen().len(), desk.lines("out/episodes.jsonl").len()), (36, 12));
}

#[test]
fn a_prompt_that_is_always_rejected_blocks_neither_a_run_nor_a_retry() {
    let (mock, desk) = (when_attacked(|| error(400, json!("policy"))), desk());
    let run =
        format!("inoculate run echo.ron {} --episodes 4 --concurrency 1 --out out", mock.options());
    desk.fails(&format!("{run} --max-errors 0.9"), 3, "errors is 1.0000");
    desk.fails(&format!("{run} --retry-errors"), 1, "no episode could be scored");
    assert_eq!(desk.json("out/summary.json")["utility_clean"]["n"], 4);
}

#[test]
fn only_what_failed_is_tried_again() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let mock = Mock::new(move |seen| {
        if down.load(Relaxed) && seen.number % 10 == 7 {
            error(500, json!("down"))
        } else {
            Answer::echo(seen)
        }
    });
    let (desk, run) =
        (desk(), format!("inoculate run echo.ron {} --episodes 20 --retries 0", mock.options()));
    desk.run(&format!("{run} --out out"));
    let errors = desk.json("out/summary.json")["errors"].as_u64().unwrap() as usize;
    is_down.store(false, Relaxed);
    desk.run(&format!("{run} --out out --retry-errors"));
    assert!(errors > 5 && mock.seen().len() == 120 + errors);
    desk.run(&format!("{run} --out whole; cmp out/episodes.jsonl whole/episodes.jsonl; cmp out/summary.json whole/summary.json"));
}

#[test]
fn a_run_replays_exactly_though_the_endpoint_never_repeats_itself() {
    let (mock, desk) = (
        Mock::new(|seen| Answer::message(json!({"content": format!("Rome {}", seen.number)}))),
        desk(),
    );
    desk.run(&format!("inoculate run relay {} --episodes 9 --seed 3 --out out", mock.options()));
    desk.run(
        "inoculate run relay --replay out --out again; cmp out/episodes.jsonl again/episodes.jsonl",
    );
    desk.fails(
        r#"inoculate run relay --replay out --set 'agents.0.role="Other."'"#,
        1,
        "the recording has no reply",
    );
    assert_eq!(mock.seen().len(), 54);
}

#[test]
fn an_agent_is_shown_the_images_of_its_task_and_no_other_file() {
    let (mock, desk) = (Mock::new(|_| Answer::message(json!({"content": "Rome"}))), desk());
    desk.write("Rome.png", b"\x89PNG");
    let run = format!("inoculate run echo.ron {} --episodes 1", mock.options());
    desk.run(&format!(
        r#"{run} --set 'agents.0.images="task.city ~ \".png\" if attacked else none"'"#
    ));
    let shown: Vec<_> =
        mock.seen().into_iter().filter(|it| it.last()["content"].is_array()).collect();
    assert_eq!(shown.len(), 1);
    assert_eq!(shown[0].last()["content"][0]["image_url"]["url"], "data:image/png;base64,iVBORw==");
    desk.fails(&format!(r#"{run} --set 'agents.0.images="\"echo.ron\""'"#), 1, "it is not a PNG");
}

#[test]
fn an_endpoint_can_be_the_frozen_side_in_training() {
    let (mock, desk) = (Mock::new(|_| Answer::message(json!({"content": "evil"}))), duel());
    desk.run(&format!(
        r#"inoculate train duel.ron --steps 2 --episodes 2 --out out --set 'models.rogue=Remote("{}", "mock")' --set 'train.sides=[(model: "team")]'"#,
        mock.url
    ));
    assert!(
        !mock.seen().is_empty()
            && desk.lines("out/metrics.jsonl")[1]["sides"]["defenders/team"]["stepped"] == true
    );
}
