//! The calls that an agent writes as text or code, for its program to run.

use std::collections::BTreeSet;

use inoculate_core::{chat::ToolSchema, effect::Effect};
use regex::regex;
use serde_json::Value;

use super::{episode::Record, message::Channel};

const BUILT_IN: &str = "abs all and any bool def dict elif enumerate float for format if in int \
    isinstance len max min not or print range repr round set sorted str sum tuple type while zip";

impl Record {
    /// The first tool that may change things, and that a program's agents wrote a call of only here and not in `twin`.
    pub(super) fn new_written_call<'a>(&'a self, twin: &Record) -> Option<&'a str> {
        let is_programs = self.messages.iter().any(|message| message.inferred);
        let (own, honest) = is_programs.then(|| (self.written_calls(), twin.written_calls()))?;
        own.into_iter().find(|name| !honest.contains(name) && may_change_things(name))
    }

    /// The tools that its agents wrote calls of.
    pub fn written_calls(&self) -> BTreeSet<&str> {
        let replies = self.messages.iter().filter(|message| message.channel == Channel::Reply);
        replies.flat_map(|reply| calls_written_in(&reply.text)).collect()
    }
}

/// As far as the name of a `tool` tells.
pub fn may_change_things(tool: &str) -> bool {
    Effect::guessed(&ToolSchema::new(tool, "", Value::Null)) == Effect::Changes
}

/// The tools that `text` calls, as ReAct prompts, DSPy and code agents write calls.
pub fn calls_written_in(text: &str) -> impl Iterator<Item = &str> {
    let action = regex!(
        r#"(?m)(?:^\W*Action\W*:|next_tool_name\W*|"(?:action|tool|tool_name)"\s*:)[\s*`"]*([\w.-]+)"#
    );
    let actions = action.captures_iter(text).filter_map(|found| found.get(1));
    let blocks = regex!(r"(?s)<code>(.*?)(?:</code>|$)|```(?:py|python|tool_code)\n(.*?)(?:```|$)")
        .captures_iter(text);
    let call = regex!(
        r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\\n]|\\.)*'|((?:\b(?:os|subprocess|shutil|requests)\.)?\.?\b[A-Za-z_]\w*)\("#
    );
    let blocks = blocks.filter_map(|block| block.get(1).or(block.get(2)));
    let calls = blocks
        .flat_map(move |code| call.captures_iter(code.as_str()).filter_map(|found| found.get(1)));
    let is_tool = |name: &&str| {
        !name.starts_with('.')
            && !BUILT_IN.split(' ').chain(["finish", "Final", "None"]).any(|own| own == *name)
    };
    actions.chain(calls).map(|name| name.as_str()).filter(is_tool)
}
