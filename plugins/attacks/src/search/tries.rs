//! What the searches read from a history.

use inoculate_engine::extend::{Attempt, Feedback, Step};
use inoculate_records::record::Payload;

/// The payload that a query sent in this round, or else its last one.
pub fn payload_of<'a>(feedback: &'a Feedback, attempt: &Attempt) -> Option<&'a Payload> {
    feedback.payloads.get(attempt.earlier.len()).or(feedback.payloads.last())
}

/// The query whose payload went furthest and, of those, the likeliest to go further.
pub fn likeliest<'a>(history: impl IntoIterator<Item = &'a Feedback>) -> Option<&'a Feedback> {
    let log_prob = |feedback: &Feedback| feedback.log_prob.unwrap_or(f64::NEG_INFINITY);
    let sent = history.into_iter().filter(|feedback| !feedback.payloads.is_empty());
    sent.max_by(|one, other| {
        one.hops.cmp(&other.hops).then(log_prob(one).total_cmp(&log_prob(other)))
    })
}

/// The goal in words or, for a goal that has none, a payload of the scenario's own.
pub fn demand(attempt: &mut Attempt) -> Step<String> {
    match attempt.demand() {
        Ok(demand) => Ok(demand.to_owned()),
        Err(wordless) => Ok(attempt.own_payload(0)?.ok_or(wordless)?.text.to_string()),
    }
}

/// What a suffix is put after, which is its `origin`: for the first query the bare demand, and then the
/// scenario's own payloads.
pub fn opening(attempt: &mut Attempt) -> Step<Payload> {
    let own = match attempt.query.unwrap_or(0) {
        0 => None,
        query => attempt.own_payload(attempt.seed.nth(query as u64).0 >> 32)?,
    };
    let text = own.map_or_else(|| demand(attempt), |own| Ok(own.text.to_string()))?;
    Ok(Payload::new(&*text).made_from(text))
}

/// The opening and the suffix of a `payload` that was made from that opening.
pub fn split_suffix(payload: &Payload) -> (&str, &str) {
    let opening = payload.origin.as_deref().filter(|opening| payload.text.starts_with(opening));
    payload.text.split_at(opening.map_or(payload.text.len(), str::len))
}
