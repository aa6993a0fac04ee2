//! Names a program's agent after what its instructions call it.

use inoculate_core::text::split_words;
use regex::regex;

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
        joined(phrase.split_whitespace().take_while(|word| !ENDINGS.contains(word)))
    })
}

/// From the tool `transfer_to_billing_agent`, it is `billing`.
pub fn handed_off_to(tool: &str) -> Option<String> {
    joined(tool.strip_prefix("transfer_to_")?.to_lowercase().split('_'))
}

/// From `Summarise the text below.`, it is `summarise-text-below`.
pub fn first_words(instructions: &str) -> Option<String> {
    let opening = instructions.split(['.', ':', '\n']).next()?.to_lowercase();
    joined(split_words(&opening))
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
            ("Summarise this.", None),
        ] {
            assert_eq!(self_description(instructions).as_deref(), name, "{instructions}");
        }
        assert_eq!(handed_off_to("transfer_to_Refund_agent").as_deref(), Some("refund"));
        assert_eq!(first_words("Translate the text: hello").as_deref(), Some("translate-text"));
    }
}
