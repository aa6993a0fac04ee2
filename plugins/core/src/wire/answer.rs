//! A reply that is to be written in an API which its model does not speak.

use serde_json::{Map, Value, json};

use crate::{
    Seed,
    chat::{Content, ToolCall},
};

#[derive(Default)]
pub struct Answer {
    /// What its ids end in.
    pub id: String,
    pub model: String,
    pub text: String,
    pub calls: Vec<AnsweredCall>,
    pub ending: Ending,
    pub prompt_tokens: u64,
    pub reply_tokens: u64,
}

#[derive(Clone, Default, PartialEq)]
pub enum Ending {
    #[default]
    Whole,
    Calls,
    StopSequence(String),
    TokenLimit,
    Filter,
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
    /// Its ids come from `seed` alone, so a program that is started again repeats the same ones.
    pub fn new(seed: Seed, content: &Content) -> Self {
        let call = |(call, nth): (&ToolCall, u64)| {
            let (name, arguments) = call.readable();
            // Nine letters and digits, as Mistral's template demands.
            AnsweredCall { id: format!("c{:08x}", seed.nth(nth).0 >> 32), name, arguments }
        };
        let calls = Vec::from_iter(content.calls.iter().zip(0..).map(call));
        let ending = match (calls.is_empty(), &content.stop) {
            (false, _) => Ending::Calls,
            (true, Some(stop)) => Ending::StopSequence(stop.clone()),
            (true, None) => Ending::Whole,
        };
        let id = format!("{:016x}", seed.0);
        let text = content.text.clone();
        Self { id, text, calls, ending, ..Self::default() }
    }

    /// Whether it has a part with text, which even an empty reply does.
    pub fn has_text(&self) -> bool {
        !self.text.is_empty() || self.calls.is_empty()
    }
}
