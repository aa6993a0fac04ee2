//! Asks a webhook whether a call may go ahead.

use std::time::Duration;

use inoculate_core::Problem;
use reqwest::{Client, Url};
use serde_json::Value;

use super::provider::{client_for, read_all};

/// A person may have to answer.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Approver {
    client: Client,
    url: Url,
}

impl Approver {
    pub fn new(url: &str) -> Result<Self, Problem> {
        client_for("--ask-url", url).map(|(client, url)| Self { client, url })
    }

    /// Only `{"allow": true}` approves.
    pub async fn approves(&self, question: &Value) -> bool {
        let post = self
            .client
            .post(self.url.clone())
            .timeout(PATIENCE)
            .header("content-type", "application/json");
        let Ok(mut response) = post.body(question.to_string()).send().await else { return false };
        let answer = read_all(&mut response)
            .await
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        response.status().is_success() && answer.is_some_and(|answer| answer["allow"] == true)
    }
}
