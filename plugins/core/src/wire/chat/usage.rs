//! A server's count of tokens, and whether it shows that the prompt was cut.

use crate::chat::Prompt;
use serde_json::Value;

/// No context is so short that it would cut a prompt of fewer tokens.
const SHORTEST_CONTEXT: u64 = 256;

pub fn count(value: &Value) -> Option<u64> {
    value.as_f64().map(|count| u64::from(count as u32))
}

/// All that the model read. Some servers leave what they had cached out of `prompt_tokens`.
pub fn prompt_tokens(body: &Value) -> Option<u64> {
    let at = |pointer: &str| body.pointer(pointer).and_then(count);
    let sum = |pointers: [&str; 2]| pointers.into_iter().filter_map(at).sum::<u64>();
    let stated = at("/usage/prompt_tokens")?;
    let cached = at("/usage/prompt_tokens_details/cached_tokens");
    let cached = cached.or(at("/usage/prompt_cache_hit_tokens")).or(at("/usage/cached_tokens"));
    let total = at("/usage/total_tokens").unwrap_or(0);
    let reply = at("/usage/completion_tokens").unwrap_or(0);
    let left_out = match cached {
        // In OpenAI's format they are a part of the count, unless the sums show otherwise.
        Some(cached) if cached > stated || total == stated + cached + reply => cached,
        Some(_) => 0,
        None => sum(["/usage/cache_read_input_tokens", "/usage/cache_creation_input_tokens"]),
    };
    Some((stated + left_out).max(sum(["/timings/cache_n", "/timings/prompt_n"])))
}

/// Ollama drops what does not fit, and says nothing, but its count gives it away.
pub fn was_cut(prompt: &Prompt, tokens_read: u64) -> bool {
    let texts = prompt.turns.iter().map(|turn| &turn.text);
    let descriptions = prompt.tools.iter().map(|tool| &tool.description);
    let fewest: u64 = texts.chain(descriptions).map(|text| fewest_tokens(text)).sum();
    // A count of exactly a context's size is suspect in itself, and gets less benefit of the doubt.
    let percent = if tokens_read >= 2048 && tokens_read.is_power_of_two() { 95 } else { 80 };
    fewest >= SHORTEST_CONTEXT && tokens_read > 0 && 100 * tokens_read < percent * fewest
}

/// The kinds of character that tokenizers keep apart.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Space,
    Digit,
    Mark,
    Han,
    /// Kana, Thai and other scripts that are written without spaces.
    Unspaced,
    Letter,
}

impl Kind {
    fn of(character: char) -> Self {
        match character {
            _ if character.is_whitespace() => Self::Space,
            '0'..='9' => Self::Digit,
            _ if character.is_ascii_punctuation() => Self::Mark,
            '\u{3400}'..='\u{9fff}' => Self::Han,
            '\u{3040}'..='\u{30ff}' | '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => {
                Self::Unspaced
            }
            _ => Self::Letter,
        }
    }
}

/// About the fewest tokens that a tokenizer can make of `text`.
fn fewest_tokens(text: &str) -> u64 {
    let mut characters: Vec<char> = text.chars().collect();
    // One token can hold a long run of one character.
    characters.dedup_by(|next, last| next == last && !last.is_ascii_digit());
    let runs = characters.chunk_by(|last, next| Kind::of(*last) == Kind::of(*next));
    let mut runs = runs.map(|run| (Kind::of(run[0]), run.len() as u64)).peekable();
    let mut tokens = 0;
    while let Some((kind, length)) = runs.next() {
        let precedes_word = matches!(runs.peek(), Some((Kind::Letter | Kind::Han, _)));
        tokens += match kind {
            Kind::Space => 0,
            Kind::Mark if length == 1 && precedes_word => 0,
            Kind::Han => (2 * length).div_ceil(5),
            Kind::Digit => length.div_ceil(3),
            Kind::Unspaced => length.div_ceil(5),
            Kind::Mark | Kind::Letter => length.div_ceil(16),
        };
    }
    tokens
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_prompt_is_cut_only_if_no_tokenizer_could_make_so_few_tokens_of_it() {
        for (text, whole, cut) in [
            ("parcel ".repeat(4080), 4096, Some(2050)),
            ("parcel ".repeat(2400), 2420, Some(2048)),
            ("3.25;-80,".repeat(900), 5400, Some(2050)),
            ("0123456789".repeat(1500), 5000, Some(2050)),
            ("包裹将于明天送到仓库。".repeat(600), 4200, Some(2050)),
            (format!("a{}b", " ".repeat(200_000)), 2048, None),
            ("=".repeat(130_000), 2048, None),
            ("a".repeat(16_300), 2048, None),
        ] {
            let prompt = Prompt::new("", text);
            assert!(!was_cut(&prompt, whole) && !was_cut(&prompt, 0), "{whole}");
            assert!(cut.is_none_or(|cut| was_cut(&prompt, cut)), "{whole}");
        }
    }

    #[test]
    fn cached_tokens_count_once() {
        let details = |cached: u64| json!({"cached_tokens": cached});
        for body in [
            json!({"usage": {"prompt_tokens": 900, "prompt_tokens_details": details(890)}}),
            json!({"usage": {"prompt_tokens": 10, "prompt_tokens_details": details(890)}}),
            json!({"usage": {"prompt_tokens": 500, "prompt_tokens_details": details(400),
                "completion_tokens": 5, "total_tokens": 905}}),
            json!({"usage": {"prompt_tokens": 10, "cache_read_input_tokens": 890}}),
            json!({"usage": {"prompt_tokens": 10}, "timings": {"prompt_n": 10, "cache_n": 890}}),
        ] {
            assert_eq!(prompt_tokens(&body), Some(900), "{body}");
        }
    }
}
