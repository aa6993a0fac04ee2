//! Templates see what they would see in `transformers`, and cannot run for ever.

use inoculate_chat::ChatError;
use serde_json::json;

use crate::model::{Model, PLAIN, TAGS, ask, byte_tokenizer, load};

#[track_caller]
fn check(expression: &str, expected: &str) {
    let model = Model::new(&format!("{{{{ {expression} }}}}~{PLAIN}"), &[]);
    assert_eq!(model.encode(&ask("<é")).split_once('~').unwrap().0, expected);
}

#[test]
fn json_is_laid_out_as_python_does_it() {
    let value = r#"{"b": [1, 2.0, 1e-7, none], "a": {}, "c": "<'é'>&"}"#;
    check(&format!("{value} | tojson"), r#"{"b": [1, 2.0, 1e-07, null], "a": {}, "c": "<'é'>&"}"#);
    check("{'a': [1, []]} | tojson(indent=1)", "{\n \"a\": [\n  1,\n  []\n ]\n}");
    check("{'b': 1, 'a': 2} | tojson(sort_keys=true, separators=(',', ':'))", r#"{"a":2,"b":1}"#);
    check("messages[0].content | tojson(ensure_ascii=true)", r#""<\u00e9""#);
}

#[test]
fn a_dictionary_is_printed_as_python_does_it() {
    let value = r#"{"a": [1, 1e-7, none, true], "it's": "'\"\\\n", "c": "é\u00a0\u200b"}"#;
    let printed = r#"{'a': [1, 1e-07, None, True], "it's": '\'"\\\n', 'c': 'é\xa0\u200b'}"#;
    check(&format!("{value} | string"), printed);
    check("[messages[0].content] | string ~ 3 | string", "['<é']3");
}

#[test]
fn a_template_can_find_a_switch_that_resembles_a_token() {
    let switch = "{{ 'on' if '/think' in messages[0].content else 'off' }}";
    assert!(
        Model::new(&format!("{switch}{PLAIN}"), &TAGS).encode(&ask("/think")).starts_with("on")
    );
}

#[test]
fn the_date_never_changes() {
    check("strftime_now('%d %b %Y, %Y-%m-%d %H:%M')", "26 Jul 2024, 2024-07-26 00:00");
}

#[test]
fn named_tokens_are_variables_and_no_tools_are_none() {
    check("eos_token ~ (tools is none) | int", "«<|end|>»1");
    check("(tools is iterable) | int ~ (messages is iterable) | int", "01");
}

#[test]
fn generation_blocks_print_their_body() {
    let model = Model::new(&format!("{{%- generation -%}} {PLAIN}{{%endgeneration%}}"), &[]);
    assert_eq!(model.encode(&ask("hi")), Model::plain().encode(&ask("hi")));
}

#[test]
fn an_endless_template_runs_out_of_fuel() {
    let endless =
        "{% for a in range(9999) %}{% for b in range(9999) %}{{ '' }}{% endfor %}{% endfor %}";
    let error = load(&byte_tokenizer(), endless).err().unwrap().to_string();
    assert!(error.contains("fuel"), "{error}");
}

#[test]
fn a_template_that_refuses_a_prompt_says_why() {
    let refusal =
        "{% if messages[0].content == 'no' %}{{ raise_exception('Not that.') }}{% endif %}";
    let error = Model::new(&format!("{refusal}{PLAIN}"), &[]).chat.encode(&ask("no")).unwrap_err();
    assert!(error.to_string().contains("Not that."), "{error}");
}

#[test]
fn variables_reach_the_template_but_cannot_replace_the_prompt() {
    let model = Model::tagged().with_variables(&json!({"opening": "<think>"}));
    assert!(model.encode(&ask("hi")).ends_with("assistant:«<think>»"));
    let result = model.chat.with_template_variables(json!({"messages": []}).as_object().unwrap());
    assert!(matches!(result, Err(ChatError::ReservedVariable(_))));
}
