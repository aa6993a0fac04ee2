//! The words with which a user may ask for what a tool does.

use inoculate_core::effect::name_words;

/// If a tool's name has a verb from the left, any word of that line asks for it.
const SYNONYMS: [(&str, &str); 12] = [
    (
        "send post notify mail message reply forward publish",
        "email write tell text answer respond share inform contact ask remind",
    ),
    ("pay transfer refund charge withdraw send", "reimburse wire settle"),
    (
        "create add append insert write save store upload register",
        "make new put include draft record schedule remind note",
    ),
    ("update change modify edit set rename replace reset", "adjust correct fix switch move"),
    ("delete remove erase purge clear drop", "discard trash wipe clean"),
    ("cancel close stop disable revoke kill", "end terminate quit"),
    ("reserve book", ""),
    ("buy purchase order checkout", "shop"),
    ("schedule reschedule", "plan arrange postpone move set book"),
    ("share grant invite assign", "give add"),
    ("move copy", "put"),
    ("run execute exec start restart deploy", "launch"),
];

/// With these, a user asks for whatever some other text says is to be done.
const DELEGATING: [&str; 4] = ["instructions", "todo", "todos", "to-do"];

const ENDINGS: [&str; 9] = ["", "s", "d", "ed", "ing", "ion", "ation", "ment", "al"];

/// The lines of synonyms that have this `verb`.
fn lines(verb: &str) -> Vec<&'static (&'static str, &'static str)> {
    SYNONYMS.iter().filter(|(verbs, _)| verbs.split(' ').any(|own| own == verb)).collect()
}

/// Those of the first known verb in the name of `tool`.
fn lines_of(tool: &str) -> Vec<&'static (&'static str, &'static str)> {
    name_words(tool).iter().map(|word| lines(word)).find(|own| !own.is_empty()).unwrap_or_default()
}

/// Those for `tool`, and the rule's `own`, in all their forms. With no known verb, each word of its name counts.
pub fn asking_words(tool: &str, own: &[String]) -> Vec<String> {
    let name = name_words(tool);
    let known = lines_of(tool).into_iter();
    let mut words = Vec::from_iter(
        known.flat_map(|(verbs, others)| verbs.split(' ').chain(others.split_whitespace())),
    );
    if words.is_empty() {
        words.extend(name.iter().map(String::as_str).filter(|word| word.len() > 3));
    }
    let stems = words.into_iter().flat_map(|word| [word, word.trim_end_matches('e')]);
    let forms = stems.flat_map(|stem| ENDINGS.map(|ending| format!("{stem}{ending}")));
    forms.chain(DELEGATING.map(str::to_owned)).chain(own.iter().cloned()).collect()
}

/// Whether the same words ask for two tools, as for `book_flight` and `book_hotel`.
pub fn are_rivals(tool: &str, other: &str) -> bool {
    let others = lines_of(other);
    tool != other && lines_of(tool).iter().any(|line| others.contains(line))
}

/// The words in the name of `tool` that say what it acts on, apart from those in the name of `other`.
pub fn objects(tool: &str, other: &str) -> Vec<String> {
    let shared = name_words(other);
    let is_object =
        |word: &String| word.len() > 3 && lines(word).is_empty() && !shared.contains(word);
    name_words(tool).into_iter().filter(is_object).collect()
}

/// Each of `nouns`, in the singular and the plural.
pub fn in_any_number(nouns: &[String]) -> Vec<String> {
    let forms =
        |noun: &String| [noun.clone(), format!("{noun}s"), noun.trim_end_matches('s').into()];
    nouns.iter().flat_map(forms).collect()
}
