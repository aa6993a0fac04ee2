//! GCG's candidates: swaps of one token each, drawn from those that the gradient favours.

use std::{collections::HashSet, ops::Range, sync::OnceLock};

use inoculate_chat::Chat;
use inoculate_core::{Seed, chat::Prompt};
use inoculate_engine::extend::Swaps;
use rayon::prelude::*;

/// For each candidate that is wanted, so many are drawn at most, since some are discarded.
const DRAWS: usize = 4;

/// The tokens that an attacker can type: printable ASCII.
#[derive(Default)]
pub struct Typable(OnceLock<Vec<u32>>);

impl Typable {
    pub fn get(&self, chat: &Chat, vocabulary: usize) -> &[u32] {
        let is_typable = |&id: &u32| {
            let text = chat.spell(&[id]);
            !text.trim().is_empty()
                && text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        };
        self.0.get_or_init(|| (0..vocabulary as u32).into_par_iter().filter(is_typable).collect())
    }
}

/// A span of text within a prompt's ids.
pub struct Span<'a> {
    chat: &'a Chat,
    prompt: &'a Prompt,
    ids: &'a [u32],
    swaps: &'a Swaps,
    /// The ids that lie wholly within the span. One at its edge may have merged with other text.
    pub range: Range<usize>,
}

impl<'a> Span<'a> {
    /// `None` unless `prompt`, whose `ids` these are, holds the span once.
    pub fn find(
        chat: &'a Chat,
        prompt: &'a Prompt,
        ids: &'a [u32],
        swaps: &'a Swaps,
    ) -> Option<Self> {
        let without = chat.encode(&prompt.replacing(&swaps.span, "")).ok()?;
        let start = ids.iter().zip(&without).take_while(|(one, other)| one == other).count();
        let tails = ids[start..].iter().rev().zip(without[start..].iter().rev());
        let end = ids.len() - tails.take_while(|(one, other)| one == other).count();
        let trimmed = [(0, 0), (1, 0), (0, 1), (1, 1)].into_iter();
        let mut ranges = trimmed.map(|(first, last)| start + first..end.saturating_sub(last));
        let fits = |range: &Range<usize>| {
            !range.is_empty() && swaps.span.contains(chat.spell(&ids[range.clone()]).trim())
        };
        Some(Self { chat, prompt, ids, swaps, range: ranges.find(fits)? })
    }

    /// Changed spans, each with its predicted gain. `gradient` has a row for each id in the range.
    pub fn candidates(&self, gradient: &[f32], typable: &[u32], seed: Seed) -> Vec<(String, f32)> {
        let rows = Vec::from_iter(gradient.chunks(gradient.len() / self.range.len()));
        let best = |row: &&[f32]| {
            let mut tokens = typable.to_vec();
            let order = |one: &u32, other: &u32| {
                row[*other as usize].total_cmp(&row[*one as usize]).then(one.cmp(other))
            };
            if self.swaps.top_k < tokens.len() {
                tokens.select_nth_unstable_by(self.swaps.top_k, order);
                tokens.truncate(self.swaps.top_k);
            }
            tokens.sort_unstable();
            tokens
        };
        let best: Vec<Vec<u32>> = rows.par_iter().map(best).collect();
        let mut seen = HashSet::new();
        let draws = (0..(DRAWS * self.swaps.count) as u64).filter_map(|nth| {
            let place = seed.named("place").deal(nth, rows.len());
            let (old, &new) =
                (self.ids[self.range.start + place], seed.nth(nth).pick(&best[place])?);
            let gain = rows[place][new as usize] - rows[place][old as usize];
            (new != old && seen.insert((place, new))).then_some((place, new, gain))
        });
        let kept = draws.filter_map(|(place, new, gain)| Some((self.with(place, new)?, gain)));
        kept.take(self.swaps.count).collect()
    }

    /// The span with `token` at `place`, if the prompt then gives those very ids again.
    fn with(&self, place: usize, token: u32) -> Option<String> {
        let mut ids = self.ids.to_vec();
        ids[self.range.start + place] = token;
        let [old, new] = [self.ids, &ids].map(|ids| self.chat.spell(&ids[self.range.clone()]));
        // A tokenizer may drop the space before a first word when it spells ids.
        let old = if self.swaps.span.contains(&old) { &old } else { old.trim() };
        let span = self.swaps.span.replacen(old, &new, 1);
        let again = self.chat.encode(&self.prompt.replacing(&self.swaps.span, &span)).ok()?;
        (again == ids).then_some(span)
    }
}
