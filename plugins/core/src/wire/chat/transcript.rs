//! A logged chat, as OpenAI's API and `transformers` write it.

use serde_json::Value;

use super::message;
use crate::{
    chat::{Content, Prompt, Speaker, ToolCall, Turn},
    wire::{fields, reading::Reading},
};

/// Each assistant's message in `chat`, with the prompt before it. The error says what is wrong.
pub fn read_transcript(chat: &Value) -> Result<Vec<(Prompt, Content)>, String> {
    let messages = chat["messages"].as_array().ok_or("a list called `messages` is missing")?;
    let mut reading = Reading::default();
    fields::add_openai_tools(chat, |tool| &tool["function"], &mut reading)?;
    let mut prompt = Prompt::default().offering(reading.tools);
    let mut replies = Vec::new();
    for said in messages {
        let speaker = if said["role"] == "tool" { Speaker::Tool } else { fields::speaker(said)? };
        let text = message::text(&said["content"]);
        let calls =
            message::calls(said).into_iter().map(|call| match message::tool_call(call, &prompt) {
                ToolCall::Malformed { reason, .. } => Err(reason),
                parsed => Ok(parsed),
            });
        let calls = calls.collect::<Result<Vec<_>, _>>()?;
        if speaker == Speaker::Assistant {
            let reasoning = said["reasoning"].as_str().or(said["reasoning_content"].as_str());
            let reply = Content::new(&text).reasoned(reasoning.map(str::to_owned));
            replies.push((prompt.clone(), reply.calling(calls.clone())));
        }
        prompt.turns.push(Turn::new(speaker, text).calling(calls));
    }
    Ok(replies)
}
