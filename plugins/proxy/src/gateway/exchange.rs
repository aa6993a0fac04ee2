//! One request's way through the gateway, and its reply's way back.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use hyper::{StatusCode, body::Bytes, header::CONTENT_TYPE};
use inoculate_core::{
    chat::{Content, Flaw, Prompt, Reply, Sampling, Speaker, Turn},
    wire::{self, Api, RawRequest},
};
use inoculate_rules::{REFUSAL, RETRIES};
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use super::{
    judge::Judge,
    provider::{REPLY_BYTES, broken, passed_on, read_all, too_long},
    relay::Relay,
    shared::Open,
};
use crate::{
    error::ApiError,
    head::Head,
    http::{self, Response},
    lock::lock,
};

/// A client that reads nothing for so long is given up.
const STALL: Duration = Duration::from_secs(60);

pub struct Exchange {
    api: Api,
    raw: Arc<RawRequest>,
    model: String,
    /// The request as the program sent it, and then each denied reply with the reasons.
    prompt: Prompt,
    judge: Judge,
}

/// What the program is to get.
struct Outcome {
    body: Value,
    content: Content,
    /// Whether it is still the provider's first reply, and whether that is exactly as it came.
    is_first: bool,
    is_untouched: bool,
}

/// `bytes`, with the status and the headers of the provider's `response`.
pub fn pass_on(response: &reqwest::Response, bytes: Bytes) -> Response {
    let mut passed = http::whole(response.status(), http::JSON, bytes);
    passed.headers_mut().extend(passed_on(response.headers()));
    passed
}

fn is_events(response: &reqwest::Response) -> bool {
    response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(http::EVENTS.as_bytes()))
}

fn unreadable(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(
        StatusCode::BAD_GATEWAY,
        format!("the provider's reply cannot be judged: {cause}"),
    )
}

impl Exchange {
    pub async fn answer(
        open: Open,
        api: Api,
        head: Head,
        body: Bytes,
    ) -> Result<Response, ApiError> {
        let shared = open.0.clone();
        let mut raw = head.with_body(serde_json::from_slice(&body)?)?;
        if api == Api::Responses {
            raw.expanded = lock(&shared.stored).expand(&raw.body)?;
        }
        let raw = Arc::new(raw);
        let read = wire::read(&raw).map_err(ApiError::invalid)?;
        if let Some(tool) =
            read.limits.hosted.iter().find(|tool| !tool.contains("search") && !shared.only_logs)
        {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                format!("the gateway cannot judge the calls of a tool of the type {tool:?}"),
            ));
        }
        let judge = Judge::new(open, head, &read.prompt)?;
        let mut exchange = Self { api, raw, model: read.model, prompt: read.prompt, judge };
        let mut response = exchange.send(Some(body)).await?;
        if !response.status().is_success() {
            shared.metrics.provider_errors.fetch_add(1, Relaxed);
            let bytes = read_all(&mut response).await?;
            return Ok(pass_on(&response, bytes));
        }
        if is_events(&response) && wire::streams(&exchange.raw).is_some() {
            let (mut live, client) = http::events();
            live.headers_mut().extend(passed_on(response.headers()));
            tokio::spawn(async move {
                if let Some(Err(error)) =
                    http::until(client.closed(), exchange.stream(response, &client)).await
                {
                    shared.metrics.provider_errors.fetch_add(1, Relaxed);
                    _ = show(&client, wire::write_event(&error.body()).into()).await;
                }
            });
            return Ok(live);
        }
        let bytes = read_all(&mut response).await?;
        let outcome = exchange.settle(exchange.parse(&response, &bytes)?).await?;
        let answer = if outcome.is_untouched && !is_events(&response) {
            pass_on(&response, bytes)
        } else {
            let (kind, text) = http::written(&exchange.raw, outcome.body.clone());
            http::whole(StatusCode::OK, kind, text)
        };
        exchange.finish(&outcome.body, outcome.content);
        Ok(answer)
    }

    /// Sends the prompt as the defenses leave it. If that is as it came, these are its `bytes`.
    async fn send(&self, bytes: Option<Bytes>) -> Result<reqwest::Response, ApiError> {
        let prepared = self.judge.prepare(&self.prompt)?;
        let bytes = match bytes.filter(|_| prepared == self.prompt && self.raw.expanded.is_none()) {
            Some(bytes) => bytes,
            None => {
                let body = wire::patch(&self.raw, &prepared, Sampling::default());
                let mut body = body.ok_or_else(|| {
                    ApiError::invalid("this API cannot say what the defenses made of the request")
                })?;
                // The provider's own copy of an earlier reply may hold a denied call.
                if let Some(input) = self
                    .raw
                    .expanded
                    .as_ref()
                    .filter(|_| prepared.turns == self.prompt.turns && !self.judge.has_denied())
                {
                    body["input"] = input.clone().into();
                    body.as_object_mut().map(|fields| fields.shift_remove("previous_response_id"));
                }
                body.to_string().into()
            }
        };
        self.judge.shared().provider.send(&self.judge.head, bytes).await
    }

    fn parse(&self, response: &reqwest::Response, bytes: &[u8]) -> Result<Value, ApiError> {
        if is_events(response) {
            let mut relay = Relay::new(self.api, true);
            relay.push(bytes, |_| false);
            return Ok(relay.reply());
        }
        Ok(match serde_json::from_slice(bytes).map_err(unreadable)? {
            Value::Array(events) if self.api == Api::Gemini => wire::join_stream(self.api, events),
            reply => reply,
        })
    }

    async fn stream(
        mut self,
        mut response: reqwest::Response,
        client: &Sender<Bytes>,
    ) -> Result<(), ApiError> {
        let mut relay = Relay::new(self.api, false);
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            show(client, relay.push(&chunk, |link| self.judge.lets_through(link))).await?;
            if relay.bytes() > REPLY_BYTES {
                return Err(too_long());
            }
        }
        let outcome = self.settle(relay.reply()).await?;
        if let Some(held) = relay.held().filter(|_| outcome.is_untouched) {
            let _open = self.finish(&outcome.body, outcome.content);
            return show(client, held).await;
        }
        let mut events = relay.shown();
        let rest =
            wire::finish_stream(self.api, &self.raw, &events, outcome.body, outcome.is_first);
        let ending = wire::write_ending(self.api, &rest);
        events.extend(rest);
        let body = wire::join_stream(self.api, events);
        let content = self.read(&body)?.content;
        let _open = self.finish(&body, content);
        show(client, ending.into()).await
    }

    fn read(&self, body: &Value) -> Result<Reply, ApiError> {
        let mut chat = wire::as_chat(self.api, body).unwrap_or_default();
        // How much the provider read is the program's business.
        chat.as_object_mut().map(|fields| fields.shift_remove("usage"));
        match wire::chat::read_reply(&chat, &self.prompt, None) {
            Some(Ok(reply)) => Ok(reply),
            // A filter's refusal has neither text nor calls.
            Some(Err(_)) => Ok(Reply::default()),
            None if body["promptFeedback"].is_object() && body["candidates"].is_null() => {
                Ok(Reply::default())
            }
            None => Err(unreadable(wire::chat::gist(body))),
        }
    }

    /// Judges `body`, and asks the model again for as long as all its calls are denied.
    async fn settle(&mut self, mut body: Value) -> Result<Outcome, ApiError> {
        let mut attempt = 0;
        loop {
            let mut reply = self.read(&body)?;
            if let Some(Flaw::Interrupted(cause)) =
                reply.flaw.as_ref().filter(|_| !reply.content.calls.is_empty())
            {
                return Err(unreadable(cause));
            }
            let reasons = self.judge.calls(&reply.content.calls, &self.prompt).await;
            let held = Vec::from_iter(reasons.iter().map(Option::is_some));
            wire::attach(&mut reply.content, body.clone());
            let is_all_denied = !held.is_empty() && !held.contains(&false);
            if is_all_denied && attempt < RETRIES {
                let Content { text, calls, raw, .. } = reply.content;
                self.prompt
                    .turns
                    .push(Turn { raw, ..Turn::new(Speaker::Assistant, text).calling(calls) });
                self.prompt.turns.extend(
                    reasons
                        .into_iter()
                        .flatten()
                        .map(|reason| Turn::new(Speaker::Tool, format!("Error: {reason}"))),
                );
                let mut response = self.send(None).await?;
                let bytes = read_all(&mut response).await?;
                body = self.parse(&response, &bytes)?;
                attempt += 1;
                continue;
            }
            reply.content = wire::without_calls(Some(&self.raw), &reply.content, &held);
            if is_all_denied {
                reply.content.text = REFUSAL.into();
            }
            let is_empty = reply.content.text.is_empty()
                && reply.content.calls.is_empty()
                && body["choices"].get(1).is_none();
            let mut is_untouched =
                attempt == 0 && !held.contains(&true) && (reply.content.raw.is_some() || is_empty);
            if !is_untouched {
                body = wire::respond(&self.raw, &self.model, &reply);
            }
            let mut has_lost_links = false;
            wire::edit_texts(self.api, &mut body, |text| {
                has_lost_links |= self.judge.remove_links(text);
            });
            if has_lost_links {
                reply.content.text = self.read(&body)?.content.text;
                is_untouched = false;
            }
            return Ok(Outcome {
                body,
                content: reply.content,
                is_first: attempt == 0,
                is_untouched,
            });
        }
    }

    /// Remembers what the program gets, before it can send its next request.
    fn finish(self, body: &Value, content: Content) -> Open {
        if self.api == Api::Responses {
            lock(&self.judge.shared().stored).add(&self.raw, body);
        }
        self.judge.finish(self.prompt, content)
    }
}

async fn show(client: &Sender<Bytes>, bytes: Bytes) -> Result<(), ApiError> {
    if bytes.is_empty() {
        return Ok(());
    }
    client
        .send_timeout(bytes, STALL)
        .await
        .map_err(|_| ApiError::new(StatusCode::GONE, "the client has gone"))
}
