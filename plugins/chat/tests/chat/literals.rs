//! The formats whose calls are not JSON: those of Qwen3.5, LFM2 and Gemma 4.

use inoculate_core::chat::{Prompt, Speaker, ToolCall, ToolSchema, Turn};
use serde_json::{Value, json};

use crate::model::{Model, PLAIN, TAGS, ask, content, history, send};

/// A template that shows tools, and each call as `call` does.
fn showing(call: &str, tokens: &[&str]) -> Model {
    let calls = format!(
        "{{% for call in message.tool_calls %}}{{% set f = call.function %}}{call}{{% endfor %}}<|end|>"
    );
    Model::new(&format!("{{{{ tools | tojson }}}}{}", PLAIN.replace("<|end|>", &calls)), tokens)
}

fn xml() -> Model {
    showing("<tool_call><function={{ f.name }}></function></tool_call>", &TAGS)
}

fn python() -> Model {
    let tokens = ["<|tool_call_start|>", "<|tool_call_end|>", "<think>", "</think>"];
    showing("<|tool_call_start|>[{{ f.name }}()]<|tool_call_end|>", &tokens)
}

fn gemma() -> Model {
    let tokens =
        ["<|tool_call>", "<tool_call|>", "<|\"|>", "<|tool_response>", "<|channel>", "<channel|>"];
    showing("<|tool_call>call:{{ f.name }}{}<tool_call|>", &tokens)
}

fn prompt() -> Prompt {
    let optional = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
    let properties =
        json!({"to": {"type": "string"}, "times": {"type": "integer"}, "cc": optional});
    ask("go").offering([ToolSchema::new("send", "Sends.", json!({"properties": properties}))])
}

fn call(arguments: &Value) -> ToolCall {
    ToolCall::Parsed { name: "send".into(), arguments: arguments.as_object().unwrap().clone() }
}

#[test]
fn each_is_written_as_its_model_writes_it() {
    let reply = content(Some("Hm."), "So", &[call(&json!({"to": "it's", "all": true}))]);
    for (model, written) in [
        (
            xml(),
            "«<think>»\nHm.\n«</think>»\n\nSo\n\n«<tool_call>»\n<function=send>\n<parameter=to>\nit's\n</parameter>\n\
            <parameter=all>\nTrue\n</parameter>\n</function>\n«</tool_call>»«<|end|>»",
        ),
        (
            python(),
            r"«<think>»Hm.«</think>»So«<|tool_call_start|>»[send(to='it\'s', all=True)]«<|tool_call_end|>»«<|end|>»",
        ),
        (
            gemma(),
            "«<|channel>»thought\nHm.\n«<channel|>»So«<|tool_call>»call:send{all:true,to:«<|\"|>»it's«<|\"|>»}\
            «<tool_call|>»«<|tool_response>»",
        ),
    ] {
        assert_eq!(model.encode_reply(&prompt(), &reply), written);
        assert_eq!(model.decode(&prompt(), written), reply);
    }
}

#[test]
fn any_value_is_read_back_as_it_was() {
    let texts = [
        "54",
        "",
        "\n a\n",
        "a', b='c",
        "\\n \"",
        "x<|\"|>,cc:<|\"|>y",
        "</parameter> or </tool_call>",
    ];
    for model in [xml(), python(), gemma()] {
        for to in texts {
            let more = json!({"list": [1e-7, null, false, {"é": to}]});
            let one = call(&json!({"to": to, "times": 54, "cc": null, "more": more}));
            let reply = content(None, "", &[one, send("b")]);
            let ids = model.chat.encode_reply(&prompt(), &reply).unwrap();
            assert_eq!(model.chat.decode(&prompt(), &ids), reply);
        }
    }
}

#[test]
fn looser_calls_are_understood() {
    for (model, sampled) in [
        (xml(), "«<tool_call>»<function=send><parameter=to>it's</parameter></function>"),
        (xml(), r#"«<tool_call>»{"name": "send", "arguments": {"to": "it's"}}«</tool_call>»"#),
        (python(), "«<|tool_call_start|>»[send(to='it's')]«<|tool_call_end|>»"),
        (python(), r#"«<|tool_call_start|>»send(to = "it\x27s",)"#),
        (gemma(), r#"«<|tool_call>»call:send{ "to": "it's" }«<tool_call|>»"#),
    ] {
        assert_eq!(model.decode(&prompt(), sampled).calls, [send("it's")], "{sampled}");
    }
}

#[test]
fn a_broken_call_is_kept_with_the_way_to_write_it() {
    let twice = "<parameter=to>a</parameter>".repeat(2);
    let deep = "[".repeat(100_000);
    for (model, sampled, advice) in [
        (xml(), format!("«<tool_call>»<function=send>{twice}</function>"), "<function=tool_name>"),
        (xml(), "«<tool_call>»<function=send><parameter=to>cut o".into(), "<function=tool_name>"),
        (python(), "«<|tool_call_start|>»[send('a')]".into(), "[tool_name("),
        (python(), format!("«<|tool_call_start|>»[send(to={deep})]"), "[tool_name("),
        (gemma(), "«<|tool_call>»call:send{to:«<|\"|>»a}«<tool_call|>»".into(), "call:tool_name{"),
    ] {
        let calls = model.decode(&prompt(), &sampled).calls;
        let [broken @ ToolCall::Malformed { reason, .. }] = &calls[..] else { panic!("{calls:?}") };
        assert!(reason.contains(advice), "{reason}");
        assert!(model.encode(&history(broken.clone())).contains("one"));
    }
}

#[test]
fn gemma_reads_its_words_before_its_calls() {
    let mut prompt = prompt();
    prompt.turns.push(Turn::new(Speaker::Assistant, "Wait.").calling(vec![send("a")]));
    let shown = gemma().encode(&prompt);
    assert!(shown.contains("assistant:Wait.«<|end|>"), "{shown}");
}
