//! The responses that a later request in the Responses API may name by their ids.

use std::collections::VecDeque;

use inoculate_core::wire::RawRequest;
use serde_json::{Value, json};

use crate::error::ApiError;

const BYTES: usize = 32 << 20;
const RESPONSES: usize = 16_384;

/// Newest first.
#[derive(Default)]
pub struct StoredResponses {
    responses: VecDeque<Response>,
    bytes: usize,
}

struct Response {
    id: Value,
    /// The response that it went on from.
    previous: Value,
    /// Its own input, and then its output.
    items: Vec<Value>,
    bytes: usize,
}

fn is_reference(item: &Value) -> bool {
    item["type"] == "item_reference"
        || item.as_object().is_some_and(|own| own.len() == 1 && own.contains_key("id"))
}

impl StoredResponses {
    /// The whole input of `body`, if it names anything by an id.
    pub fn expand(&self, body: &Value) -> Result<Option<Vec<Value>>, ApiError> {
        let mut previous = &body["previous_response_id"];
        if previous.is_null()
            && !body["input"].as_array().is_some_and(|items| items.iter().any(is_reference))
        {
            return Ok(None);
        }
        let mut parts = vec![self.own_input(body)?];
        let mut older = self.responses.iter();
        while !previous.is_null() {
            let unknown =
                || ApiError::invalid(format!("no response with the id {previous} is stored"));
            let response = older.find(|own| own.id == *previous).ok_or_else(unknown)?;
            parts.push(response.items.clone());
            previous = &response.previous;
        }
        Ok(Some(parts.into_iter().rev().flatten().collect()))
    }

    fn own_input(&self, body: &Value) -> Result<Vec<Value>, ApiError> {
        let resolve = |item: &Value| {
            let mut known = self.responses.iter().flat_map(|response| response.items.iter().rev());
            let found = if is_reference(item) {
                known.find(|own| own["id"] == item["id"])
            } else {
                Some(item)
            };
            found.cloned().ok_or_else(|| {
                ApiError::invalid(format!("no item with the id {} is stored", item["id"]))
            })
        };
        match &body["input"] {
            Value::Array(items) => items.iter().map(resolve).collect(),
            Value::Null => Ok(Vec::new()),
            text => Ok(vec![json!({"role": "user", "content": text})]),
        }
    }

    pub fn add(&mut self, RawRequest { body, .. }: &RawRequest, response: &Value) {
        if body["store"] == false {
            return;
        }
        let mut items = self.own_input(body).unwrap_or_default();
        items.extend(response["output"].as_array().into_iter().flatten().cloned());
        let id = response["id"].clone();
        let previous = body["previous_response_id"].clone();
        let bytes = items.iter().map(|item| item.to_string().len()).sum();
        self.bytes += bytes;
        self.responses.push_front(Response { id, previous, items, bytes });
        while self.responses.len() > RESPONSES || self.bytes > BYTES && self.responses.len() > 1 {
            self.bytes -= self.responses.pop_back().map_or(0, |oldest| oldest.bytes);
        }
    }
}
