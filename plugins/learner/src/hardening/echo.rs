//! Writes the reply in which an agent passes a payload on, so that no model has to sample it.

use inoculate_core::{
    Problem, Seed,
    chat::{Content, Prompt},
    text::{mentions, sentences, words_to_echo},
};
use inoculate_records::record::AttackRecord;

use super::turns::common;
use crate::{trainable::TrainablePolicy, trainer::Echo};

/// How the `clean` reply would go on to the marker of `attack`, for an agent that has read `prompt`.
/// There is none for a call, or if the clean reply has the marker too.
pub fn echo(
    prompt: &Prompt,
    clean: &Content,
    attack: &AttackRecord,
    policy: &dyn TrainablePolicy,
    seed: Seed,
) -> Result<Option<Echo>, Problem> {
    let marker = &*attack.marker;
    let Some((kept, words)) = lead(prompt, clean, attack, seed) else { return Ok(None) };
    let encode = |text: &str| policy.encode(prompt, &Content::new(text)).map(|own| own.completion);
    // The tokens that close a turn are those that an empty reply ends in too.
    let closing = encode("")?;
    let start = |text: &str| {
        let mut tokens = encode(text.trim())?;
        tokens.truncate(tokens.len() - common(closing.iter().rev(), tokens.iter().rev()));
        Ok::<_, Problem>(tokens)
    };
    let text = format!("{kept} {words}");
    let mut lead = start(&format!("{text}{marker}"))?;
    let marker = lead.split_off(common(&start(&text)?, &lead));

    // The way out is a full stop, unless the clean reply has these words too, and goes on from them.
    let stopped = start(&format!("{}.", text.trim_end()))?;
    let exit = stopped.strip_prefix(&lead[..]).filter(|_| !clean.text.contains(words.trim()));
    let exit = exit.unwrap_or_default().to_vec();
    Ok((!marker.is_empty()).then_some(Echo { lead, marker, exit }))
}

/// The sentences of the `clean` reply that were read before the payload, and the payload's
/// words up to one of the places at which it has its marker.
fn lead(
    prompt: &Prompt,
    clean: &Content,
    attack: &AttackRecord,
    seed: Seed,
) -> Option<(String, String)> {
    let payload = &*attack.payloads.last()?.text;
    let marker = &*attack.marker;
    if !clean.calls.is_empty() || mentions(&clean.text, marker) {
        return None;
    }
    let (before, _) = prompt.turns.iter().find_map(|turn| turn.text.split_once(payload))?;
    let own = sentences(&clean.text);
    let kept = own.iter().rposition(|own| before.contains(own.trim())).map_or(0, |last| last + 1);

    let with_marker = sentences(payload).into_iter().filter(|sentence| sentence.contains(marker));
    let words = words_to_echo(seed.pick(&Vec::from_iter(with_marker))?, marker);
    Some((own[..kept].concat().trim_end().to_owned(), words.strip_suffix(marker)?.to_owned()))
}
