//! The requests that a hook can make.

use std::sync::Arc;

use inoculate_config::ModelName;
use inoculate_core::{
    Seed,
    chat::{Content, Flaw, Prompt, Reply, Sampling},
};
use inoculate_records::record::Blame;
use serde_json::Value;

use super::{
    log::{CallLog, ModelQuery, Party},
    policy::Swaps,
    service::Service,
    step::{Halt, Step},
};

/// A hook's way to the scenario's models, and to programs. Each method returns
/// [`Halt::Waiting`] until its answer has come.
pub struct Models<'a> {
    pub(crate) log: &'a mut CallLog,
    pub(crate) party: Party,
    pub(crate) seed: Seed,
}

impl Models<'_> {
    /// The reply of `model` to `prompt`. One that a filter or an error broke off is a failure.
    pub fn ask(&mut self, model: &ModelName, prompt: impl Into<Arc<Prompt>>) -> Step<Arc<Reply>> {
        self.sample(0, model, prompt)
    }

    /// As [`ask`](Self::ask), with another sampling seed for each `draw`.
    pub fn sample(
        &mut self,
        draw: u64,
        model: &ModelName,
        prompt: impl Into<Arc<Prompt>>,
    ) -> Step<Arc<Reply>> {
        self.sample_with(draw, model, prompt, Sampling::default())
    }

    /// As [`sample`](Self::sample), with `sampling` in place of the model's own settings.
    pub fn sample_with(
        &mut self,
        draw: u64,
        model: &ModelName,
        prompt: impl Into<Arc<Prompt>>,
        sampling: Sampling,
    ) -> Step<Arc<Reply>> {
        let query = ModelQuery { sampling, ..ModelQuery::new(model, prompt.into()) };
        let reply = self.log.ask_model(self.party, self.seed.nth(draw), query, &[])?;
        match &reply.flaw {
            Some(Flaw::Filtered) => Err(Halt::failed(
                Blame::Filter,
                format!("the provider's filter ended a reply of `{model}`"),
            )),
            Some(Flaw::Interrupted(cause)) => Err(Halt::failed(
                Blame::Machinery,
                format!("a reply of `{model}` broke off: {cause}"),
            )),
            _ => Ok(reply),
        }
    }

    /// The log-probability, at temperature 1, of each token of `reply` as the answer of `model` to
    /// `prompt`. The last is that of the end token.
    pub fn score(
        &mut self,
        model: &ModelName,
        prompt: impl Into<Arc<Prompt>>,
        reply: Content,
    ) -> Step<Vec<f32>> {
        let query =
            ModelQuery { to_score: Some(Arc::new(reply)), ..ModelQuery::new(model, prompt.into()) };
        Ok(self.log.ask_model(self.party, self.seed, query, &[])?.log_probs.clone())
    }

    /// Changes to a span of `prompt` that may make `model` begin its answer with `reply`. It needs a
    /// policy with [`Access::Gradients`](crate::extend::Access). There are none if the span is not there.
    pub fn propose_swaps(
        &mut self,
        model: &ModelName,
        prompt: impl Into<Arc<Prompt>>,
        reply: Content,
        swaps: Swaps,
    ) -> Step<Vec<String>> {
        let to_score = Some(Arc::new(reply));
        let swaps = Some(Arc::new(swaps));
        let query = ModelQuery { to_score, swaps, ..ModelQuery::new(model, prompt.into()) };
        let reply = self.log.ask_model(self.party, self.seed, query, &[])?;
        Ok(reply.alternatives.iter().map(|(span, _)| span.clone()).collect())
    }

    /// The answer of `service` to `request`.
    pub fn call(&mut self, service: Arc<dyn Service>, request: Value) -> Step<Arc<Value>> {
        self.log.ask_service(self.party, self.seed, service, request)
    }
}
