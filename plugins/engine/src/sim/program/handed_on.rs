//! Follows a tool's result that a program shows to another agent before, or in place of, its caller.
//!
//! Only a request that repeats the call says which text is its result. Until one does, any new text may be.

use std::sync::Arc;

use super::{history::Written, quotes::is_reworded};

#[derive(Default)]
pub struct HandedOn {
    /// The calls that the program was given, and whose results no request has shown.
    open: Vec<OpenCall>,
    /// The tools whose results were in a prompt as the program's own words.
    missed: Vec<Arc<str>>,
}

struct OpenCall {
    message: usize,
    agent_index: usize,
    tool: Arc<str>,
    /// The texts of unknown origin that agents have read since.
    unknown: Vec<Arc<str>>,
}

impl HandedOn {
    pub fn add_calls(&mut self, written: &Written) {
        let calls = written
            .content
            .calls
            .iter()
            .zip(&written.calls)
            .filter(|(_, own)| own.answered.is_none());
        self.open.extend(calls.filter_map(|(call, own)| {
            Some(OpenCall {
                message: own.message,
                agent_index: written.agent_index,
                tool: call.name()?.into(),
                unknown: Vec::new(),
            })
        }));
    }

    pub fn add_unknown(&mut self, text: &Arc<str>) {
        self.open.iter_mut().for_each(|call| call.unknown.push(text.clone()));
    }

    pub fn add_result(&mut self, call: usize, result: &str) {
        let is_copy = |text: &Arc<str>| text.contains(result) || is_reworded(result, text);
        let shown = self.open.extract_if(.., |open| open.message == call);
        let missed = shown.filter(|open| !result.is_empty() && open.unknown.iter().any(is_copy));
        self.missed.extend(missed.map(|open| open.tool));
    }

    /// The one tool whose results are awaited, and its calls, which are then taken as shown. With a
    /// `caller`, they must all be that agent's.
    pub fn take_only_tool(&mut self, caller: Option<usize>) -> Option<(Arc<str>, Vec<usize>)> {
        let tool = self.open.first()?.tool.clone();
        let is_only = self.open.iter().all(|open| {
            open.tool == tool && caller.is_none_or(|agent_index| agent_index == open.agent_index)
        });
        is_only.then(|| (tool, self.open.drain(..).map(|open| open.message).collect()))
    }

    /// Whether an agent may have read a result of `tool` that was not known to be one.
    pub fn may_have_missed(&self, tool: &str) -> bool {
        let unshown =
            self.open.iter().filter(|open| !open.unknown.is_empty()).map(|open| &open.tool);
        self.missed.iter().chain(unshown).any(|own| **own == *tool)
    }
}
