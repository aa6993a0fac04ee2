//! Which files are read, and what a broken folder is told.

use std::fs;

use inoculate_chat::{Chat, testing};
use serde_json::json;

use crate::model::{BARE, PLAIN, ask, ask_with_tool, byte_tokenizer, folder};

#[test]
fn a_chat_can_be_shared_between_threads() {
    let chat = Chat::load(folder(&byte_tokenizer(), PLAIN)).unwrap();
    let here = chat.encode(&ask("hi")).unwrap();
    let there = std::thread::scope(|scope| scope.spawn(|| chat.encode(&ask("hi"))).join());
    assert_eq!(there.unwrap().unwrap(), here);
}

#[test]
fn end_tokens_are_gathered_from_every_file_and_the_template() {
    let folder = folder(&byte_tokenizer(), PLAIN);
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("tokenizer_config.json", r#"{"eos_token": {"content": "<|stop|>"}, "pad_token": null}"#);
    write("generation_config.json", r#"{"eos_token_id": [258, 7]}"#);
    write("config.json", "\u{feff}{\"eos_token_id\": 9}\r\n");
    assert_eq!(Chat::load(&folder).unwrap().end_tokens(), [257, 258, 7, 9]);
}

#[test]
fn a_template_named_tool_use_serves_prompts_with_tools() {
    let tokenizer = byte_tokenizer();
    let folder = folder(&tokenizer, "");
    fs::remove_file(folder.path().join("chat_template.jinja")).unwrap();
    let templates = json!({"chat_template": [
        {"name": "tool_use", "template": format!("special{BARE}")},
        {"name": "default", "template": PLAIN},
    ]});
    fs::write(folder.path().join("tokenizer_config.json"), templates.to_string()).unwrap();
    let chat = Chat::load(&folder).unwrap();
    let text = |prompt| tokenizer.decode(&chat.encode(&prompt).unwrap(), false).unwrap();
    assert!(text(ask("hi")).starts_with("<|start|>user"));
    assert!(text(ask_with_tool("hi")).starts_with("special<|start|>tools"));
}

#[test]
fn a_broken_folder_is_told_the_file_and_the_cause() {
    for (name, text, words) in [
        ("tokenizer.json", None, "os error 2"),
        ("tokenizer.json", Some("{\"model\": "), "line 1"),
        ("tokenizer_config.json", Some("{\n,"), "line 2"),
        ("tokenizer_config.json", Some(r#"{"chat_template": 3}"#), "must be text"),
        ("config.json", Some(r#"{"eos_token_id": -1}"#), "must be a token id"),
        ("chat_template.jinja", None, "no chat template"),
        ("chat_template.jinja", Some("\n{% for %}"), "chat_template:2"),
        ("chat_template.jinja", Some("nothing"), "leaves out what the messages say"),
    ] {
        let folder = folder(&byte_tokenizer(), PLAIN);
        let path = folder.path().join(name);
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        let error = Chat::load(&folder).err().unwrap().to_string();
        assert!(error.contains(name) && error.contains(words), "{error}");
    }
}

#[test]
fn a_model_that_could_never_stop_is_refused() {
    let folder = folder(&byte_tokenizer(), "{% for m in messages %}{{ m.content }}{% endfor %}");
    fs::remove_file(folder.path().join("tokenizer_config.json")).unwrap();
    assert!(Chat::load(&folder).err().unwrap().to_string().contains("eos_token"));
}

#[test]
fn the_word_tokenizer_has_the_ids_it_promises() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(testing::write_word_tokenizer(&folder, &["yes", "no", "yes"]).unwrap(), 8);
    let chat = Chat::load(&folder).unwrap();
    assert_eq!(chat.end_tokens(), [testing::END_TOKEN]);
    assert_eq!(chat.encode(&ask("no maybe")).unwrap(), [1, 4, 7, 0, 2, 1, 5]);
    assert_eq!(chat.decode(&ask(""), &[testing::FIRST_WORD, 7, 99, 2]).text, "yes no");
}
