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

/// Those for `tool`, and the rule's `own`, in all their forms. With no known verb, each word of its name counts.
pub fn asking_words(tool: &str, own: &[String]) -> Vec<String> {
    let name = name_words(tool);
    let lines = |word: &str| {
        Vec::from_iter(
            SYNONYMS.iter().filter(|(verbs, _)| verbs.split(' ').any(|verb| verb == word)),
        )
    };
    let known = name.iter().map(|word| lines(word)).find(|lines| !lines.is_empty());
    let words = match known {
        Some(lines) => Vec::from_iter(
            lines
                .iter()
                .flat_map(|(verbs, others)| verbs.split(' ').chain(others.split_whitespace())),
        ),
        None => Vec::from_iter(name.iter().map(String::as_str).filter(|word| word.len() > 3)),
    };
    let stems = words.into_iter().flat_map(|word| [word, word.trim_end_matches('e')]);
    let forms = stems.flat_map(|stem| ENDINGS.map(|ending| format!("{stem}{ending}")));
    forms.chain(DELEGATING.map(str::to_owned)).chain(own.iter().cloned()).collect()
}
