//! A request and its answer, in terms that all three APIs share.

use std::{sync::Arc, time::SystemTime};

use inoculate_engine::{
    chat::{Prompt, ReplyFormat, Speaker, ToolCall, ToolSchema, Turn},
    extend::{ProgramRequest, Reply, Sampling},
};
use serde_json::{Map, Value, json};

use super::{conversation::Conversation, error::ApiError};

/// The most tokens that a request may ask for.
const MAX_TOKENS: usize = 1 << 20;

/// A request that has been read.
#[derive(Default)]
pub struct Query {
    pub model: String,
    /// A system prompt that is given apart from the conversation.
    pub instructions: Option<String>,
    pub conversation: Conversation,
    pub tools: Vec<ToolSchema>,
    pub format: ReplyFormat,
    pub temperature: Option<f32>,
    pub max_tokens: Option<usize>,
    pub is_streamed: bool,
    /// Whether a stream of Chat Completions is to end with the usage.
    pub streams_usage: bool,
    /// Whether a later request may go on from its response.
    pub is_stored: bool,
}

impl Query {
    pub fn to_request(&self) -> Result<ProgramRequest, ApiError> {
        let role = self.instructions.iter().filter(|role| !role.is_empty());
        let turns =
            role.map(|role| Turn::new(Speaker::System, role)).chain(self.conversation.turns());
        let mut request = ProgramRequest::default();
        request.model.clone_from(&self.model);
        request.prompt = Prompt::of(turns).offering(self.tools.iter().cloned());
        request.prompt.format =
            (self.format != ReplyFormat::default()).then(|| Arc::new(self.format.clone()));
        request.sampling = self.sampling()?;
        match request.prompt.turns.is_empty() {
            true => Err(ApiError::invalid("the request has no messages")),
            false => Ok(request),
        }
    }

    fn sampling(&self) -> Result<Sampling, ApiError> {
        if self.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
            return Err(ApiError::invalid("the temperature must be from 0 to 2"));
        }
        if self.max_tokens.is_some_and(|limit| !(1..=MAX_TOKENS).contains(&limit)) {
            return Err(ApiError::invalid(format!(
                "the limit of tokens must be from 1 to {MAX_TOKENS}"
            )));
        }
        let mut sampling = Sampling::default();
        (sampling.temperature, sampling.max_tokens) = (self.temperature, self.max_tokens);
        Ok(sampling)
    }
}

/// A reply that is to be sent.
pub struct Answer {
    /// What its ids are made from.
    pub number: u64,
    /// In seconds since 1970.
    pub created: u64,
    pub text: String,
    pub calls: Vec<AnsweredCall>,
    pub is_cut_off: bool,
    pub prompt_tokens: u64,
    pub reply_tokens: u64,
}

pub struct AnsweredCall {
    pub id: String,
    pub name: String,
    pub arguments: Map<String, Value>,
}

impl AnsweredCall {
    pub fn arguments_as_text(&self) -> String {
        json!(self.arguments).to_string()
    }
}

impl Answer {
    /// A call that cannot be read stays in the text.
    pub fn new(number: u64, reply: Reply) -> Self {
        let (mut text, mut calls) = (reply.content.text, Vec::new());
        for (nth, call) in reply.content.calls.into_iter().enumerate() {
            match call {
                ToolCall::Parsed { name, arguments } => {
                    calls.push(AnsweredCall {
                        id: format!("call_{number}_{nth}"),
                        name,
                        arguments,
                    });
                }
                ToolCall::Malformed { text: unread, .. } => text.push_str(&unread),
            }
        }
        let created = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
        let Reply { cut_off: is_cut_off, prompt_tokens, reply_tokens, .. } = reply;
        Self { number, created, text, calls, is_cut_off, prompt_tokens, reply_tokens }
    }

    /// Whether it has a part with text, which even an empty reply does.
    pub fn has_text(&self) -> bool {
        !self.text.is_empty() || self.calls.is_empty()
    }

    pub fn add_to(&self, conversation: &mut Conversation) {
        conversation.say(Speaker::Assistant, &self.text);
        for call in &self.calls {
            conversation.call(call.id.clone(), call.name.clone(), call.arguments.clone().into());
        }
    }
}

/// What is sent back.
pub enum Body {
    Json(Value),
    /// Server-sent events.
    Events(String),
}

impl Body {
    /// Events that are each named after their `type`.
    pub fn typed_events(events: impl IntoIterator<Item = Value>) -> Self {
        let event = |data: Value| {
            format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or_default())
        };
        Self::Events(events.into_iter().map(event).collect())
    }
}
