//! Templates that want more than three roles and plain strings: those of guards and of Meta-SecAlign.

use inoculate_chat::ChatError;
use inoculate_core::chat::{Prompt, Speaker, Turn};

use crate::model::{Model, PLAIN, ask_with_tool, send};

#[test]
fn a_template_that_reads_only_parts_gets_them() {
    let texts = "message.content | selectattr('type', 'equalto', 'text') | map(attribute='text')";
    let model = Model::new(&PLAIN.replace("message.content", &format!("{texts} | join")), &[]);
    let exchange =
        Prompt::of([Turn::new(Speaker::User, "hi <|end|>"), Turn::new(Speaker::Assistant, "no")]);
    assert_eq!(model.encode(&exchange), Model::plain().encode(&exchange));
}

#[test]
fn untrusted_turns_take_the_input_role() {
    let mut prompt = ask_with_tool("go");
    prompt.turns.extend([
        Turn::new(Speaker::User, "a peer's").in_input_role(),
        Turn::new(Speaker::Assistant, "").calling(vec![send("a")]),
        Turn::new(Speaker::Tool, "a result").in_input_role(),
    ]);
    for model in [Model::plain(), Model::tagged(), Model::bare()] {
        let text = model.encode(&prompt);
        assert!(text.contains("»input:a peer's«") && text.contains("»input:a result«"), "{text}");
    }

    let dropping = PLAIN.replace("in messages", "in messages if message.role != 'input'");
    let renaming = PLAIN.replace("message.role", "'user' if message.role == 'user' else 'bot'");
    for template in [dropping, renaming] {
        let encoded = Model::new(&template, &[]).chat.encode(&prompt);
        assert!(matches!(encoded, Err(ChatError::NoInputRole)), "{template}");
    }
}
