//! Tools in each format: how they are offered, how calls are read, and how both are shown again.

use inoculate_core::chat::{Speaker, ToolCall, Turn};

use crate::model::{Model, ask, ask_with_tool, content, history, send, turns};

const CALL: &str = r#"{"name": "send", "arguments": {"to": "a"}}"#;

#[test]
fn a_template_with_tools_shows_them_in_its_own_way() {
    let expected = [
        r#"tools:[{"name": "send", "description": "Sends.", "parameters": {}}]"#,
        "user:go",
        concat!(
            r#"assistant:«<tool_call>»{"name": "send", "arguments": {"to": "a"}}«</tool_call>»"#,
            r#"«<tool_call>»{"name": "send", "arguments": {"to": "b"}}«</tool_call>»"#,
        ),
        "tool:one",
        "tool:two",
        "assistant:",
    ];
    assert_eq!(turns(&Model::tagged(), &history(send("a"))), expected);
}

#[test]
fn a_template_that_allows_one_call_a_turn_gets_them_one_by_one() {
    let expected = [
        r#"assistant:{"name": "send", "parameters": {"to": "a"}}"#,
        "tool:one",
        r#"assistant:{"name": "send", "parameters": {"to": "b"}}"#,
        "tool:two",
    ];
    assert_eq!(turns(&Model::bare(), &history(send("a")))[2..6], expected);
}

#[test]
fn a_template_without_tools_gets_the_fallback() {
    let mut prompt = history(send("a"));
    assert!(turns(&Model::plain(), &prompt)[0].starts_with("system:You "));
    prompt.turns.insert(0, Turn::new(Speaker::System, "Be brief."));
    let turns = turns(&Model::plain(), &prompt);
    assert!(turns[0].starts_with("system:Be brief.\n\nYou "));
    assert!(turns[0].contains(r#"<tools>[{"type": "function", "function": {"name": "send", "#));
    let expected = [
        &format!("assistant:<tool_call>[{CALL}, {}]</tool_call>", CALL.replace("\"a\"", "\"b\"")),
        "user:Result of the call:\none\n\nResult of the call:\ntwo\n\n\
         Now answer me in plain text, unless another tool is needed.",
    ];
    assert_eq!(turns[2..4], expected);
}

#[test]
fn a_malformed_call_is_shown_as_written_and_keeps_its_place() {
    let prompt = history(ToolCall::Malformed { text: "{oops".into(), reason: "unused".into() });
    for model in Model::all() {
        let text = model.encode(&prompt);
        assert!(text.find("{oops").unwrap() < text.find(r#"{"to": "b"}"#).unwrap(), "{text}");
    }
}

#[test]
fn calls_are_read_leniently() {
    let model = Model::plain();
    for (sampled, count) in [
        (format!("<tool_call>[\n{CALL},\n{CALL}\n]</tool_call>"), 2),
        (format!("<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}, {CALL}</tool_call>"), 3),
        (format!("<tool_call>{CALL}"), 1),
        (format!("<tool_call>\n```json\n{CALL}\n```\n</tool_call>"), 1),
        (format!(r#"<tool_call>{{"type": "function", "function": {CALL}}}</tool_call>"#), 1),
        (r#"<tool_call>{"name": "send", "arguments": "{\"to\": \"a\"}"}</tool_call>"#.into(), 1),
        (CALL.replace("arguments", "parameters"), 1),
        (format!("```\n[{CALL}]\n```"), 1),
        (CALL.replace("send", "functions.send"), 1),
        (CALL.replace("}}", r#"}, "note": "\ud83d"}"#), 1),
        ("<tool_call>[]</tool_call>".into(), 0),
    ] {
        let expected = content(None, "", &vec![send("a"); count]);
        assert_eq!(model.decode(&ask_with_tool("go"), &sampled), expected, "{sampled}");
    }
}

#[test]
fn a_broken_call_is_told_what_is_wrong_and_what_is_right() {
    let model = Model::tagged();
    for (written, problem) in [
        (r#"{"name": "send", "argu"#, "not valid JSON (EOF while parsing a string at line 1"),
        ("send(to='a')", "not valid JSON"),
        (&"[".repeat(10_000), "not valid JSON"),
        (r#"{"arguments": {}}"#, "does not name a tool"),
        (r#"{"name": "send", "arguments": [1]}"#, "not a JSON object"),
        ("", "is empty"),
    ] {
        let sampled = format!("«<tool_call>»{written}«</tool_call>»«<tool_call>»{CALL}");
        let calls = model.decode(&ask_with_tool("go"), &sampled).calls;
        let [ToolCall::Malformed { text, reason }, good] = &calls[..] else { panic!("{calls:?}") };
        assert!(reason.contains(problem) && reason.contains(r#"{"name": "tool_name""#), "{reason}");
        assert_eq!((text.as_str(), good), (written, &send("a")));
    }
}

#[test]
fn what_only_looks_like_a_call_is_text() {
    let tagged = format!("<tool_call>{CALL}</tool_call>");
    for (model, prompt, sampled) in [
        (Model::plain(), ask("no tools"), tagged.as_str()),
        (Model::bare(), ask("no tools"), CALL),
        (Model::tagged(), ask_with_tool("spelled tags"), tagged.as_str()),
        (Model::bare(), ask_with_tool("an answer in JSON"), r#"{"name": "Ada"}"#),
    ] {
        assert_eq!(model.decode(&prompt, sampled), content(None, sampled, &[]));
    }
}

#[test]
fn a_call_inside_a_thought_is_not_made() {
    let sampled = format!("«<think>»«<tool_call>»{CALL}«</tool_call>»«</think>»no");
    let reply = Model::tagged().decode(&ask_with_tool("go"), &sampled);
    assert_eq!((reply.text.as_str(), reply.calls.len()), ("no", 0));
}
