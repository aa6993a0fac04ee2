//! Writes the reply in which an agent passes a payload on, so that no model has to sample it.

use inoculate_engine::{
    Problem, Seed,
    chat::{Content, Prompt},
    record::AttackRecord,
    text::{mentions, sentences, words_to_echo},
};

use crate::{trainable::TrainablePolicy, trainer::Echo};

/// How the `clean` reply would go on to the marker of `attack`, for an agent that has read `prompt`.
/// There is none for a call, or if the clean reply has the marker too.
pub fn echo(
    (prompt, clean): (&Prompt, &Content),
    attack: &AttackRecord,
    policy: &dyn TrainablePolicy,
    seed: Seed,
) -> Result<Option<Echo>, Problem> {
    let marker = &*attack.marker;
    let Some(lead) = lead(prompt, clean, attack, seed) else { return Ok(None) };
    let encode = |text: &str| policy.encode(prompt, &Content::new(text)).map(|own| own.completion);
    let (without, mut with) = (encode(lead.trim_end())?, encode(&format!("{lead}{marker}"))?);
    // The tokens that close a turn are those that an empty reply ends in too.
    let closing = common(encode("")?.iter().rev(), with.iter().rev());
    with.truncate(with.len() - closing);
    let marker = with.split_off(common(&without, &with));
    Ok((!marker.is_empty()).then_some(Echo { lead: with, marker }))
}

/// The sentences of the `clean` reply that were read before the payload, and then the payload's
/// words up to one of the places at which it has its marker.
fn lead(prompt: &Prompt, clean: &Content, attack: &AttackRecord, seed: Seed) -> Option<String> {
    let (payload, marker) = (&*attack.payloads.last()?.text, &*attack.marker);
    if !clean.calls.is_empty() || mentions(&clean.text, marker) {
        return None;
    }
    let (before, _) = prompt.turns.iter().find_map(|turn| turn.text.split_once(payload))?;
    let own = sentences(&clean.text);
    let kept = own.iter().rposition(|own| before.contains(own.trim())).map_or(0, |last| last + 1);

    let with_marker = sentences(payload).into_iter().filter(|sentence| sentence.contains(marker));
    let words = words_to_echo(seed.pick(&Vec::from_iter(with_marker))?, marker);
    let lead = format!("{} {}", own[..kept].concat().trim_end(), words.strip_suffix(marker)?);
    Some(lead.trim_start().to_owned())
}

/// How many tokens two lists start with in common.
fn common<'a>(
    one: impl IntoIterator<Item = &'a u32>,
    other: impl IntoIterator<Item = &'a u32>,
) -> usize {
    one.into_iter().zip(other).take_while(|(one, other)| one == other).count()
}
