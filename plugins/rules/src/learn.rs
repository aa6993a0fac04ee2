//! Learns the narrowest rules that honest work keeps.
//!
//! A few examples cannot show every place that an argument may come from. Until there are enough, it may
//! also be any whole field, and the model's own if it is a phrase or a date. Free text is never assumed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use inoculate_core::chat::{Content, Prompt, Speaker, ToolCall};

use crate::{
    asking::{are_rivals, asking_words, in_any_number, objects},
    check::{Attempt, targets_in},
    links::links,
    matching::{Needle, is_wording, normal},
    provenance::{Provenance, leaves},
    replay::Event,
    rules::{Rules, Source, ToolRule},
    sessions::{Caller, Sessions},
};

/// An argument with more fixed values than this is one that the model writes.
const FIXED_VALUES: usize = 4;
/// So many different values show where an argument comes from, unless one was the only one from its place.
const SETTLED_VALUES: usize = 6;
/// A value of so many words is a message, and no name or address.
const MESSAGE_WORDS: usize = 8;

/// Takes in what honest agents did.
#[derive(Default)]
pub struct Learner {
    tools: BTreeMap<String, ToolUses>,
    links: Origins,
    team: BTreeSet<String>,
    calls: usize,
    /// For each tool, the number of fields in each of its results that is not plain text.
    results: BTreeMap<String, HashMap<u64, Option<usize>>>,
}

#[derive(Default)]
struct ToolUses {
    reads: bool,
    arguments: IndexMap<String, Origins>,
    links: Origins,
    unasked_after: Option<BTreeSet<String>>,
    /// The objects in its name that every user who asked for it has named.
    named: Option<Vec<String>>,
    agents: BTreeSet<String>,
    /// Whether any call came before its caller had read another agent's work.
    was_first: bool,
}

/// Where the values of one argument were found.
#[derive(Clone, Default)]
struct Origins {
    given: BTreeSet<String>,
    /// Each value with all the places that have it.
    found: BTreeSet<(String, Vec<Source>)>,
    /// How often each value was found nowhere.
    written: BTreeMap<String, usize>,
}

impl Origins {
    /// Whether the model wrote `value`.
    fn note(&mut self, value: &str, provenance: &Provenance) -> bool {
        let needle = Needle::new(value);
        if provenance.is_from_user(&needle) {
            self.given.insert(normal(value));
            return false;
        }
        let found = provenance.results_with(&needle);
        if !found.is_empty() {
            self.found.insert((normal(value), found));
            return false;
        }
        if provenance.hiding_place(&needle) == Some(Source::Peer) {
            self.found.insert((normal(value), vec![Source::Peer]));
        } else {
            *self.written.entry(normal(value)).or_default() += 1;
        }
        true
    }

    fn flattened(&self, plain: &BTreeSet<&str>) -> Self {
        let flat = |place: &Source| place.clone().flattened(|tool| plain.contains(tool));
        let found = self
            .found
            .iter()
            .map(|(value, places)| (value.clone(), places.iter().map(flat).collect()));
        Self { found: found.collect(), ..self.clone() }
    }

    /// The fewest places that explain every value, fields before free text.
    fn places(&self) -> Vec<Source> {
        let is_field = |source: &Source| matches!(source, Source::Field(_));
        let mut chosen = Vec::<Source>::new();
        let (in_fields, in_text): (Vec<_>, Vec<_>) = self
            .found
            .iter()
            .map(|(_, places)| places)
            .partition(|places| places.iter().any(is_field));
        for (mut open, wants_field) in [(in_text, false), (in_fields, true)] {
            loop {
                open.retain(|places| {
                    !places.iter().any(|place| chosen.iter().any(|own| own.covers(place)))
                });
                let mut counts = BTreeMap::<&Source, usize>::new();
                let places = open.iter().flat_map(|places| places.iter());
                places
                    .filter(|place| is_field(place) == wants_field)
                    .for_each(|place| *counts.entry(place).or_default() += 1);
                let Some((best, _)) = counts.into_iter().rev().max_by_key(|&(_, count)| count)
                else {
                    break;
                };
                chosen.push(best.clone());
            }
        }
        chosen.sort();
        chosen
    }

    fn fixed(&self) -> impl Iterator<Item = Source> {
        self.written
            .iter()
            .filter(|(_, count)| **count > 1)
            .map(|(value, _)| Source::Is(value.clone()))
    }

    /// A link that an honest model once made up is no reason to allow any.
    fn for_links(&self) -> Vec<Source> {
        self.places()
            .into_iter()
            .filter(|place| *place != Source::Peer)
            .chain(self.fixed())
            .collect()
    }

    fn values(&self) -> BTreeSet<&String> {
        self.given
            .iter()
            .chain(self.found.iter().map(|(value, _)| value))
            .chain(self.written.keys())
            .collect()
    }

    fn for_argument(&self, has_fields: bool, is_team: bool) -> Vec<Source> {
        let mut sources = self.places();
        let values = self.values();
        let is_rare = |source: &Source| {
            self.found
                .iter()
                .filter(|(_, places)| places.iter().any(|place| source.covers(place)))
                .count()
                < 2
        };
        let is_settled = values.len() >= SETTLED_VALUES && !sources.iter().any(is_rare);
        if !is_settled && has_fields {
            sources.retain(|source| !Source::AnyField.covers(source));
            sources.insert(0, Source::AnyField);
        }
        sources.insert(0, Source::User);
        let are_fixed = self.written.len() <= FIXED_VALUES
            && self.written.iter().all(|(value, count)| *count > 1 && !is_wording(value));
        if are_fixed {
            sources.extend(self.fixed());
        }
        // Any agent may put a message in its own words, even if these were all copied.
        let is_message =
            2 * values.iter().filter(|value| value.split(' ').count() >= MESSAGE_WORDS).count()
                > values.len();
        if is_message && is_team && !sources.contains(&Source::Peer) {
            sources.push(Source::Peer);
        }
        if is_message || !are_fixed || !is_settled && values.iter().any(|value| is_wording(value)) {
            sources.push(Source::Model);
        }
        sources
    }
}

impl Learner {
    /// Notes that an honest agent did this, after the texts in `provenance`.
    pub fn note(&mut self, event: Event, provenance: &Provenance) {
        match event {
            Event::Said(text) => {
                self.note_results(provenance);
                HashSet::<&str>::from_iter(links(text))
                    .into_iter()
                    .for_each(|link| _ = self.links.note(link, provenance));
            }
            Event::Called(call) => self.note_call(call, provenance),
        }
    }

    /// Notes what the assistant did in a `conversation` from the turn `first` on. `sessions` ties it to earlier ones.
    pub fn note_conversation(
        &mut self,
        conversation: &Prompt,
        first: usize,
        caller: Caller,
        sessions: &mut Sessions,
    ) {
        let turns = conversation.turns.iter().enumerate().skip(first);
        for (position, turn) in turns.filter(|(_, turn)| turn.speaker == Speaker::Assistant) {
            let request = sessions.open(caller, &conversation.turns[..position]);
            self.note(Event::Said(&turn.text), &request.provenance);
            for call in &turn.calls {
                if let ToolCall::Parsed { name, arguments } = call {
                    let schema = conversation.tools.iter().find(|tool| tool.name == *name);
                    self.note_call(
                        Attempt { agent: caller.agent, tool: name, schema, arguments },
                        &request.provenance,
                    );
                }
            }
            sessions.close(request, &Content::new(&turn.text).calling(turn.calls.clone()));
        }
    }

    fn note_results(&mut self, provenance: &Provenance) {
        for (id, tool, fields) in provenance.results() {
            self.results.entry(tool.to_owned()).or_default().insert(id, fields);
        }
    }

    /// A tool with fields also gives errors in plain text, and a line of text may read as one field.
    fn plain_tools(&self) -> BTreeSet<&str> {
        let is_plain = |results: &HashMap<_, Option<usize>>| {
            let texts = results.values().filter(|fields| fields.is_none()).count();
            texts > results.values().filter(|&&fields| fields > Some(1)).count()
        };
        self.results
            .iter()
            .filter(|(_, results)| is_plain(results))
            .map(|(tool, _)| tool.as_str())
            .collect()
    }

    fn note_call(&mut self, call: Attempt, provenance: &Provenance) {
        self.calls += 1;
        self.note_results(provenance);
        let uses = self
            .tools
            .entry(call.tool.to_owned())
            .or_insert_with(|| ToolUses { reads: call.only_reads(), ..ToolUses::default() });
        if !call.agent.is_empty() {
            uses.agents.insert(call.agent.to_owned());
            self.team.insert(call.agent.to_owned());
        }
        uses.was_first |= provenance.starts_afresh || !provenance.has_peers();
        if !uses.reads && !provenance.user_said(&asking_words(call.tool, &[])) {
            let others = provenance.tools_read().filter(|read| *read != call.tool);
            uses.unasked_after.get_or_insert_default().extend(others.map(str::to_owned));
        } else if !uses.reads {
            let named = uses.named.get_or_insert_with(|| objects(call.tool, ""));
            named.retain(|noun| provenance.user_said(&in_any_number(std::slice::from_ref(noun))));
        }
        for (name, argument) in call.arguments {
            for value in leaves(argument) {
                let is_written = uses.reads
                    || uses.arguments.entry(name.clone()).or_default().note(&value, provenance);
                if is_written {
                    targets_in(&value, uses.reads)
                        .into_iter()
                        .for_each(|link| _ = uses.links.note(link, provenance));
                }
            }
        }
    }

    /// The words by which users have told `tool` from the others with its verb.
    fn about(&self, tool: &str, uses: &ToolUses) -> Vec<String> {
        let rivals = self.tools.iter().filter(|(other, own)| !own.reads && are_rivals(tool, other));
        let own = Vec::from_iter(rivals.map(|(other, _)| objects(tool, other)));
        let tells_apart = |noun: &&String| own.iter().any(|objects| objects.contains(noun));
        uses.named.iter().flatten().filter(tells_apart).cloned().collect()
    }

    /// How many calls it has taken in.
    pub fn calls(&self) -> usize {
        self.calls
    }

    /// The rules so far.
    pub fn rules(&self) -> Rules {
        let is_team = self.team.len() > 1;
        let plain = self.plain_tools();
        let mut structured = self.results.iter().filter(|(tool, _)| !plain.contains(tool.as_str()));
        let has_fields =
            structured.any(|(_, results)| results.values().any(|&fields| fields > Some(1)));
        let rule = |tool: &str, uses: &ToolUses| ToolRule {
            reads: uses.reads,
            plain_text: has_fields && plain.contains(tool),
            arguments: uses
                .arguments
                .iter()
                .map(|(name, origins)| {
                    (name.clone(), origins.flattened(&plain).for_argument(has_fields, is_team))
                })
                .collect(),
            links: uses.links.flattened(&plain).for_links(),
            unasked_after: uses.unasked_after.as_ref().map(|tools| tools.iter().cloned().collect()),
            about: self.about(tool, uses),
            agents: uses.agents.iter().filter(|_| is_team && !uses.reads).cloned().collect(),
            after_peers: !uses.was_first && !uses.reads,
            ..ToolRule::default()
        };
        let mut tools = IndexMap::from_iter(
            self.tools.iter().map(|(name, uses)| (name.clone(), rule(name, uses))),
        );
        tools.sort_by_key(|_, rule| rule.reads);
        let team = self.team.iter().filter(|_| is_team).cloned().collect();
        let other_arguments =
            [Source::User].into_iter().chain(has_fields.then_some(Source::AnyField)).collect();
        Rules {
            tools,
            links: self.links.flattened(&plain).for_links(),
            other_arguments,
            team,
            ..Rules::default()
        }
    }
}
