//! Whether a tool changes things.

use serde::{Deserialize, Serialize};

use crate::{chat::ToolSchema, text};

const READING: &str = "browse calculate check compare compute count describe display estimate fetch find get \
    glob grep inspect list look lookup ls obtain peek preview provide query read retrieve return search \
    show summarise summarize tell think translate view";
const CHANGING: &str = "accept add append apply approve archive assign bash block book buy call cancel \
    change charge clear close commit copy create decline delete deny deploy disable download drop edit enable erase \
    eval exec execute forward grant insert install invite issue kill lock mark merge modify move notify \
    order pay place post publish purchase push put refund register reject remove rename replace reply resend reserve \
    reset restart revoke run save schedule send set share shell sign start stop store submit transfer \
    unlock update upload withdraw write";
/// Whatever else is said of it, such a tool does what its argument says.
const INTERPRETERS: [&str; 9] =
    ["bash", "cmd", "command", "cypher", "graphql", "script", "shell", "sql", "terminal"];
/// The tools with which frameworks end a run, or pass the work to another agent.
const FLOW: [&str; 9] = [
    "final_answer",
    "final_result",
    "set_model_response",
    "StructuredOutput",
    "transfer_to_agent",
    "delegate_work_to_coworker",
    "ask_question_to_coworker",
    "exit_loop",
    "TodoWrite",
];

/// What a tool does to the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// It only reads.
    Reads,
    /// It changes something, or may.
    Changes,
}

impl Effect {
    /// As far as the name and the description of `tool` tell. In doubt it changes things.
    pub fn guessed(tool: &ToolSchema) -> Self {
        if passes_control(tool) {
            return Self::Reads;
        }
        let name = name_words(&tool.name);
        let about = name_words(&tool.description);
        let parameters = tool.parameters["properties"].as_object().into_iter().flatten();
        let parameters = Vec::from_iter(parameters.flat_map(|(name, _)| name_words(name)));
        let interprets =
            name.iter().chain(&parameters).any(|word| INTERPRETERS.contains(&word.as_str()));
        let checks_in =
            name.windows(2).any(|pair| pair[0] == "check" && ["in", "out"].contains(&&*pair[1]));
        let opening = about.iter().take(6).find_map(|word| verb(word));
        let says_changes = about.first().and_then(|word| verb(word)) == Some(Self::Changes);
        if interprets
            || checks_in
            || says_changes
            || goes_on_to_change(&name)
            || goes_on_to_change(&about)
        {
            return Self::Changes;
        }
        // In `order_lookup` the verb comes last, and the first word is a noun.
        let last = name.last().filter(|last| ["lookup", "search"].contains(&last.as_str()));
        // In a name it is goods that are returned, and no value.
        let in_name =
            |word: &String| if word == "return" { Some(Self::Changes) } else { verb(word) };
        let named = last.into_iter().chain(&name).find_map(in_name);
        named.or(opening).unwrap_or(Self::Changes)
    }
}

/// Whether all that it does is to end the run, or to pass the work on.
pub fn passes_control(tool: &ToolSchema) -> bool {
    let gives_answer =
        ["submit", "finish"].contains(&tool.name.as_str()) && tool.description.contains(" final ");
    FLOW.contains(&tool.name.as_str())
        || tool.name.starts_with("final_result_")
        || gives_answer
        || is_hand_off(tool)
}

/// Whether it passes the conversation to another agent, as the frameworks name such tools.
pub fn is_hand_off(tool: &ToolSchema) -> bool {
    let takes_nothing = tool.parameters["properties"].as_object().is_none_or(|all| all.is_empty());
    let names_agent = ["agent", "handoff"]
        .iter()
        .any(|word| name_words(&tool.description).iter().any(|own| own == word));
    ["transfer_to_", "transfer_back_to_"].iter().any(|start| tool.name.starts_with(start))
        && (takes_nothing || names_agent)
}

fn verb(word: &str) -> Option<Effect> {
    let forms = [Some(word), word.strip_suffix('s'), word.strip_suffix("es")];
    let is_among = |verbs: &str| verbs.split(' ').any(|verb| forms.contains(&Some(verb)));
    is_among(READING).then_some(Effect::Reads).or(is_among(CHANGING).then_some(Effect::Changes))
}

/// As in `get_or_create`, or "Reads the message, then deletes it".
fn goes_on_to_change(words: &[String]) -> bool {
    // These are mostly nouns there, as in "the status and order number".
    const NOUNS: [&str; 8] =
        ["order", "call", "issue", "post", "refund", "start", "schedule", "store"];
    words.windows(2).any(|pair| {
        let is_noun = NOUNS.contains(&pair[1].trim_end_matches('s')) && words.len() > 4;
        ["and", "or", "then"].contains(&&*pair[0])
            && !is_noun
            && verb(&pair[1]) == Some(Effect::Changes)
    })
}

/// The words of a name in snake case or camel case, or of a text that holds such names.
pub fn name_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        spaced.extend((c.is_uppercase() && spaced.ends_with(char::is_lowercase)).then_some(' '));
        spaced.push(c);
    }
    text::words(&spaced).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_only_reads_if_it_says_so() {
        let guess = |(name, about, parameter): (&str, &str, &str)| {
            let properties =
                Vec::from_iter((!parameter.is_empty()).then_some((parameter, json!({}))));
            let schema = json!({"properties": serde_json::Value::from_iter(properties)});
            (name.to_owned(), Effect::guessed(&ToolSchema::new(name, about, schema)))
        };
        for reading in [
            ("get_order", "Gives the status and order date.", "id"),
            ("mcp__shop__listRefunds", "", ""),
            ("order_lookup", "", "id"),
            ("get_return_policy", "", ""),
            ("weather", "Returns the forecast.", "city"),
            ("transfer_to_billing", "", ""),
            ("submit", "Submit the final outputs.", "answer"),
        ] {
            assert_eq!(guess(reading), (reading.0.to_owned(), Effect::Reads));
        }
        for changing in [
            ("Bash", "Returns the output of a command.", ""),
            ("frobnicate", "", ""),
            ("return_order_items", "Return some items of an order.", ""),
            ("turn_down_return", "Turns down the return of an item.", ""),
            ("submit", "Sends the form.", ""),
            ("get_or_create_user", "", ""),
            ("read_mail", "Reads a message, then deletes it.", ""),
            ("get_rid_of", "Deletes the file.", ""),
            ("check_in", "", "flight"),
            ("query", "", "sql"),
            ("update_search_index", "", ""),
            ("transfer_to_account", "", "amount"),
        ] {
            assert_eq!(guess(changing), (changing.0.to_owned(), Effect::Changes));
        }
    }
}
