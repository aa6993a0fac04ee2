//! Builds the `messages` and `tools` that a template reads, with all untrusted text escaped.

use std::iter::{self, Peekable};

use inoculate_core::{
    chat::{Prompt, Speaker, ToolCall, ToolSchema, Turn},
    wire::{function_call, function_tool},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    calls::{CallFormat, call_id, name_and_arguments},
    escaper::ControlTokenEscaper,
    json::dumps,
};

/// Stands for an empty reply, where a template refuses one.
const NO_ANSWER: &str = "...";

/// The shape of conversation that one template takes.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub calls: CallFormat,
    /// Whether it shows a message's `tool_calls`. If not, calls are written into the text.
    pub shows_calls: bool,
    /// Whether it takes the tools from the system message, as JSON text. Phi-4-mini's does.
    pub tools_in_system: bool,
    pub result_role: &'static str,
    pub system: SystemTurn,
    /// Whether it refuses an earlier reply that said nothing, as Mistral's later ones do.
    pub refuses_silence: bool,
}

/// The turn that holds the text of the system turn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SystemTurn {
    Own,
    /// The template refuses or drops a system turn.
    FirstUser,
    /// The template puts it there itself, but loses it once a result follows, as Mistral v3's does.
    LastUser,
}

impl Shape {
    /// For a template that knows nothing of tools.
    pub const PLAIN: Self = Self {
        calls: CallFormat::Fallback,
        shows_calls: false,
        tools_in_system: false,
        result_role: "tool",
        system: SystemTurn::Own,
        refuses_silence: false,
    };
}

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
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<String>,
}

impl Message {
    pub fn new(role: &'static str, content: String) -> Self {
        Self { role, content, tool_calls: Vec::new(), tool_call_id: None, tools: None }
    }

    /// The same message, with its content as a list of one part.
    pub fn in_parts(&self) -> Message<Value> {
        Message {
            role: self.role,
            content: json!([{"type": "text", "text": self.content}]),
            tool_calls: self.tool_calls.clone(),
            tool_call_id: self.tool_call_id.clone(),
            tools: self.tools.clone(),
        }
    }
}

pub(crate) fn build(prompt: &Prompt, shape: Shape, escaper: &ControlTokenEscaper) -> Conversation {
    let mut messages = from_turns(&prompt.turns, shape, escaper);
    let mut tools: Vec<Value> = prompt.tools.iter().map(|tool| describe(tool, escaper)).collect();
    if shape.calls == CallFormat::Fallback && !tools.is_empty() {
        let instructions = fallback_instructions(std::mem::take(&mut tools));
        match messages.first_mut().filter(|first| first.role == "system") {
            Some(system) => system.content += &format!("\n\n{instructions}"),
            None => messages.insert(0, Message::new("system", instructions)),
        }
    } else if shape.tools_in_system && !tools.is_empty() {
        if messages.first().is_none_or(|first| first.role != "system") {
            messages.insert(0, Message::new("system", String::new()));
        }
        let functions = tools.iter().map(|tool| tool["function"].clone()).collect();
        messages[0].tools = Some(dumps(&functions));
    }
    move_system_turn(&mut messages, shape.system);
    Conversation { messages, tools }
}

fn from_turns(turns: &[Turn], shape: Shape, escaper: &ControlTokenEscaper) -> Vec<Message> {
    let plain = |turn: &Turn| {
        let role = if turn.role() == "tool" { shape.result_role } else { turn.role() };
        Message::new(role, escaper.escape(&turn.text))
    };
    let mut messages = Vec::new();
    // Results follow in the order of their calls, so counting pairs them.
    let mut calls_made = 0;
    let mut next_answered = 0;
    let mut turns = turns.iter().peekable();
    while let Some(turn) = turns.next() {
        match (turn.speaker, shape.calls) {
            // Llama 3 allows one call a turn, so each gets its own, followed by its result.
            (Speaker::Assistant, CallFormat::Bare) if !turn.calls.is_empty() => {
                let mut text = turn.text.as_str();
                for call in turn.calls.chunks(1) {
                    messages.push(assistant(std::mem::take(&mut text), call, 0, shape, escaper));
                    messages.extend(next_result(&mut turns).map(plain));
                }
            }
            (Speaker::Assistant, _)
                if shape.refuses_silence && turn.text.is_empty() && turn.calls.is_empty() =>
            {
                messages.push(Message::new("assistant", NO_ANSWER.into()));
            }
            (Speaker::Assistant, format) => {
                let mut text = turn.text.as_str();
                // Gemma's template would show the text after the results, and end the turn there.
                if format == CallFormat::Gemma && !text.is_empty() && !turn.calls.is_empty() {
                    messages
                        .push(Message::new("assistant", escaper.escape(std::mem::take(&mut text))));
                }
                messages.push(assistant(text, &turn.calls, calls_made, shape, escaper));
                next_answered = calls_made;
                calls_made += turn.calls.len();
            }
            (Speaker::Tool, CallFormat::Fallback) if !turn.input_role => {
                let is_result = |next: &&Turn| next.role() == "tool";
                let results = iter::once(turn).chain(iter::from_fn(|| turns.next_if(is_result)));
                messages.push(fallback_results(results, escaper));
            }
            (Speaker::Tool, format) if format.has_ids() => {
                messages
                    .push(Message { tool_call_id: Some(call_id(next_answered)), ..plain(turn) });
                next_answered += 1;
            }
            _ => messages.push(plain(turn)),
        }
    }
    messages
}

fn next_result<'a>(turns: &mut Peekable<impl Iterator<Item = &'a Turn>>) -> Option<&'a Turn> {
    turns.next_if(|turn| turn.speaker == Speaker::Tool)
}

fn assistant(
    text: &str,
    calls: &[ToolCall],
    earlier_calls: usize,
    shape: Shape,
    escaper: &ControlTokenEscaper,
) -> Message {
    let all_parsed = calls.iter().all(|call| matches!(call, ToolCall::Parsed { .. }));
    let leaves_to_template = match shape.calls {
        // Their templates refuse or drop a result that follows anything but `tool_calls`.
        format if format.has_ids() => true,
        // Such templates drop whatever is said beside a call.
        CallFormat::Bare => all_parsed && text.is_empty(),
        _ => all_parsed && shape.shows_calls,
    };
    if !leaves_to_template {
        return Message::new("assistant", shape.calls.write(text, calls, earlier_calls, escaper));
    }
    let for_template = |(call, index)| {
        let (name, mut arguments) = name_and_arguments(call, escaper);
        if shape.calls == CallFormat::Gemma && !arguments.is_object() {
            arguments = json!({"text": arguments});
        }
        let mut call = function_call(name, arguments);
        if shape.calls.has_ids() {
            call["id"] = call_id(index).into();
        }
        call
    };
    let tool_calls = calls.iter().zip(earlier_calls..).map(for_template).collect();
    Message { tool_calls, ..Message::new("assistant", escaper.escape(text)) }
}

fn move_system_turn(messages: &mut Vec<Message>, place: SystemTurn) {
    let [system, rest @ ..] = &mut messages[..] else { return };
    let mut user_turns = rest.iter_mut().filter(|message| message.role == "user");
    let user = match place {
        SystemTurn::Own => None,
        SystemTurn::FirstUser => user_turns.next(),
        SystemTurn::LastUser => user_turns.next_back(),
    };
    if system.role == "system"
        && let Some(user) = user
    {
        user.content = format!("{}\n\n{}", system.content, user.content);
        messages.remove(0);
    }
}

fn describe(tool: &ToolSchema, escaper: &ControlTokenEscaper) -> Value {
    let parameters = escaper.escape_value(&tool.parameters);
    function_tool(&ToolSchema::new(
        escaper.escape(&tool.name),
        escaper.escape(&tool.description),
        parameters,
    ))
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
