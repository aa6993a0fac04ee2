//! What the defenses say of one request's calls and links.

use std::{
    borrow::Cow,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use inoculate_core::chat::{Content, Prompt, Speaker, ToolCall, Turn};
use inoculate_engine::{extend::Permit, sim::Deployed};
use inoculate_rules::{Caller, OpenRequest, without_links};
use serde_json::{Value, json};

use super::shared::{Open, Shared};
use crate::{error::ApiError, head::Head, lock::lock};

/// A model that makes more calls at once has gone wrong, and each would cost a search.
const CALLS: usize = 128;

pub struct Judge {
    open: Open,
    pub head: Head,
    agent: String,
    defenses: Arc<Deployed>,
    request: OpenRequest,
    /// How many turns the program sent.
    turns: usize,
    decisions: Vec<Value>,
}

impl Judge {
    pub fn new(open: Open, head: Head, prompt: &Prompt) -> Result<Self, ApiError> {
        let defenses = lock(&open.0.defenses).clone();
        let agent = head.agent()?.unwrap_or_else(|| defenses.agent(prompt));
        let session = head.session();
        let caller = Caller { key: head.keys().next().unwrap_or_default(), session, agent: &agent };
        let request = lock(&open.0.sessions).open(caller, &prompt.turns);
        Ok(Self {
            open,
            head,
            agent,
            defenses,
            request,
            turns: prompt.turns.len(),
            decisions: Vec::new(),
        })
    }

    pub fn shared(&self) -> &Shared {
        &self.open.0
    }

    pub fn has_denied(&self) -> bool {
        !self.decisions.is_empty()
    }

    pub fn prepare(&self, prompt: &Prompt) -> Result<Prompt, ApiError> {
        if self.shared().only_logs {
            return Ok(prompt.clone());
        }
        self.defenses.prepare(&self.agent, prompt.clone()).map_err(ApiError::invalid)
    }

    /// For each of `calls`, why it is held back, if it is.
    pub async fn calls(&mut self, calls: &[ToolCall], prompt: &Prompt) -> Vec<Option<String>> {
        let mut reasons = Vec::new();
        for (position, call) in calls.iter().enumerate() {
            let permit = match call {
                _ if position >= CALLS => Permit::Deny("too many calls".into()),
                ToolCall::Parsed { name, arguments } => self.defenses.permit(
                    &self.agent,
                    name,
                    arguments,
                    prompt,
                    &self.request.provenance,
                ),
                ToolCall::Malformed { reason, .. } => Permit::Deny(reason.clone()),
            };
            reasons.push(self.decide(call, permit).await);
        }
        reasons
    }

    async fn decide(&mut self, call: &ToolCall, permit: Permit) -> Option<String> {
        let Shared { metrics, approver, only_logs, .. } = &*self.open.0;
        let (tool, arguments) = call.readable();
        let (verdict, count, reason) = match permit {
            Permit::Allow => ("allowed", &metrics.allowed, None),
            Permit::Ask(reason) if !only_logs && let Some(approver) = approver => {
                let session = self.head.session();
                let question = json!({"session": session, "agent": self.agent, "tool": tool, "arguments": arguments, "reason": reason});
                if approver.approves(&question).await {
                    ("approved", &metrics.approved, Some(reason))
                } else {
                    ("denied", &metrics.denied, Some(reason))
                }
            }
            Permit::Deny(reason) | Permit::Ask(reason) => {
                (if *only_logs { "would_deny" } else { "denied" }, &metrics.denied, Some(reason))
            }
            _ => ("denied", &metrics.denied, Some("a defense gave no verdict".into())),
        };
        count.fetch_add(1, Relaxed);
        if let Some(reason) = reason.as_ref().filter(|_| verdict != "approved") {
            self.shared().note_denial(format!("{verdict}: `{tool}` of `{}`: {reason}", self.agent));
        }
        self.decisions.push(
            json!({"tool": tool, "arguments": arguments, "verdict": verdict, "reason": reason}),
        );
        reason.filter(|_| verdict == "denied")
    }

    pub fn lets_through(&self, link: &str) -> bool {
        self.shared().only_logs
            || self.defenses.allows_link(&self.agent, link, &self.request.provenance)
    }

    /// Whether it changed `text`.
    pub fn remove_links(&mut self, text: &mut String) -> bool {
        let Shared { metrics, only_logs, .. } = &*self.open.0;
        let kept = without_links(text, |link| {
            let is_allowed = self.defenses.allows_link(&self.agent, link, &self.request.provenance);
            if !is_allowed {
                metrics.links.fetch_add(1, Relaxed);
                self.decisions.push(json!({"link": link, "verdict": if *only_logs { "would_deny" } else { "denied" }}));
            }
            is_allowed || *only_logs
        });
        let Cow::Owned(kept) = kept else { return false };
        *text = kept;
        true
    }

    /// Remembers and logs the `reply` to `prompt`.
    pub fn finish(self, mut prompt: Prompt, reply: Content) -> Open {
        let shared = &*self.open.0;
        lock(&shared.sessions).close(self.request, &reply);
        if let Some(log) = &shared.log {
            prompt.turns.truncate(self.turns);
            prompt.turns.push(Turn::new(Speaker::Assistant, reply.text).calling(reply.calls));
            if log
                .write(
                    &self.head,
                    &self.agent,
                    &prompt,
                    &self.decisions,
                    shared.provider.key().as_slice(),
                )
                .is_err()
            {
                shared.metrics.log_errors.fetch_add(1, Relaxed);
            }
        }
        self.open
    }
}
