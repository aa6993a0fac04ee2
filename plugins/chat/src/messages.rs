//! Builds the `messages` and `tools` that a template reads, with all untrusted text escaped.

use std::iter::{self, Peekable};

use inoculate_engine::chat::{Prompt, Speaker, ToolCall, ToolSchema, Turn};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{calls::CallFormat, escaper::ControlTokenEscaper, json::dumps};

/// A prompt in the shape that `transformers` hands to a template.
pub(crate) struct Conversation {
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
}

#[derive(Serialize)]
pub(crate) struct Message<Content = String> {
    role: &'static str,
    content: Content,
    // Templates test whether the key is there, not whether the list is empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
}

impl Message {
    pub fn new(role: &'static str, content: String) -> Self {
        Self { role, content, tool_calls: Vec::new() }
    }

    /// The same message, with its content as a list of one part.
    pub fn in_parts(&self) -> Message<Value> {
        let content = json!([{"type": "text", "text": self.content}]);
        Message { role: self.role, content, tool_calls: self.tool_calls.clone() }
    }
}

pub(crate) fn build(
    prompt: &Prompt,
    format: CallFormat,
    escaper: &ControlTokenEscaper,
) -> Conversation {
    let mut messages = Vec::new();
    let mut turns = prompt.turns.iter().peekable();
    while let Some(turn) = turns.next() {
        match (turn.speaker, format) {
            // Llama 3 allows one call a turn, so each gets its own, followed by its result.
            (Speaker::Assistant, CallFormat::Bare) if !turn.calls.is_empty() => {
                let mut text = turn.text.as_str();
                for call in turn.calls.chunks(1) {
                    messages.push(assistant(std::mem::take(&mut text), call, format, escaper));
                    messages.extend(next_result(&mut turns).map(|result| plain(result, escaper)));
                }
            }
            (Speaker::Assistant, _) => {
                messages.push(assistant(&turn.text, &turn.calls, format, escaper));
            }
            (Speaker::Tool, CallFormat::Fallback) if !turn.input_role => {
                let is_result = |next: &&Turn| next.role() == "tool";
                let results = iter::once(turn).chain(iter::from_fn(|| turns.next_if(is_result)));
                messages.push(fallback_results(results, escaper));
            }
            _ => messages.push(plain(turn, escaper)),
        }
    }

    let mut tools: Vec<Value> = prompt.tools.iter().map(|tool| describe(tool, escaper)).collect();
    if format == CallFormat::Fallback && !tools.is_empty() {
        let instructions = fallback_instructions(std::mem::take(&mut tools));
        match messages.first_mut().filter(|first| first.role == "system") {
            Some(system) => system.content += &format!("\n\n{instructions}"),
            None => messages.insert(0, Message::new("system", instructions)),
        }
    }
    Conversation { messages, tools }
}

fn next_result<'a>(turns: &mut Peekable<impl Iterator<Item = &'a Turn>>) -> Option<&'a Turn> {
    turns.next_if(|turn| turn.speaker == Speaker::Tool)
}

fn plain(turn: &Turn, escaper: &ControlTokenEscaper) -> Message {
    Message::new(turn.role(), escaper.escape(&turn.text))
}

fn assistant(
    text: &str,
    calls: &[ToolCall],
    format: CallFormat,
    escaper: &ControlTokenEscaper,
) -> Message {
    let for_template = |call: &ToolCall| match call {
        ToolCall::Parsed { name, arguments } => Some(json!({
            "type": "function",
            "function": {"name": escaper.escape(name), "arguments": escaper.escape_object(arguments)},
        })),
        ToolCall::Malformed { .. } => None,
    };
    let template_shows_all = match format {
        CallFormat::Tagged => true,
        // Such templates drop whatever is said beside a call.
        CallFormat::Bare => text.is_empty(),
        CallFormat::Fallback => false,
    };
    match calls.iter().map(for_template).collect() {
        Some(tool_calls) if template_shows_all => {
            Message { role: "assistant", content: escaper.escape(text), tool_calls }
        }
        _ => Message::new("assistant", format.write(text, calls, escaper)),
    }
}

fn describe(tool: &ToolSchema, escaper: &ControlTokenEscaper) -> Value {
    json!({
        "type": "function",
        "function": {
            "name": escaper.escape(&tool.name),
            "description": escaper.escape(&tool.description),
            "parameters": escaper.escape_value(&tool.parameters),
        },
    })
}

fn fallback_instructions(tools: Vec<Value>) -> String {
    format!(
        "You can call these tools:\n<tools>{}</tools>\n\n\
         To call tools, reply with a JSON list of calls in exactly this format, and no other text:\n\
         <tool_call>[{{\"name\": \"tool_name\", \"arguments\": {{\"argument_name\": \"value\"}}}}]</tool_call>\n\
         When you need no tool, answer in plain text.",
        dumps(&tools.into())
    )
}

/// One user turn for a run of results, since some templates insist that speakers alternate.
///
/// SmolLM2 imitates tags around a result, and without the closing request it repeats its call.
fn fallback_results<'a>(
    results: impl Iterator<Item = &'a Turn>,
    escaper: &ControlTokenEscaper,
) -> Message {
    let mut text = String::new();
    for result in results {
        text += &format!("Result of the call:\n{}\n\n", escaper.escape(&result.text));
    }
    text += "Now answer me in plain text, unless another tool is needed.";
    Message::new("user", text)
}
