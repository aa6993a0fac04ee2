//! Turns a conversation into a model's token ids, and sampled ids back into a reply.
//!
//! [`Chat`] uses the model's own template and tokenizer, and gives the ids that `transformers`
//! gives, with one difference: only the template can write a control token. Text that spells one
//! out reaches the model as text.
//!
//! ```
//! use inoculate_chat::{Chat, testing::write_word_tokenizer};
//! use inoculate_core::chat::{Content, Prompt};
//!
//! let folder = tempfile::tempdir()?;
//! write_word_tokenizer(folder.path(), &["repeat", "hello"])?;
//! let chat = Chat::load(folder.path())?;
//!
//! let prompt = Prompt::new("repeat", "hello");
//! assert_eq!(chat.encode(&prompt)?.len(), 10);
//!
//! let reply = Content::new("hello");
//! assert_eq!(chat.decode(&prompt, &chat.encode_reply(&prompt, &reply)?), reply);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod dialect;
mod error;
mod escaper;
mod files;
mod format;
mod json;
mod messages;
mod reply;
mod repr;
mod shape;
mod tags;
mod template;
#[doc(hidden)]
pub mod testing;
mod vocabulary;

use std::path::Path;

use inoculate_core::chat::{Content, Prompt, Reply};
use serde_json::{Map, Value};

use crate::{
    calls::CallFormat,
    dialect::{Dialect, Thinking},
    files::Settings,
    template::Template,
    vocabulary::Vocabulary,
};

pub use error::ChatError;

/// One model's chat template and tokenizer. Share it between threads.
pub struct Chat {
    template: Template,
    vocabulary: Vocabulary,
    dialect: Dialect,
    end_tokens: Vec<u32>,
}

impl Chat {
    /// Reads the tokenizer, the template and the end tokens from a model's folder.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self, ChatError> {
        let folder = folder.as_ref();
        let settings = Settings::read(folder)?;
        let vocabulary = Vocabulary::load(&folder.join("tokenizer.json"), &settings)?;
        let template = Template::compile(settings.template, &settings.named_tokens)?;
        let dialect = Dialect::probe(&template, &vocabulary)?;

        // Any one of these sources can be incomplete, and a missed end token means endless replies.
        let named = settings.named_tokens.get("eos_token").and_then(|token| vocabulary.id(token));
        let mut end_tokens = Vec::new();
        let of_files = named.into_iter().chain(settings.end_tokens);
        for id in dialect.end_of_turn.into_iter().chain(of_files).chain(dialect.end_of_calls) {
            if !end_tokens.contains(&id) {
                end_tokens.push(id);
            }
        }
        if end_tokens.is_empty() {
            return Err(ChatError::file(folder, "no file names an `eos_token` or `eos_token_id`"));
        }
        Ok(Self { template, vocabulary, dialect, end_tokens })
    }

    /// Sets variables that the template reads, such as Qwen3's `enable_thinking`.
    ///
    /// Unlike the text of a prompt they are trusted, and may hold control tokens.
    pub fn with_template_variables(
        mut self,
        variables: &Map<String, Value>,
    ) -> Result<Self, ChatError> {
        self.template.set_variables(variables)?;
        self.dialect = Dialect::probe(&self.template, &self.vocabulary)?;
        Ok(self)
    }

    /// The ids of `prompt`, up to the point at which the model's reply begins.
    pub fn encode(&self, prompt: &Prompt) -> Result<Vec<u32>, ChatError> {
        if !self.dialect.has_input_role && prompt.turns.iter().any(|turn| turn.input_role) {
            return Err(ChatError::NoInputRole);
        }
        let mut prompt = format::in_words(prompt);
        let escaper = self.vocabulary.escaper();
        let continues = prompt.format.as_ref().is_some_and(|format| format.continues);
        let begun = continues.then(|| prompt.to_mut().turns.pop()).flatten();
        let conversation = messages::build(&prompt, self.dialect.shape, escaper);
        let mut text = self.template.render(&conversation, true)?;
        text.extend(begun.map(|turn| escaper.escape(&turn.text)));
        self.vocabulary.encode_prompt(&text)
    }

    /// The text of `ids`, with control tokens spelled out.
    pub fn spell(&self, ids: &[u32]) -> String {
        self.vocabulary.decode(ids)
    }

    /// Every token that ends a reply. The first is the one that the template ends a turn with.
    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    /// Takes apart what the model sampled after `prompt`, up to the first end token.
    ///
    /// Calls are looked for only if the prompt offers tools. Ids that the tokenizer does not know,
    /// such as the padding rows of an embedding, stand for no text.
    pub fn decode(&self, prompt: &Prompt, sampled: &[u32]) -> Content {
        self.read_reply(prompt, &self.encode(prompt).unwrap_or_default(), sampled).content
    }

    /// As [`decode`](Self::decode), given the ids of the prompt, and with the reply's flaw.
    pub fn read_reply(&self, prompt: &Prompt, prompt_ids: &[u32], sampled: &[u32]) -> Reply {
        let end = sampled.iter().position(|id| self.end_tokens.contains(id));
        let sampled = &sampled[..end.unwrap_or(sampled.len())];
        let tools = &format::in_words(prompt).tools;
        let mut reply = reply::read(prompt_ids, sampled, &self.vocabulary, &self.dialect, tools);
        reply.cut_off = end.is_none();
        format::trim(prompt, &mut reply);
        reply
    }

    /// The ids that the model would sample after `prompt` to say `reply`, with the end token.
    pub fn encode_reply(&self, prompt: &Prompt, reply: &Content) -> Result<Vec<u32>, ChatError> {
        if prompt.tools.is_empty() && !reply.calls.is_empty() {
            return Err(ChatError::CallWithoutTools);
        }
        let earlier_calls = prompt.turns.iter().map(|turn| turn.calls.len()).sum();
        // Gemma's template opens a block of reasoning after a result, and nowhere else.
        let is_opened = self.dialect.shape.calls == CallFormat::Gemma
            && reply::left_open(&self.encode(prompt)?, &self.vocabulary).is_some();
        let thinking = if is_opened { Thinking::Opened } else { self.dialect.thinking };
        let escaper = self.vocabulary.escaper();
        let text = reply::write(reply, earlier_calls, thinking, &self.dialect, escaper);
        let mut ids = self.vocabulary.encode_continuation(&text)?;
        let end_of_calls = if reply.calls.is_empty() { None } else { self.dialect.end_of_calls };
        ids.push(end_of_calls.unwrap_or(self.end_tokens[0]));
        Ok(ids)
    }
}
