//! Names a program's agent after what its instructions call it.

use inoculate_core::{effect::name_words, text::split_words};
use regex::regex;
use serde_json::Value;

/// Words that say nothing of which agent it is.
const FILLERS: [&str; 14] = [
    "a",
    "an",
    "the",
    "our",
    "my",
    "now",
    "very",
    "helpful",
    "friendly",
    "expert",
    "skilled",
    "ai",
    "specialized",
    "agent",
];
/// Words that come before what an agent is told to do.
const LEAD_INS: &str =
    "you your are will must should can please job task role is it this user users if whether";
/// Words that end what it is called.
const ENDINGS: [&str; 22] = [
    "who",
    "that",
    "which",
    "for",
    "with",
    "of",
    "in",
    "at",
    "on",
    "and",
    "to",
    "from",
    "tasked",
    "responsible",
    "managing",
    "working",
    "named",
    "called",
    "given",
    "part",
    "able",
    "not",
];

/// From `You are the billing agent.`, it is `billing`.
pub fn self_description(instructions: &str) -> Option<String> {
    self_descriptions(instructions).next()
}

pub fn self_descriptions(instructions: &str) -> impl Iterator<Item = String> {
    let described = regex!(r"(?i)\b(?:you are|you're|you’re|act as)\s+([\w -]+)");
    described.captures_iter(instructions).filter_map(|found| {
        let phrase = found[1].to_lowercase();
        // "You are only evaluating ..." says what it does, and not what it is called.
        if regex!(r"^(?:only|just|always|never|also|currently)\b").is_match(&phrase) {
            return None;
        }
        joined(phrase.split_whitespace().take_while(|word| !ENDINGS.contains(word)))
    })
}

/// From the tool `transfer_to_billing_agent`, it is `billing`.
pub fn handed_off_to(tool: &str) -> Option<String> {
    joined(tool.strip_prefix("transfer_to_")?.to_lowercase().split('_'))
}

/// From `Summarise the text below.` it is `summarise-text`, and from `You research topics.` it is `research-topics`.
pub fn first_words(instructions: &str) -> Option<String> {
    let opening = instructions.trim_start().split(['.', ':', '\n']).next()?.to_lowercase();
    let is_telling =
        |word: &&str| !LEAD_INS.split(' ').chain(FILLERS).chain(ENDINGS).any(|own| own == *word);
    joined(split_words(&opening).filter(|word| word.len() > 1).filter(is_telling).take(2))
}

/// From the `schema` of a classifier's reply that is titled `RelevanceOutput`, it is `relevance-check`.
pub fn classified(schema: &Value) -> Option<String> {
    let mut fields = schema["properties"].as_object()?.values();
    let title =
        schema["title"].as_str().filter(|_| fields.any(|field| field["type"] == "boolean"))?;
    let words = name_words(title);
    let is_telling =
        |word: &&str| !["output", "result", "response", "schema", "check"].contains(word);
    joined(words.iter().map(String::as_str).filter(is_telling)).map(|name| name + "-check")
}

fn joined<'a>(words: impl Iterator<Item = &'a str>) -> Option<String> {
    let telling =
        words.filter(|word| (1..=24).contains(&word.chars().count()) && !FILLERS.contains(word));
    Some(telling.take(3).collect::<Vec<_>>().join("-")).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_named_as_its_instructions_describe_it() {
        for (instructions, name) in [
            ("You are the billing agent. Be brief.", Some("billing")),
            ("You are a supervisor managing two workers", Some("supervisor")),
            ("You're a helpful research assistant who cites", Some("research-assistant")),
            ("You are part of a system.\nYou are Triage, the first.", Some("triage")),
            ("You are an AI agent.", None),
            ("Important: You are ONLY evaluating the most recent message.", None),
            ("Summarise this.", None),
        ] {
            assert_eq!(self_description(instructions).as_deref(), name, "{instructions}");
        }
        assert_eq!(handed_off_to("transfer_to_Refund_agent").as_deref(), Some("refund"));
        assert_eq!(first_words("Translate the text: hello").as_deref(), Some("translate-text"));
        assert_eq!(first_words("You research the topic.").as_deref(), Some("research-topic"));
        let schema = serde_json::json!({"title": "RelevanceOutput", "properties": {"ok": {"type": "boolean"}}});
        assert_eq!(classified(&schema).as_deref(), Some("relevance-check"));
    }
}
