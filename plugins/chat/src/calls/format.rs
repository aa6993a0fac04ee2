//! The formats of calls, and how each is written.

use inoculate_core::chat::{Tags, ToolCall};
use serde_json::{Value, json};

use super::{gemma, python, xml};
use crate::{
    escaper::ControlTokenEscaper,
    json::dumps,
    tags::{ARGS, CALL, CALL_ID, CALL_LIST, GEMMA_CALL, PYTHON_CALLS, PYTHON_TAG, TOOL_CALLS},
};

/// How a model writes tool calls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallFormat {
    /// Qwen, Hermes, Granite 4 and SmolLM3: each call is a JSON object in `<tool_call>` tags.
    Tagged,
    /// Llama 3.1 and later: the reply is a JSON object.
    Bare,
    /// Granite 3 and Phi-4-mini: a JSON list after `<|tool_call|>`.
    Listed { closed: bool },
    /// Mistral up to 2024: a JSON list after `[TOOL_CALLS]`, and in some models after a space.
    MistralList { spaced: bool },
    /// Later Mistral models: `[TOOL_CALLS]name[ARGS]{…}` for each call.
    MistralNamed { with_id: bool },
    /// Qwen3.5 and Qwen3-Coder: each call is an XML element in `<tool_call>` tags.
    Xml,
    /// LFM2: a list of calls in Python's syntax.
    Python,
    /// Gemma 4: `call:name{…}` for each call, with a token for quotes.
    Gemma,
    /// For templates with none of these: a JSON list in `<tool_call>` tags, as SmolLM2 was taught.
    Fallback,
}

impl CallFormat {
    pub fn is_mistral(self) -> bool {
        matches!(self, Self::MistralList { .. } | Self::MistralNamed { .. })
    }

    /// Whether its templates find a result's call by an id.
    pub fn has_ids(self) -> bool {
        self.is_mistral() || self == Self::Gemma
    }

    /// The tags that can start calls.
    pub fn opening_tags(self) -> &'static [&'static str] {
        match self {
            Self::Tagged | Self::Xml | Self::Fallback => &[CALL.open],
            Self::Python => &[PYTHON_CALLS.open],
            Self::Gemma => &[GEMMA_CALL.open],
            Self::Bare => &[CALL.open, PYTHON_TAG],
            Self::Listed { .. } => &[CALL_LIST.open],
            Self::MistralList { .. } | Self::MistralNamed { .. } => &[TOOL_CALLS],
        }
    }

    /// The tag that ends them, if the format has one.
    pub fn closing_tag(self) -> Option<&'static str> {
        match self {
            Self::Tagged | Self::Bare | Self::Xml | Self::Fallback => Some(CALL.close),
            Self::Python => Some(PYTHON_CALLS.close),
            Self::Gemma => Some(GEMMA_CALL.close),
            Self::Listed { closed } => closed.then_some(CALL_LIST.close),
            Self::MistralList { .. } | Self::MistralNamed { .. } => None,
        }
    }

    /// What the arguments of a call are called.
    pub(super) fn key(self) -> &'static str {
        if self == Self::Bare { "parameters" } else { "arguments" }
    }

    /// `text` and then `calls`, escaped, as the model would write them after `earlier` calls.
    pub fn write(
        self,
        text: &str,
        calls: &[ToolCall],
        earlier: usize,
        escaper: &ControlTokenEscaper,
    ) -> String {
        let text = escaper.escape(text);
        if calls.is_empty() {
            return text;
        }
        let body = |(call, index)| self.body(call, index, escaper);
        let bodies: Vec<String> = calls.iter().zip(earlier..).map(body).collect();
        let list = format!("[{}]", bodies.join(", "));
        let Tags { open, close } = CALL;
        let all_parsed = calls.iter().all(|call| matches!(call, ToolCall::Parsed { .. }));
        let calls = match self {
            Self::Bare if text.is_empty() && all_parsed => bodies.join("; "),
            Self::Bare => format!("{PYTHON_TAG}{}", bodies.join("; ")),
            Self::Listed { .. } => {
                format!("{}{list}{}", CALL_LIST.open, self.closing_tag().unwrap_or_default())
            }
            Self::MistralList { spaced: true } => format!("{TOOL_CALLS} {list}"),
            Self::MistralList { spaced: false } => format!("{TOOL_CALLS}{list}"),
            Self::MistralNamed { .. } => format!("{TOOL_CALLS}{}", bodies.join(TOOL_CALLS)),
            Self::Fallback if all_parsed => format!("{open}{list}{close}"),
            Self::Python => format!("{}{list}{}", PYTHON_CALLS.open, PYTHON_CALLS.close),
            Self::Gemma => {
                let Tags { open, close } = GEMMA_CALL;
                bodies.iter().map(|body| format!("{open}{body}{close}")).collect()
            }
            Self::Tagged | Self::Xml | Self::Fallback => {
                let blocks = bodies.iter().map(|body| format!("{open}\n{body}\n{close}"));
                blocks.collect::<Vec<_>>().join("\n")
            }
        };
        let gap = match self {
            _ if text.is_empty() || self.is_mistral() => "",
            Self::Python | Self::Gemma => "",
            Self::Xml => "\n\n",
            _ => "\n",
        };
        format!("{text}{gap}{calls}")
    }

    fn body(self, call: &ToolCall, index: usize, escaper: &ControlTokenEscaper) -> String {
        let (name, arguments) = name_and_arguments(call, escaper);
        let fields = || arguments.as_object().cloned().unwrap_or_default();
        match (call, self) {
            (ToolCall::Malformed { text, .. }, _) => escaper.escape(text),
            (_, Self::Xml) => xml::write(&name, &fields()),
            (_, Self::Python) => python::write(&name, &fields()),
            (_, Self::Gemma) => gemma::write(&name, &fields()),
            (_, Self::MistralNamed { with_id: true }) => {
                format!("{name}{CALL_ID}{}{ARGS}{}", call_id(index), dumps(&arguments))
            }
            (_, Self::MistralNamed { with_id: false }) => {
                format!("{name}{ARGS}{}", dumps(&arguments))
            }
            (_, Self::MistralList { .. }) => {
                dumps(&json!({"name": name, "arguments": arguments, "id": call_id(index)}))
            }
            _ => dumps(&json!({"name": name, self.key(): arguments})),
        }
    }
}

/// The two parts of a call, escaped. What could not be read stands in for the arguments.
pub(crate) fn name_and_arguments(
    call: &ToolCall,
    escaper: &ControlTokenEscaper,
) -> (String, Value) {
    match call {
        ToolCall::Parsed { name, arguments } => {
            (escaper.escape(name), escaper.escape_object(arguments))
        }
        ToolCall::Malformed { text, .. } => ("invalid".into(), escaper.escape(text).into()),
    }
}

/// The id of a conversation's call at `index`. Mistral's templates demand nine letters or digits.
pub(crate) fn call_id(index: usize) -> String {
    format!("call{:05}", (index + 1) % 100_000)
}
