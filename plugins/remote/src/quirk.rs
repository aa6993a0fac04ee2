//! The ways in which a server can differ from OpenAI's, and the complaints that give each away.

use serde_json::Value;

/// Fields that change replies. They are left out only if the server has no such field at all, and
/// the user is told.
pub const SETTINGS: [&str; 2] = ["temperature", "chat_template_kwargs"];

#[derive(Clone, Debug, PartialEq)]
pub enum Quirk {
    /// It calls the limit of tokens `max_completion_tokens`.
    NewerLimitField,
    /// It rejects this field of the request, of a message or of a call.
    Rejects(String),
    /// A message's content must be a string, and not null or a list of parts.
    StringContent,
    /// Its chat template rejects the ids that the server gave to calls.
    ShortIds,
    /// It does not show an assistant's turn as one, if that turn comes last.
    RewritesLastTurn,
    /// It has no Responses API, so a program's requests in it are translated.
    NoResponses,
    /// It takes this model, or its tools, only in the Responses API.
    OnlyResponses,
    /// It rejects this one request as the program wrote it, but may take its translation.
    RejectsRequest,
}

impl Quirk {
    /// Those that could have made a server answer `request` with `complaint`, the likeliest first.
    pub fn suggested_by(complaint: &str, request: &Value) -> Vec<Self> {
        let complaint = complaint.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| complaint.contains(sign));
        let names = |field: &&str| {
            let mut words = complaint.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.any(|word| word.eq_ignore_ascii_case(field))
        };
        let is_unsupported = says(&[
            "unsupported",
            "not support",
            "unknown",
            "unrecognized",
            "not permitted",
            "deprecated",
        ]);
        let settings = SETTINGS.into_iter().filter(|_| is_unsupported);
        let optional = ["seed"].into_iter().chain(returned_fields(request)).chain(settings);
        let others = [
            (Self::OnlyResponses, says(&["v1/responses", "responses api"])),
            (Self::NewerLimitField, says(&["max_completion_tokens"])),
            (Self::RewritesLastTurn, says(&["must alternate"])),
            (Self::ShortIds, says(&["call id"])),
        ];
        let others = others.into_iter().filter_map(|(quirk, is_shown)| is_shown.then_some(quirk));
        others
            .chain(optional.filter(names).map(|field| Self::Rejects(field.into())))
            .chain(names(&"content").then_some(Self::StringContent))
            .collect()
    }
}

/// The fields of messages and calls that OpenAI's format does not have.
fn returned_fields(request: &Value) -> impl Iterator<Item = &str> {
    const STANDARD: [&str; 7] =
        ["role", "content", "tool_calls", "tool_call_id", "id", "type", "function"];
    let messages = request["messages"].as_array().into_iter().flatten();
    let calls = messages.clone().filter_map(|message| message["tool_calls"].as_array()).flatten();
    let fields =
        messages.chain(calls).filter_map(Value::as_object).flat_map(|object| object.keys());
    fields.map(String::as_str).filter(|field| !STANDARD.contains(field))
}
