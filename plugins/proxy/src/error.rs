//! Why a request is refused.

use hyper::StatusCode;
use inoculate_core::chat::Fault;
use serde_json::{Value, json};

#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    code: Option<&'static str>,
    message: String,
    /// Whether the engine saw the request, and so knows that it failed.
    pub is_known_to_engine: bool,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, code: None, message: message.to_string(), is_known_to_engine: false }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// `cause` is what the endpoint said, if it was asked.
    pub fn no_route(route: &str, cause: &str) -> Self {
        let message = format!("inoculate's model cannot answer {route}. {cause}");
        Self { is_known_to_engine: true, ..Self::new(StatusCode::NOT_FOUND, message.trim_end()) }
    }

    pub fn unauthorized() -> Self {
        let error = Self::new(StatusCode::UNAUTHORIZED, "the API key is missing, wrong or expired");
        Self { code: Some("invalid_api_key"), ..error }
    }

    /// In a shape that OpenAI's clients and Anthropic's can both read.
    pub fn body(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let error =
            json!({"type": kind, "message": self.message, "code": self.code, "param": null});
        json!({"type": "error", "error": error})
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message[..self.message.floor_char_boundary(300)])
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(format!("the request cannot be read: {error}"))
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Overflow(_) => {
                Self { code: Some("context_length_exceeded"), ..Self::invalid(fault) }
            }
            Fault::Unfit(_) | Fault::Filtered(_) => Self::invalid(fault),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, fault),
        }
    }
}
