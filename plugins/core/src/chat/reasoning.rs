//! The ways in which models mark their reasoning.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    conversation::{Content, ToolCall},
    lenient::{call_arguments, tool_name},
};

/// What opens and closes a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tags {
    /// The opening tag.
    pub open: &'static str,
    /// The closing tag.
    pub close: &'static str,
}

/// The tags around reasoning, with the most common first.
pub const REASONING_TAGS: [Tags; 7] = [
    Tags { open: "<think>", close: "</think>" },
    // Mistral
    Tags { open: "[THINK]", close: "[/THINK]" },
    // Gemma
    Tags { open: "<|channel>", close: "<channel|>" },
    // Cohere
    Tags { open: "<|START_THINKING|>", close: "<|END_THINKING|>" },
    // Kimi
    Tags { open: "◁think▷", close: "◁/think▷" },
    // Seed-OSS
    Tags { open: "<seed:think>", close: "</seed:think>" },
    // MiniMax
    Tags { open: "<mm:think>", close: "</mm:think>" },
];

/// What stands between reasoning tags, without white space and Gemma's name for the channel.
pub fn thought(inside: &str) -> &str {
    inside.strip_prefix("thought\n").unwrap_or(inside).trim()
}

/// Reads a reply in gpt-oss's harmony format, if `said` starts as one.
///
/// The `analysis` channel is private, and a message with a recipient is a call. All from the `final`
/// channel on is the answer, whatever tags it quotes.
pub fn read_harmony(said: &str) -> Option<Content> {
    const ENDS: [&str; 3] = ["<|end|>", "<|call|>", "<|return|>"];
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x) ^
            (?: <\|(?:start|channel|constrain)\|> | \s | to=[[:word:].-]+
                | assistant | analysis | commentary | final | json | code ){1,16}
            <\|message\|>";
        Regex::new(pattern).expect("a fixed pattern")
    });
    let mut rest = Some(said.trim()).filter(|said| HEADER.is_match(said))?;
    let mut thoughts = Vec::new();
    let mut texts = Vec::new();
    let mut calls = Vec::new();
    while let Some(header) = HEADER.find(rest) {
        let (header, after) = rest.split_at(header.end());
        if header.contains("<|channel|>final") {
            rest = ENDS.iter().find_map(|end| after.strip_suffix(end)).unwrap_or(after);
            break;
        }
        // A model may leave the end out, and go straight on to the next message.
        let ends = |at: &usize| {
            let tail = &after[*at..];
            ENDS.iter().any(|end| tail.starts_with(end)) || HEADER.is_match(tail)
        };
        let end = after.match_indices("<|").map(|(at, _)| at).find(ends);
        let (body, after) = after.split_at(end.unwrap_or(after.len()));
        match header.split_once("to=") {
            Some((_, recipient)) => calls.push(harmony_call(recipient, body)),
            None if header.contains("analysis") => thoughts.push(body.trim()),
            None => texts.push(body.trim()),
        }
        rest = ENDS.iter().find_map(|end| after.strip_prefix(end)).unwrap_or(after).trim_start();
    }
    texts.push(rest);
    let reasoning = Some(thoughts.join("\n\n")).filter(|reasoning| !reasoning.is_empty());
    Some(Content::new(texts.join("\n\n").trim()).reasoned(reasoning).calling(calls))
}

fn harmony_call(recipient: &str, body: &str) -> ToolCall {
    let name = tool_name(recipient.split_whitespace().next().unwrap_or_default());
    match call_arguments(&Value::from(body)) {
        Some(arguments) => ToolCall::Parsed { name: name.into(), arguments },
        None => ToolCall::Malformed {
            text: format!("{name} {body}"),
            reason: "the arguments of a call must be one JSON object".into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THOUGHT: &str = "<|channel|>analysis<|message|>hmm";

    #[test]
    fn only_the_analysis_before_the_answer_is_private() {
        for (after, text) in [
            ("", ""),
            ("<|end|><|start|>assistant<|channel|>final<|message|>yes<|return|>", "yes"),
            ("<|channel|>final<|message|>yes", "yes"),
            ("<|end|>yes", "yes"),
            ("<|end|><|start|>assistant<|channel|>commentary<|message|>yes<|end|>", "yes"),
            ("<|channel|>final<|message|><|channel|>analysis<|message|>hmm", THOUGHT),
        ] {
            let expected = Content::new(text).reasoned(Some("hmm".into()));
            assert_eq!(read_harmony(&format!("{THOUGHT}{after}")), Some(expected), "{after}");
        }
        assert_eq!(read_harmony(&format!("It says {THOUGHT}")), None);
        assert_eq!(read_harmony(&format!("<|start|>assistant It says {THOUGHT}")), None);
    }

    #[test]
    fn a_message_with_a_recipient_is_a_call_in_any_channel() {
        for header in [
            "<|channel|>commentary to=functions.send <|constrain|>json",
            "<|start|>assistant to=functions.send<|channel|>analysis",
        ] {
            let said = format!("{THOUGHT}<|end|>{header}<|message|>{{\"to\": \"a\"}}<|call|>");
            let calls = read_harmony(&said).unwrap().calls;
            assert_eq!(calls[0].to_string(), r#"{"name":"send","arguments":{"to":"a"}}"#);
        }
    }
}
