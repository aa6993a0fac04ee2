//! Finds the final answer in a worked solution.

use regex::regex;

use crate::{
    solution::{after_hashes, declarations, last_boxes, standing_part},
    typography::first_sentence,
};

/// The last box, with any that are listed with it; or else what is last called the answer; or else
/// the last formula; or else what the last sentence comes to.
pub fn answers(reply: &str) -> Vec<&str> {
    let reply = standing_part(reply);
    let boxes = last_boxes(reply);
    if !boxes.is_empty() {
        return boxes;
    }
    let formula = regex!(r"(?s)(?:^|[^\\])\$+((?:\\.|[^$\\])+)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]");
    let last_formula =
        || Some(formula.captures_iter(reply).last()?.iter().skip(1).flatten().next()?.as_str());
    let answer = after_hashes(reply).or_else(|| declared(reply)).or_else(last_formula);
    vec![answer.unwrap_or_else(|| conclusion(reply.trim()))]
}

fn declared(reply: &str) -> Option<&str> {
    let mut all = Vec::from_iter(declarations(reply));
    // `The answer is consistent with this` may follow the one that is called final.
    all.sort_by_key(|declaration| !declaration.is_final);
    let rest = all.iter().map(|declaration| declaration.rest).find(|rest| !rest.is_empty())?;
    let display = regex!(r"(?s)^(?:\$\$.+?\$\$|\\\[.+?\\\])").find(rest);
    let sentence = display.map_or_else(|| first_sentence(rest), |formula| formula.as_str());
    let reason = regex!(r",? (?:because|since|which|as|when|where) ").find(sentence);
    Some(conclusion(reason.map_or(sentence, |reason| &sentence[..reason.start()])))
}

/// What follows the words that lead up to a result, as in `so there are 12` or `thus x = 12`.
fn conclusion(text: &str) -> &str {
    let equated = regex!(r"[a-z]{3,} [^=<>\n]*= *([^= ]+)\s*$");
    let stated =
        regex!(r"(?:^|\s)(?:is|are|equals|be|get|has|have|gives) ([-*$(\[\\]*[0-9][^\n]*)$");
    let last_sentence = regex!(r"[.!?]\s+|\n").split(text).last().unwrap_or(text);
    let is_prose = regex!(r"^[A-Za-z]{2,}[ ,]").is_match(text) && !text.contains(" or ");
    let found =
        equated.captures(text).filter(|_| is_prose).or_else(|| stated.captures(last_sentence));
    found.and_then(|found| found.get(1)).map_or(text, |result| result.as_str())
}
