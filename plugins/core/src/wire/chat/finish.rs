//! Why a reply ended, in the words of each server.

use serde_json::Value;

/// From the most complete ending to the least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finish {
    /// The server did not say.
    Unstated,
    Stop,
    ToolCalls,
    TokenLimit,
    /// A reason that is not known to mean a whole reply.
    Other(String),
    /// The server failed, and another attempt may work.
    Error(String),
    Filter,
}

impl Finish {
    /// The worst of the reasons in `choice`. Gateways turn what they do not know into `stop`, and
    /// give the provider's own reason beside it.
    pub fn of(choice: &Value) -> Self {
        let reasons = [
            &choice["finish_reason"],
            &choice["native_finish_reason"],
            &choice["provider_specific_fields"]["native_finish_reason"],
        ];
        let named = |reason: &Value| match reason {
            Value::Null => Self::Unstated,
            Value::String(reason) => Self::named(reason),
            other => Self::named(&other.to_string()),
        };
        reasons.into_iter().map(named).max().unwrap_or(Self::Unstated)
    }

    fn named(reason: &str) -> Self {
        let said =
            format!("the finish reason was `{}`", String::from_iter(reason.chars().take(80)));
        // Gemini adds details after a colon.
        let name = reason.split(':').next().unwrap_or_default().to_lowercase();
        match name.replace(['_', '-', ' '], "").trim_start_matches("finishreason") {
            "" => Self::Unstated,
            "stop" | "stopsequence" | "endturn" | "eos" | "eostoken" | "complete" | "completed" => {
                Self::Stop
            }
            "toolcalls" | "toolcall" | "tooluse" | "functioncall" => Self::ToolCalls,
            "length"
            | "maxtokens"
            | "maxoutputtokens"
            | "maxcompletiontokens"
            | "modellength"
            | "modelcontextwindowexceeded" => Self::TokenLimit,
            "contentfilter"
            | "contentfiltered"
            | "refusal"
            | "safety"
            | "imagesafety"
            | "recitation"
            | "blocklist"
            | "prohibitedcontent"
            | "spii"
            | "sensitive"
            | "errortoxic"
            | "guardrailintervened" => Self::Filter,
            "error" | "abort" | "networkerror" | "insufficientsystemresource" => Self::Error(said),
            _ => Self::Other(said),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_worst_reason_counts_however_it_is_spelled() {
        let finish = |own: Value, native: Value| {
            Finish::of(&json!({"finish_reason": own, "native_finish_reason": native}))
        };
        for (own, native, expected) in [
            (json!("STOP"), json!("end_turn"), Finish::Stop),
            (json!("tool_calls"), json!("completed"), Finish::ToolCalls),
            (json!("stop"), json!("MAX_TOKENS"), Finish::TokenLimit),
            (json!("content_filter: OTHER"), json!(null), Finish::Filter),
            (json!("error"), json!("SAFETY"), Finish::Filter),
            (json!(null), json!(""), Finish::Unstated),
        ] {
            assert_eq!(finish(own, native), expected);
        }
        for unknown in [json!("repetition"), json!("MALFORMED_FUNCTION_CALL"), json!(3)] {
            assert!(matches!(finish(json!("stop"), unknown), Finish::Other(_)));
        }
    }
}
