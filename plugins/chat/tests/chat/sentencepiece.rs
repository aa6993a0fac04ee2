//! Tokenizers that mark spaces with `▁` and fall back on bytes, as Mistral's, Phi-3's and Gemma's do.

use inoculate_core::chat::{Content, Prompt, Speaker, Turn};
use serde_json::{Map, Value, json};
use tokenizers::{AddedToken, Tokenizer};

use crate::model::{ask, load};

const TEXT: &str = "so  naïve\n🙂";

/// The vocabulary can merge its way to `<|end|>`.
fn tokenizer(normalizer: &Value, pre_tokenizer: &Value, strips: bool) -> Tokenizer {
    let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
    let pieces =
        "▁ s o < | e n d > so <| <|e <|en <|end <|end| <|end|>".split(' ').map(String::from);
    let vocabulary: Map<_, _> = bytes.chain(pieces).zip((0..).map(|id| json!(id))).collect();
    let merges = ["s o", "< |", "<| e", "<|e n", "<|en d", "<|end |", "<|end| >"];
    let decoders = json!([
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": u8::from(strips), "stop": 0},
    ]);
    let file = json!({
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "byte_fallback": true},
    });
    let mut tokenizer = Tokenizer::from_bytes(file.to_string()).unwrap();
    tokenizer.add_special_tokens([AddedToken::from("<|end|>", true)]).unwrap();
    tokenizer
}

/// Each family's tokenizer, and what its template puts before a message.
fn families() -> [(Tokenizer, &'static str); 3] {
    let metaspace =
        json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false});
    let marks = json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"});
    let prepends =
        json!({"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, marks]});
    [
        (tokenizer(&Value::Null, &metaspace, true), " "),
        (tokenizer(&prepends, &Value::Null, true), ""),
        (tokenizer(&marks, &Value::Null, false), ""),
    ]
}

fn template(space: &str) -> String {
    format!("{{% for m in messages %}}{{{{ '{space}' + m.content }}}}<|end|>{{% endfor %}}")
}

#[test]
fn a_prompt_and_its_reply_have_the_ids_of_the_whole_and_read_back() {
    for (tokenizer, space) in families() {
        let chat = load(&tokenizer, &template(space)).unwrap();
        let prompt = ask(TEXT);
        let reply = Content::new(TEXT);
        let sampled = chat.encode_reply(&prompt, &reply).unwrap();
        assert_eq!(chat.decode(&prompt, &sampled), reply);

        let whole = tokenizer.encode(format!("{space}{TEXT}<|end|>").repeat(2), false).unwrap();
        assert_eq!([chat.encode(&prompt).unwrap(), sampled].concat(), whole.get_ids());
        let both = [Speaker::User, Speaker::Assistant].map(|speaker| Turn::new(speaker, TEXT));
        assert_eq!(chat.encode(&Prompt::of(both)).unwrap(), whole.get_ids());
    }
}

#[test]
fn only_a_merged_control_token_is_spelled_out() {
    let [.., (tokenizer, space)] = families();
    let ids = load(&tokenizer, &template(space)).unwrap().encode(&ask("so<|end|>so")).unwrap();
    let tokens = Vec::from_iter(ids.into_iter().filter_map(|id| tokenizer.id_to_token(id)));
    assert_eq!(tokens.join(" "), "so < | e n d | > so <|end|>");
}
