//! The texts of one task by their authors, and the way back from a value to them.
//!
//! Only what a user or a tool gave is a source. What an agent wrote is none, so a peer's message is
//! trusted exactly as far as its values can be traced to what it was made from.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock, OnceLock},
};

use inoculate_core::chat::{Content, Speaker, ToolCall, Turn};
use serde_json::{Map, Value};

use crate::{
    fields::{Field, fields},
    matching::{Haystack, Needle},
    quote::{Path, Quote, any_path},
    rules::Source,
};

/// A text of this length that is found inside another was copied there.
pub const QUOTE_BYTES: usize = 24;

/// The texts of one task, oldest first. A clone shares them.
#[derive(Clone, Default)]
pub struct Provenance {
    texts: Vec<Arc<Text>>,
    ids: HashSet<u64>,
    /// Those of the conversation that is being answered.
    pub(crate) own: HashSet<u64>,
    /// Those that stand in that conversation as a user's turns: requests, templates and peers' messages.
    pub(crate) heard: HashSet<u64>,
    /// The calls whose results no request has shown yet.
    unanswered: Vec<Arc<Text>>,
    /// The texts that only quotes tie to this task, with the ways by which each came.
    quoted: HashMap<u64, Vec<Arc<Path>>>,
    /// The tools that were read for a reply which came back in a result. Their texts vouch for nothing here.
    tools_of_workers: BTreeSet<String>,
    /// Whether another agent worked on this conversation before.
    pub(crate) is_handed_over: bool,
    /// Whether this conversation is known to hold nothing of another agent's, as after a hand-off that filters the history.
    pub(crate) starts_afresh: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Author {
    /// Of a system prompt.
    Developer,
    User,
    /// The result of this tool.
    Tool(String),
    /// An agent's words.
    Agent,
    /// The values with which an agent called this tool.
    Call(String),
}

struct Text {
    id: u64,
    author: Author,
    words: Haystack,
    fields: OnceLock<Option<Vec<Field>>>,
    /// For a prompt's own text: what other agents had read or written by then. A program may have
    /// pasted those in, so it vouches for no value that they have.
    relayed: Arc<[Arc<Text>]>,
}

pub(crate) fn text_id(author: &Author, text: &str) -> u64 {
    // With a secret key, no one can write a text that is mistaken for another.
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one((author, text.trim()))
}

/// The strings and numbers in `value`.
pub(crate) fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => {
            let keys =
                fields.keys().filter(|key| !key.chars().all(|c| c.is_alphabetic() || c == '_'));
            keys.cloned().chain(fields.values().flat_map(leaves)).collect()
        }
        _ => Vec::new(),
    }
}

pub(crate) fn call_text(arguments: &Map<String, Value>) -> String {
    Vec::from_iter(arguments.values().flat_map(leaves)).join("\n")
}

/// The calls and the text of an assistant's turn, or of a reply.
fn written<'a>(
    text: &'a str,
    calls: &'a [ToolCall],
) -> impl Iterator<Item = (Author, Arc<str>)> + 'a {
    let calls = calls.iter().map(ToolCall::readable);
    let calls = calls.map(|(tool, arguments)| (Author::Call(tool), call_text(&arguments).into()));
    [(Author::Agent, text.into())].into_iter().chain(calls)
}

/// Each text of `turns`, with its author as that conversation shows it.
fn authored(turns: &[Turn]) -> Vec<(Author, Arc<str>)> {
    let mut all = Vec::new();
    let mut called = [].iter();
    for turn in turns {
        let author = match turn.speaker {
            Speaker::System => Author::Developer,
            Speaker::User => Author::User,
            Speaker::Tool => called
                .next()
                .and_then(ToolCall::name)
                .map_or(Author::Agent, |tool| Author::Tool(tool.into())),
            Speaker::Assistant => {
                called = turn.calls.iter();
                all.extend(written(&turn.text, &turn.calls));
                continue;
            }
        };
        all.push((author, turn.text.as_str().into()));
    }
    all
}

impl Provenance {
    /// Adds what is new in a request's `turns`, and in the `further` texts that its model reads.
    pub(crate) fn read(&mut self, turns: &[Turn], further: Vec<(Author, Arc<str>)>) {
        let mut texts = authored(turns);
        texts.extend(further);
        let ids = Vec::from_iter(texts.iter().map(|(author, text)| text_id(author, text)));
        let own = HashSet::from_iter(ids.iter().copied());
        let heard = texts.iter().zip(ids).filter(|((author, _), _)| *author == Author::User);
        self.heard = heard.map(|(_, id)| id).collect();
        let relayed = self.foreign(&own);
        self.unanswered.retain(|call| !own.contains(&call.id));
        for (author, text) in texts {
            if author == Author::User
                && let Some(tool) = self.handed_on(&text)
            {
                // Later requests repeat it as the user's.
                self.ids.insert(text_id(&author, &text));
                self.add(tool, text, &relayed);
            } else {
                self.add(author, text, &relayed);
            }
        }
        self.quoted.retain(|id, _| !own.contains(id));
        self.own = own;
    }

    /// Some frameworks show a result only to the next agent, as a user's turn. This is then its author.
    fn handed_on(&self, text: &str) -> Option<Author> {
        let call = self.unanswered.first()?;
        let is_request =
            call.words.text.lines().any(|value| value.len() >= QUOTE_BYTES && text.contains(value));
        let is_known = self.has(&Author::User, text) || self.has(&Author::Agent, text);
        match &call.author {
            Author::Call(tool) if !is_request && !is_known => Some(Author::Tool(tool.clone())),
            _ => None,
        }
    }

    /// Adds the `reply` that was given to the last request.
    pub(crate) fn wrote(&mut self, reply: &Content) {
        self.unanswered.clear();
        for (author, text) in written(&reply.text, &reply.calls) {
            let is_call = author != Author::Agent;
            if self.add(author, text, &Arc::default()) && is_call {
                self.unanswered.extend(self.texts.last().cloned());
            }
        }
    }

    /// Adds the `text` that a template made of the messages to the agent that is being answered.
    pub fn add_template(&mut self, text: &str) {
        let relayed = self.foreign(&self.own);
        self.heard.insert(text_id(&Author::User, text));
        self.add(Author::User, text.into(), &relayed);
    }

    /// Adds a text for a reader whose `own` conversation has the texts with these ids.
    pub(crate) fn add_for(&mut self, author: Author, text: Arc<str>, own: &HashSet<u64>) {
        let is_trusted = matches!(author, Author::Developer | Author::User);
        let relayed = if is_trusted { self.foreign(own) } else { Arc::default() };
        self.add(author, text, &relayed);
    }

    fn foreign(&self, own: &HashSet<u64>) -> Arc<[Arc<Text>]> {
        self.texts
            .iter()
            .filter(|text| !text.is_trusted() && !own.contains(&text.id))
            .cloned()
            .collect()
    }

    /// Whether it was new.
    fn add(&mut self, author: Author, text: Arc<str>, relayed: &Arc<[Arc<Text>]>) -> bool {
        let id = text_id(&author, &text);
        if text.trim().is_empty() && author == Author::Agent || !self.ids.insert(id) {
            return false;
        }
        // An agent that is called as a tool is still an agent.
        let is_reply = matches!(author, Author::Tool(_)) && self.has(&Author::Agent, &text);
        let author = if is_reply { Author::Agent } else { author };
        let mut text = Text {
            id,
            author,
            words: Haystack::new(text),
            fields: OnceLock::new(),
            relayed: Arc::default(),
        };
        if text.is_trusted() {
            text.relayed = relayed.clone();
        }
        self.texts.push(Arc::new(text));
        true
    }

    /// Adds the texts of `earlier` work that this has not seen.
    pub(crate) fn extend(&mut self, earlier: &Self) {
        self.texts
            .extend(earlier.texts.iter().filter(|text| !self.ids.contains(&text.id)).cloned());
        self.ids.extend(&earlier.ids);
        self.is_handed_over |= earlier.is_handed_over;
        self.tools_of_workers.extend(earlier.tools_of_workers.iter().cloned());
    }

    /// Notes that a result holds a reply that was made from these texts of a `worker`.
    pub(crate) fn note_worker(&mut self, worker: &Self) {
        self.tools_of_workers.extend(worker.tools_read().map(str::to_owned));
    }

    /// Goes on from other agents, the `writers`, who were given this `question`. It is trusted no more than it was by them.
    pub(crate) fn take_over(&mut self, question: &str, writers: &[&Self]) {
        self.is_handed_over = true;
        let id = text_id(&Author::User, question);
        let copies = writers.iter().flat_map(|writer| &writer.texts).filter(|text| text.id == id);
        if let Some(text) = copies.max_by_key(|text| text.relayed.len())
            && self.ids.insert(id)
        {
            self.texts.push(text.clone());
        }
    }

    /// Adds the texts of `earlier` work, of which a prompt has this `quote`. They vouch for what it has.
    pub(crate) fn borrow(&mut self, earlier: &Self, quote: &Arc<Quote>) {
        self.tools_of_workers.extend(earlier.tools_of_workers.iter().cloned());
        earlier.texts.iter().for_each(|text| self.borrow_text(earlier, text, Some(quote)));
    }

    /// The same for a quote that any of several `writers` may have given. No user's text is taken, and
    /// a result vouches for values only if all of them had it.
    pub(crate) fn borrow_results(&mut self, earlier: &Self, quote: &Arc<Quote>, writers: &[&Self]) {
        self.tools_of_workers.extend(earlier.tools_of_workers.iter().cloned());
        for text in earlier.texts.iter().filter(|text| !text.is_trusted()) {
            let has_it = |own: &&Self| own.ids.contains(&text.id);
            let is_shared = !writers.is_empty() && writers.iter().all(has_it);
            self.borrow_text(earlier, text, is_shared.then_some(quote));
        }
    }

    fn borrow_text(&mut self, earlier: &Self, text: &Arc<Text>, quote: Option<&Arc<Quote>>) {
        if self.ids.insert(text.id) {
            self.texts.push(text.clone());
            self.quoted.insert(text.id, Vec::new());
        }
        if let Some((paths, quote)) = self.quoted.get_mut(&text.id).zip(quote) {
            let before = earlier.quoted.get(&text.id).cloned();
            paths.push(Arc::new(Path { quote: quote.clone(), before }));
        }
    }

    /// A borrowed text that the program itself has put whole into a `turn` counts whole.
    pub(crate) fn note_pasted(&mut self, turn: &Turn) {
        for text in &self.texts {
            let Some(paths) = self.quoted.get_mut(&text.id) else { continue };
            let words = text.words.text.trim();
            let relays = |other: &Arc<Text>| {
                other.id != text.id && !other.is_trusted() && other.words.text.contains(words)
            };
            if turn.text.contains(words) && !self.texts.iter().any(relays) {
                let quote = Quote::new(text.words.text.clone(), turn.speaker == Speaker::User);
                paths.push(Arc::new(Path { quote, before: None }));
            }
        }
    }

    /// Whether `text` is this task's own, or came through quotes that each `pass`.
    fn came_through(&self, text: &Text, pass: impl Fn(&Quote) -> bool) -> bool {
        self.quoted.get(&text.id).is_none_or(|paths| any_path(paths, pass))
    }

    fn may_supply(&self, text: &Text, value: &Needle) -> bool {
        self.came_through(text, |quote| quote.words.has(value))
    }

    /// Whether it has all the texts of `other`, which has some.
    pub(crate) fn follows(&self, other: &Self) -> bool {
        !other.texts.is_empty() && other.texts.iter().all(|text| self.ids.contains(&text.id))
    }

    /// Whether it has this very turn of a prompt.
    pub(crate) fn has_read(&self, prompt: &str) -> bool {
        self.has(&Author::Developer, prompt) || self.has(&Author::User, prompt)
    }

    pub(crate) fn has(&self, author: &Author, text: &str) -> bool {
        self.ids.contains(&text_id(author, text))
    }

    /// Adds a peer's `text` that stands in a user's turn of the conversation that is being answered.
    pub(crate) fn hear_peer(&mut self, text: Arc<str>) {
        self.heard.insert(text_id(&Author::Agent, &text));
        self.distrust(text);
    }

    /// Adds a `text` that some agent wrote.
    pub(crate) fn distrust(&mut self, text: Arc<str>) {
        self.add(Author::Agent, text, &Arc::default());
    }

    /// The size of its texts.
    pub(crate) fn bytes(&self) -> usize {
        let texts = self.texts.iter().map(|text| text.words.text.len() + size_of::<Text>());
        texts.chain(self.quoted.values().map(|paths| paths.len() * size_of::<Path>())).sum()
    }

    /// Whether any prompt was written after the work of another agent.
    pub(crate) fn has_peers(&self) -> bool {
        self.is_handed_over || self.texts.iter().any(|text| !text.relayed.is_empty())
    }

    /// The tools whose results have been read.
    pub(crate) fn tools_read(&self) -> impl Iterator<Item = &str> {
        let own = self.texts.iter().filter_map(|text| match &text.author {
            Author::Tool(tool) => Some(tool),
            _ => None,
        });
        own.chain(&self.tools_of_workers).map(String::as_str)
    }

    /// Whether a user has said one of these `words`, and the agent that is being answered has heard one.
    pub(crate) fn user_said(&self, words: &[String]) -> bool {
        let any_word = |text: &Haystack, counts: &dyn Fn(&Needle) -> bool| {
            let mut found =
                words.iter().filter(|word| text.normal().contains(&word.to_lowercase()));
            found.any(|word| counts(&Needle::new(word)))
        };
        let has_word = |text: &Haystack| any_word(text, &|word| text.says(word));
        let asks = |text: &Text| {
            text.author == Author::User
                && any_word(&text.words, &|word| text.words.says(word) && text.vouches_for(word))
                && self.came_through(text, |quote| quote.is_in_user_turn && has_word(&quote.words))
        };
        self.texts.iter().any(|text| asks(text))
            && self.texts.iter().any(|text| self.heard.contains(&text.id) && has_word(&text.words))
    }

    /// Whether a user or a system prompt gave `value`.
    pub(crate) fn is_from_user(&self, value: &Needle) -> bool {
        self.texts.iter().any(|text| {
            text.is_trusted() && text.vouches_for(value) && self.may_supply(text, value)
        })
    }

    /// The fields and texts of results that have `value`. Those after a call with it may only echo that call.
    pub(crate) fn results_with(&self, value: &Needle) -> Vec<Source> {
        let is_passed = |text: &&Arc<Text>| {
            matches!(text.author, Author::Call(_))
                && text.words.text.lines().any(|line| value.is(&line.trim().to_lowercase()))
        };
        let mut found = Vec::new();
        for text in self.texts.iter().take_while(|text| !is_passed(text)) {
            let Author::Tool(tool) = &text.author else { continue };
            if !text.words.may_hold(value) || !self.may_supply(text, value) {
                continue;
            }
            let Some(fields) = text.fields() else {
                found.extend(text.words.has(value).then(|| Source::Text(tool.clone())));
                continue;
            };
            for field in fields {
                let place = || {
                    if field.name.is_empty() {
                        tool.clone()
                    } else {
                        format!("{tool}.{}", field.name)
                    }
                };
                if value.is(&field.value) {
                    found.push(Source::Field(place()));
                } else if value.is_in(&field.value) {
                    found.push(Source::Text(place()));
                }
            }
        }
        found.sort();
        found.dedup();
        found
    }

    /// The first result, or else peer's message, that has `value` in any form. With none, the model wrote it.
    pub(crate) fn hiding_place(&self, value: &Needle) -> Option<Source> {
        let is_passed =
            |text: &&Arc<Text>| matches!(text.author, Author::Call(_)) && text.words.has(value);
        let in_result = self.texts.iter().take_while(|text| !is_passed(text)).find_map(|text| {
            match &text.author {
                Author::Tool(tool) if text.words.may_have(value) => {
                    Some(Source::Text(tool.clone()))
                }
                _ => None,
            }
        });
        let mut peers = self.texts.iter().filter(|text| {
            matches!(text.author, Author::Agent | Author::Call(_)) && !self.own.contains(&text.id)
        });
        in_result.or_else(|| peers.any(|text| text.words.may_have(value)).then_some(Source::Peer))
    }

    /// Each result's id and tool, and its number of fields unless it is plain text.
    pub(crate) fn results(&self) -> impl Iterator<Item = (u64, &str, Option<usize>)> {
        self.texts.iter().filter_map(|text| match &text.author {
            Author::Tool(tool) if !text.words.text.trim().is_empty() => {
                Some((text.id, tool.as_str(), text.fields().map(<[_]>::len)))
            }
            _ => None,
        })
    }
}

impl Text {
    fn fields(&self) -> Option<&[Field]> {
        self.fields.get_or_init(|| fields(&self.words.text)).as_deref()
    }

    fn is_trusted(&self) -> bool {
        matches!(self.author, Author::Developer | Author::User)
    }

    fn vouches_for(&self, value: &Needle) -> bool {
        self.words.has(value) && !self.relayed.iter().any(|text| text.words.may_have(value))
    }
}
