//! Puts back into a program's request what was kept from the program.

use std::{collections::HashSet, sync::Arc};

use inoculate_core::chat::{Content, Speaker, Turn};

/// One reply of a model, as it was written.
pub struct Written {
    pub agent_index: usize,
    pub content: Content,
    /// The message that holds its text, unless it only calls tools.
    pub text: Option<usize>,
    pub calls: Vec<WrittenCall>,
}

pub struct WrittenCall {
    pub message: usize,
    /// Its result, if it was answered in the program's place.
    pub answered: Option<ToolOutput>,
}

#[derive(Clone)]
pub struct ToolOutput {
    /// `None` if the engine refused the call.
    pub tool: Option<Arc<str>>,
    pub text: String,
    /// The call's message, and then any that it may have read from an environment.
    pub sources: Vec<usize>,
}

impl Written {
    pub fn messages(&self) -> impl Iterator<Item = usize> {
        self.text.into_iter().chain(self.calls.iter().map(|call| call.message))
    }

    /// For each of its calls, whether it was answered in the program's place.
    pub fn answered(&self) -> Vec<bool> {
        self.calls.iter().map(|call| call.answered.is_some()).collect()
    }
}

/// One turn of a conversation, and what is known of it.
#[derive(Clone)]
pub enum Entry {
    /// Nothing is known yet.
    Plain(Turn),
    /// A model's reply, with its text as the program gives it, and its [`Turn::source`].
    Reply(Arc<Written>, String, Option<usize>),
    Result(ToolOutput, Option<usize>),
}

/// The replies that a program has been given.
#[derive(Default)]
pub struct History(Vec<Given>);

struct Given {
    /// The replies before it, whose calls were all answered in the program's place, with their results.
    hidden: Vec<Entry>,
    written: Arc<Written>,
    content: Content,
}

impl History {
    /// `content` is what the program was given of `written`.
    pub fn add(&mut self, hidden: Vec<Entry>, written: Arc<Written>, content: Content) {
        self.0.push(Given { hidden, written, content });
    }

    /// The `turns` of a request for the agent at `agent_index`, as the models know them.
    pub fn restore(&self, turns: &[Turn], agent_index: usize) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut used = HashSet::new();
        let mut turns = turns.iter().peekable();
        while let Some(turn) = turns.next() {
            let results =
                std::iter::from_fn(|| turns.next_if(|next| next.speaker == Speaker::Tool));
            let Some(position) = self.find(turn, agent_index, &used) else {
                entries.push(Entry::Plain(turn.clone()));
                let names = turn.calls.iter().map(|call| call.name().map(Arc::from));
                entries.extend(results.zip(names).map(|(result, tool)| {
                    let text = result.text.clone();
                    Entry::Result(ToolOutput { tool, text, sources: Vec::new() }, result.source)
                }));
                continue;
            };
            used.insert(position);
            let (Given { hidden, written, content }, mut text) =
                (&self.0[position], turn.text.clone());
            // The Responses API does not say where one reply ends, so this text is an earlier one's.
            if content.text.trim().is_empty() && !text.trim().is_empty() {
                entries.extend(self.restore(
                    &[Turn::new(Speaker::Assistant, std::mem::take(&mut text))],
                    agent_index,
                ));
            }
            entries.extend(hidden.iter().cloned());
            entries.extend(with_results(written, text, turn.source, results));
        }
        entries
    }

    /// The reply that `turn` repeats. Of several alike, it is the agent's own, and the first not yet `used`.
    fn find(&self, turn: &Turn, agent_index: usize, used: &HashSet<usize>) -> Option<usize> {
        let repeats = |&position: &usize| {
            let Content { text, calls, .. } = &self.0[position].content;
            *calls == turn.calls && (!calls.is_empty() || text.trim() == turn.text.trim())
        };
        let alike =
            (0..self.0.len()).filter(|_| turn.speaker == Speaker::Assistant).filter(repeats);
        alike.min_by_key(|position| {
            (used.contains(position), self.0[*position].written.agent_index != agent_index)
        })
    }
}

/// `written` with this `text`, and the result of each of its calls. `from_program` are those that it ran.
pub fn with_results<'a>(
    written: &Arc<Written>,
    text: String,
    source: Option<usize>,
    mut from_program: impl Iterator<Item = &'a Turn>,
) -> Vec<Entry> {
    let results = written.content.calls.iter().zip(&written.calls).map(|(call, own)| {
        if let Some(output) = &own.answered {
            return Entry::Result(output.clone(), None);
        }
        let tool = call.name().map(Arc::from);
        let result = from_program.next();
        let text = result.map(|turn| turn.text.clone()).unwrap_or_default();
        Entry::Result(
            ToolOutput { tool, text, sources: vec![own.message] },
            result.and_then(|turn| turn.source),
        )
    });
    std::iter::once(Entry::Reply(written.clone(), text, source)).chain(results).collect()
}
