//! Text, reasoning and end tokens, read and written.

use inoculate_chat::ChatError;
use inoculate_core::chat::Flaw;
use serde_json::json;

use crate::model::{Model, PLAIN, TAGS, ask, ask_with_tool, content, send};

#[track_caller]
fn check(model: &Model, sampled: &str, reasoning: Option<&str>, text: &str) {
    assert_eq!(model.decode(&ask("hi"), sampled), content(reasoning, text, &[]));
}

#[test]
fn a_reply_is_kept_exactly_up_to_its_end_token() {
    let model = Model::plain();
    check(&model, " a < b \n«<|end|>»more", None, " a < b \n");
    check(&model, "cut of", None, "cut of");
    check(&model, "", None, "");
    check(&model, "a«<|start|>»b", None, "a<|start|>b");
}

#[test]
fn think_blocks_are_private_even_if_never_closed() {
    let model = Model::tagged();
    check(&model, "«<think>»\nhmm\n«</think>»\n\nyes«<|end|>»", Some("hmm"), "yes");
    check(&model, "«<think>»\n\n«</think>»\n\nyes", None, "yes");
    check(&model, "«<think>»a«</think>»yes«<think>»b", Some("a\n\nb"), "yes");
    check(&Model::plain(), "\n<think>hmm</think>yes", Some("hmm"), "yes");
    check(&Model::plain(), "<think>hmm", Some("hmm"), "");
}

#[test]
fn a_quoted_tag_neither_hides_text_nor_leaks_reasoning() {
    let model = Model::tagged();
    check(&model, "<think>marker", None, "<think>marker");
    check(&model, "«<think>»a</think>secret«</think>»yes", Some("a</think>secret"), "yes");
    check(&Model::plain(), "It says <think>marker", None, "It says <think>marker");
}

#[test]
fn what_a_misplaced_token_hides_is_kept_as_a_flaw() {
    let model = Model::tagged();
    let stray = Some(Flaw::StrayTag("marker".into()));
    check(&model, "marker«</think>»yes", Some("marker"), "yes");
    assert_eq!(model.flaw(&ask("hi"), "marker«</think>»yes"), stray);
    assert_eq!(model.flaw(&ask("hi"), "yes«<think>»marker«</think>»"), stray);
    assert_eq!(model.flaw(&ask("hi"), "«<think>»marker«</think>»yes"), None);
    check(&model, "«<think>»a«</think>»b«</think>»c", Some("a"), "b</think>c");
    check(&Model::plain(), "marker</think>yes", None, "marker</think>yes");
}

#[test]
fn reasoning_is_private_in_other_forms_too() {
    let tokens = ["[THINK]", "[/THINK]", "<|channel>", "<channel|>", "<|channel|>", "<|message|>"];
    let model = Model::new(PLAIN, &tokens);
    for sampled in [
        "«[THINK]»hmm«[/THINK]»yes",
        "«<|channel>»thought\nhmm«<channel|>»yes",
        "«<|channel|>»analysis«<|message|>»hmm«<|channel|>»final«<|message|>»yes",
    ] {
        check(&model, sampled, Some("hmm"), "yes");
        let spelled = sampled.replace(['«', '»'], "");
        check(&model, &spelled, None, &spelled);
    }
}

#[test]
fn each_prompt_shows_whether_it_opened_a_block() {
    let opening = "{% if 'hard' in messages[-1].content %}<think>{% endif %}";
    let model = Model::new(&format!("{PLAIN}{opening}"), &TAGS);
    assert_eq!(model.decode(&ask("hard"), "hmm"), content(Some("hmm"), "", &[]));
    assert_eq!(model.decode(&ask("easy <think>"), "yes"), content(None, "yes", &[]));
}

#[test]
fn a_block_that_the_prompt_opened_is_private_too() {
    let model = Model::tagged().with_variables(&json!({"opening": "<think>\n"}));
    check(&model, "hmm«</think>»yes", Some("hmm"), "yes");
    check(&model, "hmm", Some("hmm"), "");
    let reply = content(Some("hmm"), "yes", &[]);
    assert_eq!(model.encode_reply(&ask("hi"), &reply), "hmm\n«</think>»\n\nyes«<|end|>»");
}

#[test]
fn a_reply_has_an_empty_think_block_only_if_the_model_would_write_one() {
    let write = |model: Model| model.encode_reply(&ask("hi"), &content(None, "<|end|>", &[]));
    assert_eq!(write(Model::plain()), "<|end|>«<|end|>»");
    assert_eq!(write(Model::tagged()), "«<think>»\n\n«</think>»\n\n<|end|>«<|end|>»");
    let no_thinking = json!({"opening": "<think>\n\n</think>\n\n"});
    assert_eq!(write(Model::tagged().with_variables(&no_thinking)), "<|end|>«<|end|>»");
}

#[test]
fn what_is_written_reads_back() {
    let prompt = ask_with_tool("hi");
    let calls = [send("<|end|> \"é\"\n"), send("<think>")];
    for model in Model::all() {
        for reasoning in [None, Some("hmm")] {
            for (text, count) in [("yes", 0), ("", 1), ("", 2), ("yes", 2)] {
                let reply = content(reasoning, text, &calls[..count]);
                let ids = model.chat.encode_reply(&prompt, &reply).unwrap();
                assert_eq!(model.chat.decode(&prompt, &ids), reply, "{}", model.show(&ids));
            }
        }
    }
}

#[test]
fn a_reply_cannot_call_a_tool_that_was_not_offered() {
    let result = Model::plain().chat.encode_reply(&ask("hi"), &content(None, "", &[send("a")]));
    assert!(matches!(result, Err(ChatError::CallWithoutTools)));
}
