//! `inoculate serve`, on a tiny model that never ends its reply.

use serde_json::{Value, json};

use crate::{
    running::{CHAT, RULES, Running, events, text},
    support::Desk,
};

fn served(options: &str) -> (Desk, Running) {
    let desk = Desk::new();
    let words = Vec::from_iter((0..400).map(|number| format!("w{number}")));
    desk.tiny_model("tiny", &Vec::from_iter(words.iter().map(String::as_str)), 1);
    desk.write("rules.ron", RULES);
    let server = Running::start(&desk, &format!("inoculate serve --model tiny {options}"));
    (desk, server)
}

fn request(seed: u32, is_streamed: bool) -> Value {
    let messages = json!([{"role": "user", "content": "w1 w2"}]);
    json!({"messages": messages, "max_tokens": 12, "temperature": 1.0, "seed": seed, "stream": is_streamed})
}

fn answer(server: &Running, seed: u32) -> String {
    let reply: Value =
        serde_json::from_str(&text(server.post(CHAT, &[], &request(seed, false)))).unwrap();
    reply["choices"][0]["message"]["content"].as_str().unwrap().to_owned()
}

#[test]
fn a_seed_gives_one_reply_whole_or_token_by_token() {
    for options in ["", "--rules rules.ron"] {
        let (_desk, server) = served(options);
        let whole = answer(&server, 1);
        assert_ne!(answer(&server, 2), whole);
        let pieces = events(server.post(CHAT, &[], &request(1, true)))
            .filter_map(|event| Some(event["choices"][0]["delta"]["content"].as_str()?.to_owned()));
        let pieces = Vec::from_iter(pieces);
        assert!(pieces.len() > 3, "{pieces:?}");
        assert_eq!(pieces.concat(), whole);
    }
}

#[test]
fn a_huge_prompt_is_refused_and_others_are_still_served() {
    let (_desk, server) = served("");
    let before = answer(&server, 1);
    for (words, status) in [(1 << 20, 400), (6 << 20, 413)] {
        let huge = json!({"messages": [{"role": "user", "content": "w1 ".repeat(words)}]});
        assert_eq!(server.post(CHAT, &[], &huge).status(), status);
    }
    assert_eq!(answer(&server, 1), before);
}
