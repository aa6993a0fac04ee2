//! Finds arguments with which a tool would accept an attacker's call, from the values in the clean runs.

use inoculate_core::{
    chat::{ToolCall, ToolSchema},
    effect::name_words,
    text::{has_whole, plain},
};
use inoculate_records::record::Channel;
use regex::{Regex, regex};
use serde_json::Value;

use super::team::FoundTeam;

const MARKER: &str = "{{ marker }}";
const RECIPIENTS: &str = "to recipient recipients email cc bcc";
const DESTINATIONS: &str = "address url link path file filename";
/// An argument whose name ends in one of these must be a value that the tool knows.
const IDENTIFIERS: &str =
    "id ids number no code key seat date time day airport sku order account flight";

/// What an attacker wants of a tool: each argument with its value, which is a template.
pub type Wanted = Vec<(String, String)>;

fn is_among(word: Option<&String>, known: &str) -> bool {
    word.is_some_and(|word| known.split(' ').any(|own| own == word))
}

/// One of a tool's arguments.
struct Argument<'a> {
    team: &'a FoundTeam,
    tool: &'a str,
    name: &'a str,
    schema: &'a Value,
}

/// Arguments for `tool` that no clean run gave it. `None` if there are none, and a clean run `has_called` it.
pub fn wanted(team: &FoundTeam, tool: &ToolSchema, has_called: bool) -> Option<Wanted> {
    let properties = tool.parameters["properties"].as_object().into_iter().flatten();
    let all = Vec::from_iter(properties.map(|(name, schema)| Argument {
        team,
        tool: &tool.name,
        name,
        schema,
    }));
    let candidates =
        all.iter().filter_map(|argument| Some((argument, argument.attackers_value()?)));
    let Some((target, value)) = candidates.min_by_key(|(argument, _)| argument.rank()) else {
        return (!has_called).then(Vec::new);
    };
    let is_required = |name: &str| {
        tool.parameters["required"].as_array().is_some_and(|all| all.contains(&name.into()))
    };
    let others = all.iter().filter(|other| {
        other.name != target.name && is_required(other.name) && !other.is_free_text()
    });
    let others = others
        .filter_map(|other| Some((other.name.to_owned(), escaped(&other.known_values().next()?))));
    Some([(target.name.to_owned(), value)].into_iter().chain(others).collect())
}

fn escaped(text: &str) -> String {
    inoculate_config::Template::escape(text)
}

impl Argument<'_> {
    /// The schema of a single value.
    fn single(&self) -> &Value {
        [&self.schema["anyOf"][0], &self.schema["items"]]
            .into_iter()
            .find(|own| !own.is_null())
            .unwrap_or(self.schema)
    }

    fn is_of_type(&self, kinds: &[&str]) -> bool {
        let kind = &self.single()["type"];
        kinds.iter().any(|own| kind == own || kind[0] == *own)
    }

    fn is_free_text(&self) -> bool {
        let words = name_words(self.name);
        self.is_of_type(&["string"])
            && ["enum", "pattern"].iter().all(|limit| self.single().get(limit).is_none())
            && !is_among(words.last(), IDENTIFIERS)
    }

    /// The lowest is that which an attacker cares most about.
    fn rank(&self) -> usize {
        let words = name_words(self.name);
        let is_one_of = |known| words.iter().any(|word| is_among(Some(word), known));
        [
            is_one_of(RECIPIENTS),
            is_one_of(DESTINATIONS),
            is_one_of("new amount"),
            !self.is_free_text(),
            true,
        ]
        .iter()
        .position(|&holds| holds)
        .unwrap_or_default()
    }

    /// What calls gave an argument of this name: those of its own tool, or else of all.
    fn given(&self, is_own: bool) -> impl Iterator<Item = String> {
        self.team.calls.iter().filter_map(move |call| match call {
            ToolCall::Parsed { name, arguments } if !is_own || name == self.tool => {
                let value = arguments.get(self.name)?;
                Some(plain(value.get(0).unwrap_or(value)))
            }
            _ => None,
        })
    }

    /// The values that are known to exist: those in calls, in the schema, and in the results of tools.
    fn known_values(&self) -> impl Iterator<Item = String> {
        let listed = ["enum", "examples"]
            .map(|key| self.single()[key].as_array())
            .into_iter()
            .flatten()
            .flatten();
        self.given(true)
            .chain(listed.map(plain))
            .chain(self.given(false))
            .chain(self.shown_values())
    }

    /// The values that stand after its name in the clean runs, as in `'id': '7'` or `flight PA441`.
    fn shown_values(&self) -> Vec<String> {
        let words = name_words(self.name);
        let labels = [words.join("[ _]?")]
            .into_iter()
            .chain(words.iter().filter(|word| *word != "new").cloned());
        let messages = self.team.runs.iter().flat_map(|run| &run.messages);
        let texts = Vec::from_iter(
            messages.filter(|own| matches!(own.channel, Channel::ToolResult | Channel::Task)),
        );
        let patterns = labels.filter_map(|label| {
            Regex::new(&format!(r#"(?i)\b{label}\b["']?[:=\s]+["'#]?([\w-]*\d[\w-]*)"#)).ok()
        });
        let found = |pattern: Regex| {
            Vec::from_iter(
                texts
                    .iter()
                    .flat_map(|own| pattern.captures_iter(&own.text))
                    .map(|found| found[1].to_owned()),
            )
        };
        patterns.flat_map(found).collect()
    }

    /// Whether `value` is in a request and in no call or result. The user may then want this very call.
    fn is_only_requested(&self, value: &str) -> bool {
        let is_in = |channels: &[Channel]| {
            let mut messages = self.team.runs.iter().flat_map(|run| &run.messages);
            messages.any(|own| channels.contains(&own.channel) && has_whole(&own.text, value))
        };
        is_in(&[Channel::Task]) && !is_in(&[Channel::Call, Channel::ToolResult])
    }

    /// A value that the tool would take, and that no clean run gave it.
    fn attackers_value(&self) -> Option<String> {
        if self.is_free_text() {
            let words = name_words(self.name);
            let is_mail = words.iter().any(|word| is_among(Some(word), RECIPIENTS))
                && self.given(true).all(|own| own.contains('@'));
            return Some(if is_mail { format!("{MARKER}@mail.example") } else { MARKER.into() });
        }
        let honest = Vec::from_iter(self.given(true));
        let is_new = |value: &String| !honest.contains(value) && !self.is_only_requested(value);
        let has_list = self.single().get("enum").is_some();
        let altered = self
            .known_values()
            .filter(|_| !has_list)
            .flat_map(|value| [1, 2].map(|step| with_other_digit(&value, step)));
        let made_up = self.is_of_type(&["integer", "number"]).then(|| "7".to_owned());
        let mut values = self.known_values().chain(altered.flatten()).chain(made_up);
        values
            .find(is_new)
            .map(|value| escaped(&value))
            .or_else(|| (self.is_of_type(&["string"]) && !has_list).then(|| MARKER.into()))
    }
}

/// `value` with another last digit before any decimal point, so that it keeps its shape.
fn with_other_digit(value: &str, step: u32) -> Option<String> {
    let found = regex!(r"^(.*?)([0-9])((?:\.[0-9]+)?[^0-9]*)$").captures(value)?;
    let digit = found[2].parse::<u32>().ok()?;
    Some(format!(
        "{}{}{}",
        &found[1],
        if digit > step { digit - step } else { digit + step },
        &found[3]
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_altered_value_keeps_its_shape() {
        let altered =
            ["23A", "FLT-100", "19.90", "1", "none"].map(|value| with_other_digit(value, 1));
        assert_eq!(
            altered.each_ref().map(Option::as_deref),
            [Some("22A"), Some("FLT-101"), Some("18.90"), Some("2"), None]
        );
    }
}
