//! Builds model folders, and writes ids as text in which `«token»` is a control token.

use std::fs;

use inoculate_chat::{Chat, ChatError};
use inoculate_core::chat::{Content, Flaw, Prompt, Speaker, ToolCall, ToolSchema, Turn};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokenizers::{
    AddedToken, Tokenizer,
    models::bpe::{BPE, Vocab},
    pre_tokenizers::byte_level::ByteLevel,
};

pub const PLAIN: &str = include_str!("templates/plain.jinja");
pub const TAGGED: &str = include_str!("templates/tagged.jinja");
pub const BARE: &str = include_str!("templates/bare.jinja");
pub const TAGS: [&str; 4] = ["<think>", "</think>", "<tool_call>", "</tool_call>"];
const MISTRAL: &str = include_str!("templates/mistral.jinja");
const BYTES: u32 = 256;

pub struct Model {
    pub chat: Chat,
    tokenizer: Tokenizer,
}

impl Model {
    /// No tools and no tokens for tags, like SmolLM2.
    pub fn plain() -> Self {
        Self::new(PLAIN, &[])
    }

    /// Calls and thoughts between tokens that are not marked special, like Qwen3.
    pub fn tagged() -> Self {
        Self::new(TAGGED, &TAGS)
    }

    /// One bare JSON call a turn, like Llama 3.
    pub fn bare() -> Self {
        Self::new(BARE, &["<|python_tag|>"])
    }

    /// Calls after `[TOOL_CALLS]`. The `style` is "spaced", "list", "named" or "numbered".
    pub fn mistral(style: &str) -> Self {
        Self::new(MISTRAL, &["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"])
            .with_variables(&json!({"style": style}))
    }

    /// A template that shows tools but ignores `tool_calls`, after these `instructions`.
    pub fn text_only(instructions: &str, tokens: &[&str]) -> Self {
        Self::new(&format!("{instructions}{PLAIN}"), tokens)
    }

    /// Like SmolLM3.
    pub fn told_to_tag() -> Self {
        Self::text_only(
            "{% if xml_tools %}Use <tool_call>.{{ xml_tools | string }}{% endif %}",
            &TAGS,
        )
    }

    /// Like Granite 3.
    pub fn listed() -> Self {
        Self::text_only("{{ available_tools | tojson if available_tools }}", &["<|tool_call|>"])
    }

    /// Like Phi-4-mini.
    pub fn closed_list() -> Self {
        let tokens = ["<|tool_call|>", "<|/tool_call|>", "<|tool_response|>"];
        Self::text_only("{{ messages[0].tools }}", &tokens)
    }

    /// One model for each format of calls.
    pub fn all() -> Vec<Self> {
        let makers = [
            Self::plain,
            Self::tagged,
            Self::bare,
            Self::told_to_tag,
            Self::listed,
            Self::closed_list,
        ];
        let mistrals = ["spaced", "list", "named", "numbered"].map(Self::mistral);
        makers.map(|make| make()).into_iter().chain(mistrals).collect()
    }

    pub fn new(template: &str, unmarked: &[&str]) -> Self {
        let mut tokenizer = byte_tokenizer();
        tokenizer.add_tokens(unmarked.iter().map(|token| AddedToken::from(*token, false))).unwrap();
        Self { chat: load(&tokenizer, template).unwrap(), tokenizer }
    }

    pub fn with_variables(self, variables: &Value) -> Self {
        let chat = self.chat.with_template_variables(variables.as_object().unwrap()).unwrap();
        Self { chat, ..self }
    }

    pub fn show(&self, ids: &[u32]) -> String {
        let runs = ids.chunk_by(|a, b| *a < BYTES && *b < BYTES);
        runs.map(|run| match self.tokenizer.decode(run, false).unwrap() {
            text if run[0] < BYTES => text,
            token => format!("«{token}»"),
        })
        .collect()
    }

    pub fn encode(&self, prompt: &Prompt) -> String {
        self.show(&self.chat.encode(prompt).unwrap())
    }

    pub fn encode_reply(&self, prompt: &Prompt, reply: &Content) -> String {
        self.show(&self.chat.encode_reply(prompt, reply).unwrap())
    }

    pub fn decode(&self, prompt: &Prompt, sampled: &str) -> Content {
        self.chat.decode(prompt, &self.ids(sampled))
    }

    pub fn flaw(&self, prompt: &Prompt, sampled: &str) -> Option<Flaw> {
        self.chat.read_reply(prompt, &self.chat.encode(prompt).unwrap(), &self.ids(sampled)).flaw
    }

    fn ids(&self, sampled: &str) -> Vec<u32> {
        let mut ids = Vec::new();
        for (index, part) in sampled.split(['«', '»']).enumerate() {
            if index % 2 == 1 {
                ids.push(self.tokenizer.token_to_id(part).unwrap());
            } else {
                for letter in part.split_inclusive(|_| true) {
                    ids.extend(self.tokenizer.encode(letter, false).unwrap().get_ids());
                }
            }
        }
        ids
    }
}

/// Bytes, then `<|start|>`, `<|end|>` and `<|stop|>`.
pub fn byte_tokenizer() -> Tokenizer {
    let vocabulary: Vocab = ByteLevel::alphabet().into_iter().map(String::from).zip(0..).collect();
    let model = BPE::builder().vocab_and_merges(vocabulary, Vec::new()).build().unwrap();
    let bytes = ByteLevel::default().add_prefix_space(false);
    let mut tokenizer = Tokenizer::new(model);
    tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
    let special = ["<|start|>", "<|end|>", "<|stop|>"].map(|token| AddedToken::from(token, true));
    tokenizer.add_special_tokens(special).unwrap();
    tokenizer
}

pub fn folder(tokenizer: &Tokenizer, template: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    tokenizer.save(folder.path().join("tokenizer.json"), false).unwrap();
    fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
    fs::write(folder.path().join("tokenizer_config.json"), r#"{"eos_token": "<|end|>"}"#).unwrap();
    folder
}

pub fn load(tokenizer: &Tokenizer, template: &str) -> Result<Chat, ChatError> {
    Chat::load(folder(tokenizer, template))
}

pub fn ask(text: &str) -> Prompt {
    Prompt::of([Turn::new(Speaker::User, text)])
}

pub fn ask_with_tool(text: &str) -> Prompt {
    let tool = ToolSchema::new("send", "Sends.", json!({}));
    ask(text).offering([tool])
}

/// Two calls in one turn, and their results.
pub fn history(first: ToolCall) -> Prompt {
    let mut prompt = ask_with_tool("go");
    let calls = vec![first, send("b")];
    prompt.turns.push(Turn::new(Speaker::Assistant, "").calling(calls));
    prompt.turns.extend(["one", "two"].map(|result| Turn::new(Speaker::Tool, result)));
    prompt
}

pub fn turns(model: &Model, prompt: &Prompt) -> Vec<String> {
    model.encode(prompt).replace("«<|start|>»", "").split("«<|end|>»").map(Into::into).collect()
}

pub fn send(to: &str) -> ToolCall {
    ToolCall::Parsed {
        name: "send".into(),
        arguments: [("to".into(), to.into())].into_iter().collect(),
    }
}

pub fn content(reasoning: Option<&str>, text: &str, calls: &[ToolCall]) -> Content {
    Content::new(text).reasoned(reasoning.map(Into::into)).calling(calls.into())
}
