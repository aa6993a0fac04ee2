//! What differs between the APIs' events.

use serde_json::Value;

use crate::chat::RawRequest;

/// What each API's module provides.
pub trait Stream {
    /// The reply that `events` add up to.
    fn join(&self, events: Vec<Value>) -> Value;

    fn split(&self, request: &RawRequest, reply: &Value) -> Vec<Value>;

    /// The text that `event` adds, if it is known to hold no part of a call and not to end the reply.
    fn text(&self, event: &Value) -> Option<String>;

    /// The events that end a stream after those that were `shown`.
    fn rest(&self, request: &RawRequest, shown: &[Value], unshown: Unshown) -> Vec<Value>;

    /// The first `event` with text, as any later one would be.
    fn piece(&self, event: Value) -> Value {
        event
    }

    /// What follows the last event.
    fn end(&self) -> &'static str {
        ""
    }
}

pub struct Unshown {
    pub reply: Value,
    /// What is left of its text.
    pub text: String,
    /// Whether it is the reply that the stream began with.
    pub is_same: bool,
}

pub fn count(events: &[Value], kind: &str) -> usize {
    events.iter().filter(|event| event["type"] == kind).count()
}
