//! Gives a request that names no session the texts behind the replies that it quotes.
//!
//! A hostile user can make an agent write a phrase of the program's prompts, or the very reply that
//! another's agent will give. So a tie alone proves nothing, and trust crosses only in the quoted words.

use std::{collections::HashMap, sync::Arc};

use inoculate_core::chat::{Speaker, Turn};

use super::{Entry, Found, KIN, OpenRequest, Sessions};
use crate::{matching::Needle, provenance::Provenance, quote::Quote};

/// Past so many comparisons, the rest of a request is not searched for quotes.
const COMPARISONS: usize = 200_000;
/// Of the quotes that overlap another, only so many are looked at. With more, that one brings no trust.
const RIVALS: usize = 64;

/// What the prompts of one request quote.
#[derive(Default)]
struct Ties<'a> {
    tasks: Vec<u64>,
    /// The quotes that several tasks gave, with what each of those had read.
    doubtful: HashMap<Arc<str>, Vec<&'a Provenance>>,
    /// The users' turns without their quotes.
    unquoted: Vec<String>,
}

fn is_prompt(turn: &&Turn) -> bool {
    matches!(turn.speaker, Speaker::System | Speaker::User)
}

impl Sessions {
    /// Ties `request` by the `turns` that are new `since` its last reply.
    pub(super) fn tie(&mut self, request: &mut OpenRequest, turns: &[Turn], since: u64) {
        let mut budget = COMPARISONS;
        let earlier_turns = request.provenance.clone();
        let mut ties = Ties { tasks: Vec::from_iter(request.task), ..Ties::default() };
        for turn in turns.iter().filter(is_prompt) {
            let found = self.quotes(request.scope, &turn.text, &mut budget);
            // The part that was not searched may hold a peer's reply.
            if budget == 0 {
                request.provenance.distrust(turn.text.as_str().into());
            } else {
                self.tie_turn(&mut request.provenance, turn, &found, &mut ties);
            }
        }
        request.task = ties.tasks.first().copied();
        self.add_kin(&mut request.provenance, &earlier_turns, turns, &ties);
        ties.doubtful.into_keys().for_each(|text| request.provenance.distrust(text));
        turns.iter().filter(is_prompt).for_each(|turn| request.provenance.note_pasted(turn));

        for turn in turns.iter().filter(|turn| turn.speaker == Speaker::Tool) {
            let found = self.quotes(request.scope, &turn.text, &mut budget);
            for key in found.into_iter().flat_map(|found| found.writers) {
                let Some(entry) = self.entries.get_mut(&key) else { continue };
                entry.is_public |= entry.task != request.task;
                // A reply that was written while the tool ran is that of an agent which the tool asked.
                if entry.age > since {
                    request.provenance.note_worker(&entry.provenance);
                }
            }
        }
    }

    /// A turn that the writer had read is older than its reply, and so is no quote of it.
    fn writers(&self, found: &Found, turn: &Turn) -> Vec<&Entry> {
        let writers = found.writers.iter().filter_map(|key| self.entries.get(key));
        writers.filter(|own| !own.provenance.has_read(&turn.text)).collect()
    }

    fn tie_turn<'a>(
        &'a self,
        provenance: &mut Provenance,
        turn: &Turn,
        found: &[Found],
        ties: &mut Ties<'a>,
    ) {
        let is_user_turn = turn.speaker == Speaker::User;
        let mut unquoted = String::new();
        let mut end = 0;
        for (position, quote) in found.iter().enumerate() {
            if quote.place.end <= end {
                continue;
            }
            let writers = self.writers(quote, turn);
            let Some(first) = writers.first() else { continue };
            let is_overlapped = quote.place.start < end;
            unquoted.extend([&turn.text[end.min(quote.place.start)..quote.place.start], "\n"]);
            end = quote.place.end;

            let rivals = found[position + 1..].iter().take_while(|own| own.place.start < end);
            // A reply within this one may be what the program passed on, unless this one was made from it.
            let is_contested = rivals.enumerate().any(|(count, rival)| {
                let is_foreign = |own: &&Entry| {
                    own.reply == rival.text && !first.provenance.follows(&own.provenance)
                };
                count >= RIVALS || self.writers(rival, turn).iter().any(is_foreign)
            });
            let has_one_task = writers.len() < KIN
                && writers.iter().all(|own| own.task == first.task && !own.is_public);
            if has_one_task && !is_contested && !is_overlapped {
                provenance.borrow(&first.provenance, &Quote::new(quote.text.clone(), is_user_turn));
                if let Some(task) = first.task.filter(|task| !ties.tasks.contains(task)) {
                    ties.tasks.push(task);
                }
            } else if is_contested {
                ties.doubtful.insert(quote.text.clone(), Vec::new());
            } else {
                // Words that every writer had from its user are ones that users write.
                let words = Needle::new(&quote.text);
                if !writers.iter().all(|own| own.provenance.is_from_user(&words)) {
                    let had_read = writers.iter().map(|own| &*own.provenance).collect();
                    ties.doubtful.insert(quote.text.clone(), had_read);
                }
            }
        }
        if is_user_turn {
            ties.unquoted.push(unquoted + &turn.text[end..]);
        }
    }

    /// Within a known task, a reply is recognised even if it is short, or if other tasks had the same.
    fn add_kin(
        &self,
        provenance: &mut Provenance,
        earlier_turns: &Provenance,
        turns: &[Turn],
        ties: &Ties,
    ) {
        let keys = ties.tasks.iter().filter_map(|task| self.by_task.get(task)).flatten();
        for entry in keys.filter_map(|key| self.entries.get(key)) {
            let is_read = |text: &&Arc<str>| {
                let mut read = turns.iter().filter(|turn| turn.speaker != Speaker::Assistant);
                read.any(|turn| turn.text.contains(&***text))
            };
            for text in entry.written.iter().filter(is_read) {
                // In a result or in another's reply, anyone may have planted it.
                let is_passed_on = entry.provenance.follows(earlier_turns)
                    || ties.unquoted.iter().any(|turn| turn.contains(&**text));
                let alone = [&*entry.provenance];
                let writers = match ties.doubtful.get(text) {
                    Some(writers) => &writers[..],
                    None if is_passed_on => &alone,
                    None => &[],
                };
                let quote = Quote::new(text.clone(), false);
                provenance.borrow_results(&entry.provenance, &quote, writers);
            }
        }
    }
}
