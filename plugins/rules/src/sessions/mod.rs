//! Ties one task's requests together, within a bound on memory.
//!
//! A request that names a session shares that session's texts. Any other begins with the texts behind
//! the earlier replies that it quotes or continues. Nothing flows back, so quoting a reply never changes its task.

mod hand_off;
mod tested;
mod tie;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    hash::{BuildHasher, Hash, RandomState},
    ops::Range,
    sync::Arc,
};

use inoculate_core::chat::{Content, Speaker, ToolCall, Turn};

use crate::provenance::{Provenance, QUOTE_BYTES, leaves};

/// A text is also kept in its normal and folded forms, and as fields.
const COPIES: usize = 4;
const ENTRY_BYTES: usize = 1024;
/// Of the replies with one text, or in one task, only so many are looked at.
const KIN: usize = 64;
/// Matching so many bytes counts as one more comparison.
const COMPARED_BYTES: usize = 1024;
const FILTER_BITS: u32 = 22;
/// A text is probed once in so many bytes.
const STRIDE: usize = 8;

type Anchor = (u64, [u8; QUOTE_BYTES]);

/// Whose request it is.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// Its key at the provider. Requests with different keys are never tied.
    pub key: &'a str,
    /// The session that it names.
    pub session: Option<&'a str>,
    /// The agent that makes it.
    pub agent: &'a str,
}

/// A request that is being answered.
pub struct OpenRequest {
    /// All that its reply can have been made from.
    pub provenance: Provenance,
    scope: u64,
    /// Where it is kept: its session, or else its conversation so far.
    key: u64,
    is_named: bool,
    task: Option<u64>,
    /// Hashes of the agent's name, and of the last turn of its user.
    agent: u64,
    question: u64,
}

/// The tasks of recent requests. The one that was written to longest ago is forgotten first.
pub struct Sessions {
    entries: HashMap<u64, Entry>,
    by_age: BTreeMap<u64, u64>,
    /// For the first bytes of each long text that was written: the entries that wrote it, by that text.
    by_anchor: HashMap<Anchor, HashMap<Arc<str>, Vec<u64>>>,
    filter: Filter,
    by_task: HashMap<u64, Vec<u64>>,
    by_exchange: HashMap<u64, Vec<u64>>,
    hasher: RandomState,
    clock: u64,
    bytes: usize,
    limit: usize,
}

struct Entry {
    provenance: Arc<Provenance>,
    scope: u64,
    /// It is shared by a reply and all that quote it.
    task: Option<u64>,
    reply: Arc<str>,
    agent: u64,
    /// A hash of the reply and of the user's turn before it.
    exchange: u64,
    /// The reply's text, and the strings in its JSON and its calls.
    written: Vec<Arc<str>>,
    /// Whether a tool has shown it to another task, so that anyone may have planted it.
    is_public: bool,
    age: u64,
    bytes: usize,
}

/// A written text that a request has.
struct Found {
    place: Range<usize>,
    text: Arc<str>,
    /// The entries that wrote it.
    writers: Vec<u64>,
}

fn anchor(scope: u64, text: &[u8]) -> Option<Anchor> {
    Some((scope, *text.first_chunk()?))
}

/// How many anchors have each slot. It spares most of a text the search for one.
struct Filter(Vec<u32>);

impl Filter {
    /// That of the first 16 bytes of `text`.
    fn slot(&self, text: &[u8]) -> Option<usize> {
        let bytes = u128::from_le_bytes(*text.first_chunk()?);
        let mixed = (bytes as u64).wrapping_mul(0xC2B2_AE3D_27D4_EB4F).rotate_left(29)
            ^ (bytes >> 64) as u64;
        let slot = mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - FILTER_BITS);
        Some(slot as usize & (self.0.len() - 1))
    }

    fn may_have(&self, text: &[u8]) -> bool {
        self.slot(text).is_some_and(|slot| self.0[slot] > 0)
    }

    /// Wherever a text has this `anchor`, one of its probes falls on one of the slots that are counted.
    fn count(&mut self, anchor: &Anchor, by: i32) {
        for offset in 0..STRIDE {
            let Some(slot) = self.slot(&anchor.1[offset..]) else { continue };
            self.0[slot] = self.0[slot].wrapping_add_signed(by);
        }
    }
}

fn written(reply: &Content) -> Vec<Arc<str>> {
    let in_json = serde_json::from_str(&reply.text).map(|json| leaves(&json)).unwrap_or_default();
    let in_calls = reply
        .calls
        .iter()
        .map(ToolCall::readable)
        .flat_map(|(_, arguments)| leaves(&arguments.into()));
    let all = [reply.text.clone()].into_iter().chain(in_json).chain(in_calls);
    Vec::from_iter(HashSet::<Arc<str>>::from_iter(
        all.map(|text| text.trim().into()).filter(|text: &Arc<str>| !text.is_empty()),
    ))
}

impl Sessions {
    /// It keeps about so many bytes.
    pub fn new(limit: usize) -> Self {
        Self::with_filter(limit, FILTER_BITS)
    }

    fn with_filter(limit: usize, bits: u32) -> Self {
        let (entries, by_age, by_anchor, by_task, hasher, clock, bytes) = Default::default();
        Self {
            entries,
            by_age,
            by_anchor,
            filter: Filter(vec![0; 1 << bits]),
            by_task,
            by_exchange: HashMap::new(),
            hasher,
            clock,
            bytes,
            limit,
        }
    }

    /// About how many bytes it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    fn after(&self, before: u64, speaker: Speaker, text: &str, calls: &[ToolCall]) -> u64 {
        self.hash((
            before,
            speaker as u8,
            text.trim(),
            Vec::from_iter(calls.iter().map(ToolCall::to_string)),
        ))
    }

    /// Takes in a request with these `turns`.
    pub fn open(&mut self, caller: Caller, turns: &[Turn]) -> OpenRequest {
        let mut request = self.find_task(caller, turns);
        request.provenance.read(turns, Vec::new());
        request
    }

    /// A request with the earlier texts of its task, and none of its own yet.
    fn find_task(&mut self, caller: Caller, turns: &[Turn]) -> OpenRequest {
        let scope = self.hash(caller.key);
        let mut request = OpenRequest {
            provenance: Provenance::default(),
            scope,
            key: scope,
            is_named: caller.session.is_some(),
            task: None,
            agent: self.hash(caller.agent),
            question: self.question(scope, turns),
        };
        let mut new = turns;
        if let Some(session) = caller.session {
            request.key = self.hash((scope, session));
            if let Some(entry) = self.entries.get(&request.key) {
                request.provenance = (*entry.provenance).clone();
                request.provenance.is_handed_over |= entry.agent != request.agent;
            }
        } else {
            let mut last = None;
            for (position, turn) in turns.iter().enumerate() {
                request.key = self.after(request.key, turn.speaker, &turn.text, &turn.calls);
                last = self.entries.get(&request.key).map(|entry| (position, entry)).or(last);
            }
            let since = last.map_or(0, |(_, entry)| entry.age);
            if let Some((position, entry)) = last {
                (request.provenance, request.task) = ((*entry.provenance).clone(), entry.task);
                new = &turns[position + 1..];
            }
            self.tie(&mut request, new, since);
            self.follow_hand_offs(&mut request, turns, turns.len() - new.len());
        }
        request
    }

    /// The written texts that `text` has, by where they begin, and the longest first.
    fn quotes(&self, scope: u64, text: &str, budget: &mut usize) -> Vec<Found> {
        let text = text.as_bytes();
        let mut found = Vec::new();
        let mut at = 0;
        while let Some(anchor) = anchor(scope, &text[at..]).filter(|_| *budget > 0) {
            let probe = at.next_multiple_of(STRIDE);
            if !self.filter.may_have(&text[probe..]) {
                at = probe + 1;
                continue;
            }
            let is_possible = (0..STRIDE).all(|offset| self.filter.may_have(&anchor.1[offset..]));
            let texts = is_possible.then(|| self.by_anchor.get(&anchor)).flatten();
            for (own, writers) in texts.into_iter().flatten() {
                let is_here = text[at..].starts_with(own.as_bytes());
                let cost = if is_here { 1 + own.len() / COMPARED_BYTES } else { 1 };
                *budget = budget.saturating_sub(cost);
                if is_here {
                    let place = at..at + own.len();
                    found.push(Found { place, text: own.clone(), writers: writers.clone() });
                }
            }
            at += 1;
        }
        found.sort_by_key(|found| (found.place.start, Reverse(found.place.end)));
        found
    }

    /// Remembers the `reply` that `request` was given.
    pub fn close(&mut self, request: OpenRequest, reply: &Content) {
        let OpenRequest { mut provenance, scope, mut key, is_named, mut task, agent, question } =
            request;
        if !is_named {
            key = self.after(key, Speaker::Assistant, &reply.text, &reply.calls);
            task = task.filter(|_| provenance.has_peers()).or(Some(key));
        }
        // Another agent of the session may have been answered in the meantime.
        let earlier = self.forget(key);
        earlier.iter().filter(|_| is_named).for_each(|entry| provenance.extend(&entry.provenance));
        provenance.wrote(reply);
        let written = if is_named { Vec::new() } else { written(reply) };
        for text in &written {
            let Some(anchor) = anchor(scope, text.as_bytes()) else { continue };
            self.filter.count(&anchor, 1);
            let writers =
                self.by_anchor.entry(anchor).or_default().entry(text.clone()).or_default();
            push_kin(writers, key);
        }
        if let Some(task) = task {
            push_kin(self.by_task.entry(task).or_default(), key);
        }
        let exchange = self.exchange(question, &reply.text, &reply.calls);
        if !is_named {
            push_kin(self.by_exchange.entry(exchange).or_default(), key);
        }
        let bytes = ENTRY_BYTES * (1 + written.len()) + COPIES * provenance.bytes();
        let is_public = earlier.is_some_and(|entry| entry.is_public);
        self.clock += 1;
        self.bytes += bytes;
        self.by_age.insert(self.clock, key);
        self.entries.insert(
            key,
            Entry {
                provenance: provenance.into(),
                scope,
                task,
                reply: reply.text.trim().into(),
                agent,
                exchange,
                written,
                is_public,
                age: self.clock,
                bytes,
            },
        );
        while self.bytes > self.limit
            && let Some((_, &oldest)) = self.by_age.first_key_value()
        {
            self.forget(oldest);
        }
    }

    fn forget(&mut self, key: u64) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        self.by_age.remove(&entry.age);
        self.bytes -= entry.bytes;
        for text in &entry.written {
            let Some(anchor) = anchor(entry.scope, text.as_bytes()) else { continue };
            self.filter.count(&anchor, -1);
            let Some(texts) = self.by_anchor.get_mut(&anchor) else { continue };
            remove(texts, text, key);
            if texts.is_empty() {
                self.by_anchor.remove(&anchor);
            }
        }
        entry.task.iter().for_each(|task| remove(&mut self.by_task, task, key));
        remove(&mut self.by_exchange, &entry.exchange, key);
        Some(entry)
    }
}

fn push_kin(keys: &mut Vec<u64>, key: u64) {
    keys.push(key);
    keys.drain(..keys.len().saturating_sub(KIN));
}

/// Takes `key` out of the list `at`, and drops that list once it is empty.
fn remove<K: Hash + Eq>(lists: &mut HashMap<K, Vec<u64>>, at: &K, key: u64) {
    let Some(list) = lists.get_mut(at) else { return };
    list.retain(|own| *own != key);
    if list.is_empty() {
        lists.remove(at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_found_wherever_it_begins() {
        let (mut sessions, reply) = (Sessions::new(1 << 20), "Exactly twenty-four long");
        let request = sessions.open(Caller { key: "", session: None, agent: "" }, &[]);
        let scope = request.scope;
        sessions.close(request, &Content::new(reply));
        for (before, after) in (0..20).flat_map(|before| (0..10).map(move |after| (before, after)))
        {
            let text = format!("{}{reply}{}", "x".repeat(before), "y".repeat(after));
            assert_eq!(sessions.quotes(scope, &text, &mut 100).len(), 1, "{text}");
        }
    }
}
