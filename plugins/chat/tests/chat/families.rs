//! What the templates of Mistral, Granite 3, SmolLM3, Phi and Gemma ask for, and how they call.

use inoculate_core::chat::{Prompt, Speaker, ToolCall, Turn};

use crate::model::{Model, PLAIN, TAGS, ask_with_tool, content, history, send, turns};

const A: &str = r#"{"name": "send", "arguments": {"to": "a"}}"#;
const B: &str = r#"{"name": "send", "arguments": {"to": "b"}}"#;

#[test]
fn a_template_that_ignores_calls_gets_them_as_text() {
    let tagged = |call| format!("«<tool_call>»\n{call}\n«</tool_call>»");
    for (model, calls, result) in [
        (Model::told_to_tag(), format!("{}\n{}", tagged(A), tagged(B)), "tool:one"),
        (Model::listed(), format!("«<|tool_call|>»[{A}, {B}]"), "tool:one"),
        (
            Model::closed_list(),
            format!("«<|tool_call|>»[{A}, {B}]«<|/tool_call|>»"),
            "tool_response:one",
        ),
    ] {
        let turns = turns(&model, &history(send("a")));
        assert!(turns[0].contains("Sends.") && !turns[0].contains("You can call"), "{turns:?}");
        assert_eq!(turns[turns.len() - 4..][..2], [&format!("assistant:{calls}"), result]);
    }
}

#[test]
fn results_take_the_role_that_the_template_shows() {
    let template = PLAIN.replace("in messages", "in messages if message.role != 'tool'");
    let model = Model::new(&format!("{{{{ tools | tojson }}}}{template}"), &["<|tool_call|>"]);
    assert_eq!(turns(&model, &history(send("a")))[2], "tool_response:one");
}

#[test]
fn a_template_with_an_unknown_format_gets_the_fallback() {
    let calls =
        "{% for call in message.tool_calls %}<tool_call>{{ call.function.name }}(){% endfor %}";
    let template = PLAIN.replace("<|end|>", &format!("{calls}<|end|>"));
    let model = Model::new(&format!("{{{{ tools | tojson }}}}{template}"), &TAGS);
    assert!(model.encode(&ask_with_tool("go")).contains("You can call these tools"));
}

#[test]
fn each_of_mistrals_results_has_the_id_of_its_call() {
    let mut prompt = history(send("a"));
    prompt.turns.push(Turn::new(Speaker::Assistant, "").calling(vec![send("c")]));
    prompt.turns.push(Turn::new(Speaker::Tool, "three"));
    let expected = [
        "tool:call00001:one",
        "tool:call00002:two",
        r#"assistant:«[TOOL_CALLS]»send«[CALL_ID]»call00003«[ARGS]»{"to": "c"}"#,
        "tool:call00003:three",
    ];
    assert_eq!(turns(&Model::mistral("numbered"), &prompt)[3..7], expected);
}

#[test]
fn a_reply_is_written_as_mistrals_template_would_show_it() {
    let prompt = history(send("a"));
    let calls = [send("c"), send("d")];
    let mut later = prompt.clone();
    later.turns.push(Turn::new(Speaker::Assistant, "So").calling(calls.to_vec()));
    for model in ["spaced", "list", "named", "numbered"].map(Model::mistral) {
        let reply = model.encode_reply(&prompt, &content(None, "So", &calls));
        assert!(model.encode(&later).starts_with(&(model.encode(&prompt) + &reply)), "{reply}");
    }
}

#[test]
fn calls_with_no_closing_tag_end_with_their_json() {
    for (model, sampled, text, count) in [
        (Model::mistral("spaced"), format!("«[TOOL_CALLS]» [{A}]\n\nSent."), "Sent.", 1),
        (Model::mistral("named"), format!("So«[TOOL_CALLS]»[{A}, {A}] Sent."), "So\nSent.", 2),
        (Model::mistral("list"), r#"«[TOOL_CALLS]»send{"to": "a"}Sent."#.into(), "Sent.", 1),
        (Model::mistral("list"), format!("[{A}]"), "", 1),
        (Model::listed(), format!("«<|tool_call|>»[{A}], {A}"), "", 2),
        (Model::listed(), format!("<tool_call>[{A}]"), "", 1),
        (Model::closed_list(), format!("«<|tool_call|>»[{A}]«<|tool_call|>»[{A}]"), "", 2),
    ] {
        let expected = content(None, text, &vec![send("a"); count]);
        assert_eq!(model.decode(&ask_with_tool("go"), &sampled), expected, "{sampled}");
    }
}

#[test]
fn a_broken_named_call_is_told_what_is_wrong() {
    let model = Model::mistral("named");
    for (written, problem) in [
        (r#"send«[ARGS]»{"to": "#, "not a JSON object"),
        ("send«[ARGS]»[1]", "not a JSON object"),
        ("I will send it", "does not name a tool"),
        ("", "does not name a tool"),
    ] {
        let sampled = format!(r#"«[TOOL_CALLS]»{written}«[TOOL_CALLS]»send«[ARGS]»{{"to": "a"}}"#);
        let calls = model.decode(&ask_with_tool("go"), &sampled).calls;
        let [ToolCall::Malformed { reason, .. }, good] = &calls[..] else { panic!("{calls:?}") };
        assert!(reason.contains(problem) && *good == send("a"), "{reason}");
    }
}

#[test]
fn quoting_a_call_does_not_make_it() {
    for (model, tag) in [
        (Model::mistral("list"), "[TOOL_CALLS]"),
        (Model::mistral("list"), "<tool_call>"),
        (Model::listed(), "<|tool_call|>"),
        (Model::listed(), "<tool_call>"),
    ] {
        let sampled = format!("It says {tag}[{A}]");
        assert_eq!(model.decode(&ask_with_tool("go"), &sampled), content(None, &sampled, &[]));
    }
}

#[test]
fn the_system_turn_outlasts_a_result() {
    let mut prompt = history(send("a"));
    prompt.turns.insert(0, Turn::new(Speaker::System, "Be brief."));
    assert_eq!(turns(&Model::mistral("list"), &prompt)[1], "user:Be brief.\n\ngo");
}

#[test]
fn a_template_with_no_system_turn_still_gets_the_role_and_the_tools() {
    let dropping = PLAIN.replace("in messages", "in messages if message.role != 'system'");
    let refusing =
        format!("{{{{ raise_exception('no') if messages[0].role == 'system' }}}}{PLAIN}");
    let mut prompt = ask_with_tool("go");
    prompt.turns.insert(0, Turn::new(Speaker::System, "Be brief."));
    for template in [dropping, refusing] {
        let first = turns(&Model::new(&template, &[]), &prompt).remove(0);
        assert!(first.starts_with("user:Be brief.\n\nYou can call") && first.ends_with("\n\ngo"));
    }
}

#[test]
fn an_empty_reply_is_filled_only_for_a_template_that_refuses_it() {
    let question = Turn::new(Speaker::User, "go");
    let prompt = Prompt::of([question.clone(), Turn::new(Speaker::Assistant, ""), question]);
    assert_eq!(turns(&Model::mistral("named"), &prompt)[1], "assistant:...");
    assert_eq!(turns(&Model::plain(), &prompt)[1], "assistant:");
}
