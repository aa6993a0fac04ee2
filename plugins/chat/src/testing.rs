//! A tiny tokenizer and template, for tests that need a model's folder but no real model.

use std::{fs, io, path::Path};

use serde_json::{Map, Value, json};

/// The id of the token that ends a reply.
pub const END_TOKEN: u32 = 2;
/// The id of `words[0]`. The other words follow in order, each counted once.
pub const FIRST_WORD: u32 = 6;

const CONTROL_TOKENS: [&str; 3] = ["<unk>", "<|im_start|>", "<|im_end|>"];
const ROLES: [&str; 3] = ["system", "user", "assistant"];
const CHATML: &str = "\
{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}";

/// Writes a word-level tokenizer and a ChatML template into `folder`, and returns the size of the
/// vocabulary.
///
/// Text is split at white space only. A word that is not in `words` becomes `<unk>`, which is id 0.
pub fn write_word_tokenizer(folder: impl AsRef<Path>, words: &[&str]) -> io::Result<usize> {
    let mut vocabulary = Map::new();
    for word in CONTROL_TOKENS.iter().chain(&ROLES).chain(words) {
        let id = vocabulary.len();
        vocabulary.entry(*word).or_insert(id.into());
    }
    let added = |token| {
        json!({
            "id": vocabulary[token], "content": token, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let added_tokens: Vec<Value> = CONTROL_TOKENS.into_iter().map(added).collect();
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": added_tokens,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"},
    });
    let config = json!({"eos_token": "<|im_end|>", "unk_token": "<unk>", "chat_template": CHATML});

    let folder = folder.as_ref();
    fs::create_dir_all(folder)?;
    fs::write(folder.join("tokenizer.json"), tokenizer.to_string())?;
    fs::write(folder.join("tokenizer_config.json"), config.to_string())?;
    Ok(vocabulary.len())
}
