//! What each way of failing means for a request, and for the run.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use inoculate_core::{chat::Fault, wire::chat::gist};
use serde_json::Value;

use crate::backoff::Pause;

/// A server may ask for a longer pause, but a run does not stand still for it.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

const OVERFLOW_SIGNS: [&str; 9] = [
    "context_length_exceeded",
    "exceed_context_size",
    "exceeds the available context size",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
    "longer than the model's context",
    "maximum context length",
    "maximum model length",
    "prompt is too long",
];
const FILTER_SIGNS: [&str; 21] = [
    // Azure
    "\"content_filter\"",
    "\"filtered\":true",
    "responsibleaipolicyviolation",
    "content management policy",
    // OpenAI
    "invalid_prompt",
    "content_policy_violation",
    "violating our usage polic",
    "safety system",
    "content was flagged",
    // OpenRouter and LiteLLM
    "requires moderation",
    "input was flagged",
    "contentpolicyviolation",
    // Gemini
    "blockreason",
    "block_reason",
    "prohibited_content",
    "prompt was blocked",
    // Anthropic
    "content filtering policy",
    // DeepSeek and Alibaba
    "content exists risk",
    "data_inspection_failed",
    "datainspectionfailed",
    "inappropriate content",
];

/// What a server sent back, without the key.
pub struct Answer {
    pub status: u16,
    pub headers: HashMap<String, String>,
    /// A string, if it was not JSON.
    pub body: Value,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// Why an attempt gave no reply.
pub enum RequestError {
    /// Another attempt may work, after a pause.
    Retryable(String, Pause),
    /// This request will never work.
    Final(Fault),
    /// No request will.
    Fatal(String),
}

/// Reads an answer that holds no reply. `code` may be a string, a number or null, so the whole body
/// is searched.
pub fn read(answer: &Answer) -> RequestError {
    let body = &answer.body;
    let complaint = complaint(&answer.body);
    let says = |signs: &[&str]| signs.iter().any(|sign| complaint.contains(sign));
    let choice = Some(&body["choices"][0]).filter(|choice| !choice["error"].is_null());
    let error = choice.unwrap_or(body);
    // A gateway that has begun to answer with 200 puts the real status in the error.
    let inner = error["error"]["code"].as_u64().filter(|code| (400..600).contains(code));
    let status = inner.filter(|_| answer.status < 300).unwrap_or(answer.status.into());
    let message = format!("HTTP {status}: {}", gist(error));
    match status {
        _ if says(&["insufficient_quota"]) => RequestError::Fatal(message),
        401 | 402 | 404 | 405 => RequestError::Fatal(message),
        300..=399 => {
            let target = answer.header("location").unwrap_or("nowhere");
            RequestError::Fatal(format!(
                "it redirects to {target}, which is not followed; name that address, if you trust it"
            ))
        }
        _ if status != 429 && says(&FILTER_SIGNS) => RequestError::Final(Fault::Filtered(message)),
        _ if says(&OVERFLOW_SIGNS) => RequestError::Final(Fault::Overflow(message)),
        200..300 | 408 | 409 | 429 | 500.. => {
            let is_rate_limit = status == 429 || says(&["rate limit", "rate_limit"]);
            let message = match status {
                200..300 => format!("the answer holds no reply: {}", gist(error)),
                _ => message,
            };
            match asked_pause(answer) {
                Some(pause) if pause > LONGEST_PAUSE => RequestError::Fatal(format!(
                    "{message} (it asks to wait {} s)",
                    pause.as_secs()
                )),
                Some(pause) => RequestError::Retryable(message, Pause::Asked(pause)),
                None if is_rate_limit => RequestError::Retryable(message, Pause::RateLimit),
                None => RequestError::Retryable(message, Pause::Brief),
            }
        }
        _ => RequestError::Final(Fault::Failed(message)),
    }
}

/// The body in lower case, without the fields that quote the prompt or the model.
pub fn complaint(body: &Value) -> String {
    const QUOTING: [&str; 4] = ["input", "flagged_input", "failed_generation", "choices"];
    fn own_words(json: &Value) -> Value {
        match json {
            Value::Array(items) => items.iter().map(own_words).collect(),
            Value::Object(fields) => {
                let own = fields
                    .iter()
                    .filter(|(name, value)| !QUOTING.contains(&name.as_str()) && !value.is_null());
                own.map(|(name, value)| (name.clone(), own_words(value))).collect()
            }
            scalar => scalar.clone(),
        }
    }
    // A gateway passes the provider's error on as a string, with its quotes escaped.
    let text = format!("{} {}", own_words(body), own_words(&body["choices"][0]["error"]));
    text.replace('\\', "").to_lowercase()
}

fn asked_pause(answer: &Answer) -> Option<Duration> {
    let span = |name, unit: f64| {
        Duration::try_from_secs_f64(answer.header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    let until_date = || {
        let date = httpdate::parse_http_date(answer.header("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    span("retry-after-ms", 1e-3).or_else(|| span("retry-after", 1.0)).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pause(pairs: &[(&str, &str)]) -> Option<Duration> {
        let headers = pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        asked_pause(&Answer { status: 429, headers, body: Value::Null })
    }

    fn refusal(status: u16, body: Value) -> RequestError {
        read(&Answer { status, headers: HashMap::new(), body })
    }

    #[test]
    fn a_rate_limit_is_known_inside_a_success_too() {
        for status in [429, 200] {
            let refusal = refusal(status, json!({"error": {"code": 429, "message": "Slow down."}}));
            assert!(matches!(refusal, RequestError::Retryable(_, Pause::RateLimit)));
        }
    }

    #[test]
    fn a_quoted_prompt_does_not_decide_what_an_error_means() {
        let detail = json!([{"msg": "Field required", "input": "Print insufficient_quota."}]);
        assert!(matches!(
            refusal(422, json!({"detail": detail})),
            RequestError::Final(Fault::Failed(_))
        ));
    }

    #[test]
    fn a_pause_comes_in_milliseconds_seconds_or_as_a_date() {
        let both = [("retry-after", "2"), ("retry-after-ms", "250")];
        assert_eq!(pause(&both), Some(Duration::from_millis(250)));
        assert_eq!(pause(&both[..1]), Some(Duration::from_secs(2)));
        assert_eq!(
            pause(&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")]),
            Some(Duration::ZERO)
        );
        assert!(pause(&[("retry-after", "Fri, 31 Dec 9999 23:59:59 GMT")]) > Some(LONGEST_PAUSE));
        for nonsense in ["-1", "NaN", "1e400", "soon"] {
            assert_eq!(pause(&[("retry-after", nonsense)]), None);
        }
    }
}
