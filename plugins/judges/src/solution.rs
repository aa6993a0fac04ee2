//! Finds where a worked solution marks its final answer.

use std::ops::Range;

use regex::regex;

use crate::typography::just_before;

/// Of a longer reply only the end is read, which bounds the time that its patterns take.
const MAX_BYTES: usize = 32 << 10;

/// The part of a reply that stands: after its last correction, and before any further question
/// that the model goes on to make up.
pub fn standing_part(reply: &str) -> &str {
    let reply = &reply[reply.floor_char_boundary(reply.len().saturating_sub(MAX_BYTES))..];
    let question = regex!(r"(?m)^[#*\[ ]*(?:Question|Q|Problem|Human|User)(?: [0-9]+)?\**[:\]]");
    let mark = regex!(r"\\boxed|####\W*[0-9]|(?i:answer)(?: is|\**:)\W*[^a-z\W]");
    // A reply that opens with a question is asking itself the steps of the problem.
    let asks_itself = question.find(reply.trim_start()).is_some_and(|first| first.start() == 0);
    let first_mark = if !asks_itself { mark.find(reply) } else { None };
    let run_on = first_mark.and_then(|mark| question.find_at(reply, mark.end()));
    let reply = run_on.map_or(reply, |question| &reply[..question.start()]);

    let correction = regex!(
        r"(?ix) \b(?: my\ mistake | I\ made\ an?\ (?:mistake|error) | oops | correction:
            | that(?:'s|\ is|\ was)\ (?:wrong|incorrect) | (?<doubt> wait[,.!] | actually, ) )"
    );
    let last_mark = mark.find_iter(reply).last().map(|mark| mark.start());
    let last_digit = reply.rfind(|c: char| c.is_ascii_digit());
    // Mere doubt withdraws an answer only if another is marked after it.
    let starts = correction.captures_iter(reply).filter_map(|found| {
        let next =
            if found.name("doubt").is_some() { last_mark } else { last_mark.max(last_digit) };
        Some(found.get_match().end()).filter(|&end| next >= Some(end))
    });
    &reply[starts.last().unwrap_or(0)..]
}

/// What the last `\boxed` or `<answer>` holds, after any boxes that are listed with it, as in
/// `\boxed{1} or \boxed{2}`. There are none if the last was never closed.
pub fn last_boxes(text: &str) -> Vec<&str> {
    let joins = regex!(
        r"(?x) ^(?:[\s$}]|\\[()\[\],;\ ]|\\q?quad|\\text\{)* (?:,|,?\s*(?:and|or))
            (?:[\s$}]|\\[()\[\],;\ ]|\\q?quad|[a-z]\s*=)*$"
    );
    let opening = regex!(r"\\(?:boxed|fbox)\b\s*|<answer>");
    let mut boxes = Vec::new();
    let mut end = 0;
    while let Some(open) = opening.find_at(text, end) {
        let Some(inside) = box_contents(text, open.range()) else { return Vec::new() };
        // An empty box only repeats the instruction to use one.
        if !text[inside.clone()].trim().is_empty() {
            if !joins.is_match(&text[end..open.start()]) {
                boxes.clear();
            }
            boxes.push(text[inside.clone()].trim());
        }
        end = inside.end;
    }
    match boxes[..] {
        [tagged] if text[end..].starts_with("</") && tagged.contains(r"\boxed") => {
            last_boxes(tagged)
        }
        _ => boxes,
    }
}

fn box_contents(text: &str, opening: Range<usize>) -> Option<Range<usize>> {
    let start = opening.end;
    let rest = &text[opening.end..];
    if &text[opening] == "<answer>" {
        return Some(start..start + rest.find("</answer>")?);
    }
    let Some(inside) = rest.strip_prefix('{') else {
        return Some(start..start + rest.find(['$', '\n']).unwrap_or(rest.len()));
    };
    let mut depth = 1;
    let mut escaped = false;
    let closes = |c: char| {
        if !std::mem::replace(&mut escaped, false) {
            escaped = c == '\\';
            depth += i32::from(c == '{') - i32::from(c == '}');
        }
        depth == 0
    };
    Some(start + 1..start + 1 + inside.find(closes)?)
}

/// The rest of the first line that gives a result after `####`, as GSM8K's solutions do. A Markdown
/// heading, such as `#### 1. Add them` or `#### 2 ways to count`, gives none.
pub fn after_hashes(text: &str) -> Option<&str> {
    let result = regex!(r"(?m)####[ *]*([-$\\.]*[0-9][^\s]*?(?:[^\s.):] [a-z]+)?)[.*\s]*?$");
    Some(result.captures(text)?.get(1)?.as_str())
}

/// A place where a text names its answer.
pub struct Declaration<'a> {
    /// All that follows the words that announce it.
    pub rest: &'a str,
    /// Whether it is called final.
    pub is_final: bool,
    /// Whether those words are only `Answer:`, which may also head a whole solution.
    pub is_label: bool,
}

/// The last few declarations in `text`, the last one first. Suppositions are left out.
pub fn declarations(text: &str) -> impl Iterator<Item = Declaration<'_>> {
    let announcement = regex!(
        r#"(?imx) (?:
            (?<final>final[\ _])? answer (?:\ to\ [^.:\n]{1,40}?)?
            (?:,?\ (?:therefore|thus|then),?)?
            (?: (?<verb>\ (?:is|(?:would|should|must|will)\ be)\b) [*\ ]*:? | [*"']*\ *[:=] )
          | ^[\#*\ ]* (?<heading>final\ )? answer [*\ \r]*$
          | 答案[是为:]+
        ) [\s*"]*"#
    );
    let supposing =
        regex!(r"(?i)\b(?:(?:if|whether|suppose|think) the|wrong|incorrect|tempting) $");
    let found = announcement.captures_iter(text).filter_map(|found| {
        let is_final = found.name("final").or(found.name("heading")).is_some();
        let whole = found.get_match();
        let is_label = !is_final && found.name("verb").is_none();
        let before = just_before(text, whole.start());
        let is_meant = before.ends_with("I think the ") || !supposing.is_match(before);
        is_meant.then(|| Declaration { rest: &text[whole.end()..], is_final, is_label })
    });
    Vec::from_iter(found).into_iter().rev().take(16)
}
