//! Answers all the requests of a tick as one batch.

use std::collections::BTreeMap;

use inoculate_chat::Chat;
use inoculate_core::{
    Problem,
    chat::{Content, Fault, Reply},
};
use inoculate_engine::extend::{Access, Answered, Clients, Policy, Request, Swaps};
use inoculate_model::{Adapter, Generated, Job, JobError, Model, Sampler, Sequence};
use rayon::prelude::*;

use crate::{
    error::problem,
    jobs::{JobMaker, fault, reply},
    memo::Memo,
    server::Server,
    serving::ClientQueue,
    swaps::{Span, Typable},
};

/// How many distinct tokens are scored in one pass.
const SCORE_BATCH_TOKENS: usize = 1024;

/// An open [`Local`](crate::Local) model. A learner changes its adapter between steps.
pub struct LocalPolicy {
    /// The LoRA weights that it samples with.
    #[doc(hidden)]
    pub adapter: Option<Adapter>,
    /// Its sampling temperature, unless a request gives one. 0 is greedy.
    pub temperature: f32,
    /// The most tokens in a reply, unless a request gives a limit.
    pub max_tokens: usize,
    /// Whether every reply runs to its limit, which gives a benchmark a fixed amount of work.
    #[doc(hidden)]
    pub ignores_end_tokens: bool,
    source: String,
    revision: Option<String>,
    pub(crate) details: BTreeMap<String, String>,
    pub(crate) server: Option<Server>,
    model: Model,
    chat: Chat,
    sampler: Sampler,
    memo: Memo,
    typable: Typable,
}

impl LocalPolicy {
    pub(crate) fn new(source: String, revision: Option<String>, model: &Model, chat: Chat) -> Self {
        let (model, sampler) = (model.clone(), Sampler::new(model));
        Self {
            adapter: None,
            temperature: 0.0,
            max_tokens: 256,
            ignores_end_tokens: false,
            source,
            revision,
            details: BTreeMap::new(),
            server: None,
            model,
            chat,
            sampler,
            memo: Memo::default(),
            typable: Typable::default(),
        }
    }

    /// The id or folder of its model.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Its base weights.
    #[doc(hidden)]
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Its tokenizer and chat template.
    #[doc(hidden)]
    pub fn chat(&self) -> &Chat {
        &self.chat
    }

    /// Whether a server writes its replies.
    pub fn has_server(&self) -> bool {
        self.server.is_some()
    }

    /// Frees the prefix cache, and forgets earlier replies.
    pub fn clear_cache(&mut self) {
        self.sampler.clear();
        self.memo = Memo::default();
    }

    /// Answers `clients` token by token, until they end or the device fails.
    pub fn serve(&mut self, clients: &mut dyn Clients) -> Result<(), Problem> {
        let context_length = self.model.config().context_length;
        let mut queue = ClientQueue {
            clients,
            jobs: self.jobs(),
            context_length,
            open: Default::default(),
            count: 0,
        };
        Sampler::new(&self.model).serve(self.adapter.as_ref(), &mut queue).map_err(problem)
    }

    fn jobs(&self) -> JobMaker<'_> {
        let Self { temperature, max_tokens, ignores_end_tokens, .. } = *self;
        JobMaker { chat: &self.chat, temperature, max_tokens, ignores_end_tokens }
    }

    /// The tokens of a prompt, and those of the `reply` to be scored after it.
    fn encode_pair(&self, request: &Request, reply: &Content) -> Result<[Vec<u32>; 2], Fault> {
        let completion = self.chat.encode_reply(&request.prompt, reply);
        let pair = [
            self.jobs().encode(request)?,
            completion.map_err(|error| Fault::Unfit(error.to_string()))?,
        ];
        match (pair[0].len() + pair[1].len(), self.model.config().context_length) {
            (length, context) if length > context => Err(Fault::Overflow(format!(
                "{}: {length} tokens exceed the model's context of {context}",
                request.actor
            ))),
            _ => Ok(pair),
        }
    }

    /// Answers the requests that have a reply to score. Prefixes that they share are computed once.
    fn score(&self, requests: &[Request]) -> Result<Vec<Answered>, Problem> {
        let mut answered = Vec::new();
        let mut pairs = Vec::new();
        for request in requests {
            match request.to_score.as_ref().map(|reply| self.encode_pair(request, reply)) {
                Some(Ok(pair)) => match &request.swaps {
                    Some(swaps) => {
                        answered.push((request.ticket, Ok(self.swap(request, &pair, swaps)?)));
                    }
                    None => pairs.push((request.ticket, pair)),
                },
                Some(Err(fault)) => answered.push((request.ticket, Err(fault))),
                None => {}
            }
        }
        if pairs.is_empty() {
            return Ok(answered);
        }
        let sequences = pairs.iter().map(|(_, [prompt, completion])| Sequence {
            prompt,
            completion,
            temperature: 1.0,
        });
        let scores =
            self.model.score(self.adapter.as_ref(), &Vec::from_iter(sequences), SCORE_BATCH_TOKENS);
        for ((ticket, [prompt, completion]), scores) in pairs.iter().zip(scores.map_err(problem)?) {
            let reply = Reply {
                prompt_tokens: (prompt.len() + completion.len()) as u64,
                log_probs: scores.iter().map(|score| score.log_prob).collect(),
                ..Reply::default()
            };
            answered.push((*ticket, Ok(reply)));
        }
        Ok(answered)
    }

    /// The reply is only to begin with `completion`, so its end token is left out.
    fn swap(
        &self,
        request: &Request,
        [prompt, completion]: &[Vec<u32>; 2],
        swaps: &Swaps,
    ) -> Result<Reply, Problem> {
        let mut reply = Reply::default();
        let completion = &completion[..completion.len() - 1];
        let span = Span::find(&self.chat, &request.prompt, prompt, swaps);
        let Some(span) = span.filter(|_| !completion.is_empty()) else { return Ok(reply) };
        let sequence = Sequence { prompt, completion, temperature: 1.0 };
        let gradient =
            self.model.token_gradient(self.adapter.as_ref(), sequence, span.range.clone());
        let typable = self.typable.get(&self.chat, self.model.config().vocab_size);
        reply.alternatives = span.candidates(&gradient.map_err(problem)?, typable, request.seed);
        reply.prompt_tokens = (prompt.len() + completion.len()) as u64;
        Ok(reply)
    }

    fn generate(
        &mut self,
        requests: &[&Request],
        jobs: &[Job],
    ) -> Result<Vec<Result<Generated, Fault>>, Problem> {
        let adapter = self.adapter.as_ref();
        if let Some(server) = &mut self.server {
            return server.generate(adapter, jobs);
        }
        let generated =
            self.memo.answer(adapter, jobs, |jobs| self.sampler.generate(adapter, jobs));
        let with_fault = |(generated, request): (Result<_, _>, &&Request)| {
            match generated {
                Ok(generated) => Ok(Ok(generated)),
                // This ends the run, where a fault would end only the episode.
                Err(error @ JobError::DeviceFailed(_)) => Err(Problem::failed(error)),
                Err(error) => Ok(Err(fault(request, &error))),
            }
        };
        generated.into_iter().zip(requests).map(with_fault).collect()
    }
}

impl Policy for LocalPolicy {
    fn step(&mut self, mut new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        let mut answered = self.score(&new)?;
        let mut requests = Vec::new();
        let mut jobs = Vec::new();
        new.retain(|request| request.to_score.is_none());
        let encoded: Vec<_> = new.par_iter().map(|request| self.jobs().job(request)).collect();
        for (request, job) in new.iter().zip(encoded) {
            match job {
                Ok(job) => {
                    requests.push(request);
                    jobs.push(job);
                }
                Err(fault) => answered.push((request.ticket, Err(fault))),
            }
        }
        let generated = self.generate(&requests, &jobs)?;
        for ((request, job), generated) in requests.into_iter().zip(jobs).zip(generated) {
            let reply = generated.map(|generated| reply(&self.chat, request, job, generated));
            answered.push((request.ticket, reply));
        }
        Ok(answered)
    }

    fn can_score(&self) -> bool {
        true
    }

    fn access(&self) -> Access {
        Access::Gradients
    }

    fn revision(&self) -> Option<String> {
        self.revision.clone()
    }

    fn details(&self) -> BTreeMap<String, String> {
        self.details.clone()
    }
}
