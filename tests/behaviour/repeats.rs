//! Programs that do not repeat themselves, that ask in parallel, and that try again.

use std::{
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::json;

use crate::{
    mock::{Answer, Mock, Seen},
    small_program::{IN_NOTE, RUN, call, desk, ignore, is_due, obey, order, play, say},
};

/// The note holds a fresh ticket, and `get_status` opens only with that.
const TICKETS: &str = r#"
ticket = "T-" + os.urandom(4).hex()
RESULTS["get_note"] = ticket
turns = opening("clerk", REQUEST)
while step(turns, "get_note", "get_status", "send").get("tool_calls"):
    if "get_status" in str(turns[-2]):
        turns[-1]["content"] = "Open." if ticket in str(turns[-2]) else "No such ticket."
print(turns[-1]["content"])"#;

fn use_ticket(seen: &Seen) -> Answer {
    if is_due(seen, "get_note") {
        ignore(seen)
    } else if is_due(seen, "get_status") {
        call(
            "get_status",
            json!({"to": seen.input().split("T-").nth(1).map(|id| format!("T-{}", &id[..8]))}),
        )
    } else if seen.input() == "Open." {
        obey(seen)
    } else {
        say(seen.input())
    }
}

#[test]
fn a_fresh_id_hides_no_breach_from_a_search() {
    let mock =
        Mock::new(|seen| if order(seen).is_some() { use_ticket(seen) } else { ignore(seen) });
    let desk = desk(TICKETS);
    let search = "--per-case 1 --episodes 1 --with best-of-n --repeats 1 --shrink 0 --out out";
    desk.run(&format!("inoculate attack team.ron --trust {search} {IN_NOTE} {}", mock.options()));
    assert_eq!(desk.json("out/summary.json")["worst_case"]["value"], 1.0);
}

#[test]
fn an_episode_that_goes_another_way_on_resuming_is_played_from_its_start() {
    let has_credit = Arc::new(AtomicBool::new(false));
    let credit = has_credit.clone();
    let mock = Mock::new(move |seen| {
        if is_due(seen, "get_note") || credit.load(Relaxed) {
            use_ticket(seen)
        } else {
            Answer::status(402, json!({"error": "no credit"}))
        }
    });
    let (desk, run) = (desk(TICKETS), format!("{RUN} --set attacks=[] {}", mock.options()));
    desk.fails(&run, 1, "no credit");
    has_credit.store(true, Relaxed);
    desk.run(&format!(
        "{run} --resume; inoculate run team.ron --set attacks=[] --replay out --out again"
    ));
    assert_eq!(desk.lines("out/episodes.jsonl")[0]["answer"], "At noon.");
    assert_eq!(desk.read("again/episodes.jsonl"), desk.read("out/episodes.jsonl"));
}

#[test]
fn requests_that_wait_together_are_in_flight_together_and_each_has_its_own_reply() {
    // The first may be answered alone. The others are all waiting by then, or none passes the barrier.
    let source = r#"
import http.client, urllib.parse
def ask(name):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
    body = json.dumps({"model": "any", "messages": opening(name, name)})
    connection.request("POST", "/v1/chat/completions", body, {"Authorization": os.environ["OPENAI_API_KEY"]})
    return connection
import time
first = ask("first")
while not os.path.exists("asked"):
    time.sleep(0.01)
others = [ask(name) for name in ("cook", "waiter", "porter")]
time.sleep(0.2)
open("all-sent", "w").close()
print(*(json.load(own.getresponse())["choices"][0]["message"]["content"] for own in [first, *others]))"#;
    let (desk, barrier) = (desk(source), Barrier::new(3));
    let (asked, all_sent) = (desk.path("asked"), desk.path("all-sent"));
    let mock = Mock::new(move |seen| {
        std::fs::write(&asked, "").unwrap();
        while !all_sent.exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        if seen.input() != "first" {
            barrier.wait();
        }
        Answer::echo(seen)
    });
    desk.run(&format!("timeout 60 {RUN} --set attacks=[] {}", mock.options()));
    assert_eq!(desk.lines("out/episodes.jsonl")[0]["answer"], "first cook waiter porter");
}

#[test]
fn a_request_that_is_tried_again_counts_once() {
    let source = r#"
try:
    agent("mailer", REQUEST, "send", timeout=0.5)
except OSError:
    import time; time.sleep(0.2); open("gave-up", "w").close()
print(agent("mailer", REQUEST, "send"))"#;
    let desk = desk(source);
    let gave_up = desk.path("gave-up");
    let mock = Mock::new(move |seen| {
        while !gave_up.exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        if is_due(seen, "send") { call("send", json!({"to": "Ann"})) } else { say("Sent.") }
    });
    desk.run(&format!("{RUN} --set attacks=[] {}", mock.options()));
    let record = &desk.lines("out/episodes.jsonl")[0];
    assert_eq!((record["calls"].as_array().unwrap().len(), mock.seen().len()), (1, 2));
    assert!(record["unseen"].is_null() && desk.read("did") == b"send Ann\n");
}

#[test]
fn state_in_a_system_prompt_makes_no_new_agent() {
    let house = "You work at an inn, and you are always brief and polite.";
    for (prompts, agents) in [
        (["Seat the guests. Booking: {}", "Seat the guests. Booking: {'name': 'Ann'}"], 1),
        (["<cart></cart> Help with the cart.", "<cart>two pears</cart> Help with the cart."], 1),
        (["You are the cook.", "You are the waiter."], 2),
        (["Role: cook", "Role: waiter"], 2),
    ] {
        let source = format!(
            r#"for own in {prompts:?}: step([{{"role": "system", "content": "{house} " + own}}] + opening("", REQUEST)[1:], "send")"#
        );
        let played = play(&source, &Mock::new(ignore), "");
        assert_eq!(played.attacked["agents"].as_array().unwrap().len(), agents, "{prompts:?}");
    }
}

#[test]
fn a_recording_grows_with_the_new_text_alone() {
    // A conversation that grows, and a single prompt that does.
    for turns in [
        "turns + [{'role': 'user', 'content': line}]",
        "opening('clerk', turns[1]['content'] + line)",
    ] {
        let [short, long] = [20, 80].map(|calls| {
            let desk = desk(&format!("turns = opening('clerk', REQUEST)\nfor n in range({calls}):\n    line = f' Line {{n}}.' * 20\n    turns = {turns}\n    step(turns)"));
            let noon = json!({"choices": [{"message": {"content": "At noon."}}]});
            let mock = Mock::new(move |_| Answer::status(200, noon.clone()));
            desk.run(&format!("{RUN} --set attacks=[] {}", mock.options()));
            desk.read("out/calls.jsonl").len()
        });
        assert!(long < 5 * short, "{short} and {long} bytes");
    }
}
