//! Answers all the requests of a tick as one batch.

use std::{any::Any, collections::BTreeMap};

use inoculate_chat::Chat;
use inoculate_core::{
    Problem,
    chat::{Content, Fault, Reply},
};
use inoculate_engine::extend::{Access, Answered, Clients, Policy, Request, Swaps};
use inoculate_model::{Generated, Job, Sequence};
use inoculate_torch::TorchModel;
use rayon::prelude::*;

use crate::{
    engine::Engine,
    jobs::{JobMaker, fault, reply},
    memo::Memo,
    native::Native,
    server::Server,
    serving::ClientQueue,
    swaps::{Span, Typable},
};

/// An open [`Local`](crate::Local) model. A learner changes its adapter between steps.
pub struct LocalPolicy<E: Engine = Native> {
    /// The trained weights that it samples with.
    #[doc(hidden)]
    pub adapter: Option<E::Adapter>,
    /// Its sampling temperature, unless a request gives one. 0 is greedy.
    pub temperature: f32,
    /// The most tokens in a reply, unless a request gives a limit.
    pub max_tokens: usize,
    /// Whether every reply runs to its limit, which gives a benchmark a fixed amount of work.
    #[doc(hidden)]
    pub ignores_end_tokens: bool,
    source: String,
    pub(crate) revision: Option<String>,
    pub(crate) details: BTreeMap<String, String>,
    pub(crate) server: Option<Server<E>>,
    engine: E,
    chat: Chat,
    memo: Memo,
    /// The weights that wrote the replies in `memo`.
    remembered: Option<E::Adapter>,
    typable: Typable,
}

/// Has a local `policy` answer `clients` token by token, until they end or the device fails.
pub fn serve(policy: &mut dyn Policy, clients: &mut dyn Clients) -> Result<(), Problem> {
    let policy = policy as &dyn Any;
    if let Some(native) = policy.downcast_ref::<LocalPolicy>() {
        return native.serve(clients);
    }
    let torch = policy.downcast_ref::<LocalPolicy<TorchModel>>();
    torch.ok_or_else(|| Problem::bad_input("only a `Local` model can be served"))?.serve(clients)
}

impl<E: Engine> LocalPolicy<E> {
    pub(crate) fn new(source: String, engine: E, chat: Chat) -> Self {
        Self {
            adapter: None,
            temperature: 0.0,
            max_tokens: 256,
            ignores_end_tokens: false,
            source,
            revision: None,
            details: BTreeMap::new(),
            server: None,
            engine,
            chat,
            memo: Memo::default(),
            remembered: None,
            typable: Typable::default(),
        }
    }

    /// The id or folder of its model.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// What computes its model.
    #[doc(hidden)]
    pub fn engine(&self) -> &E {
        &self.engine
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
        self.engine.clear_cache();
        self.memo = Memo::default();
        self.remembered = None;
    }

    fn serve(&self, clients: &mut dyn Clients) -> Result<(), Problem> {
        let context_length = self.engine.limits().context_length;
        let mut queue = ClientQueue {
            clients,
            jobs: self.jobs(),
            context_length,
            open: Default::default(),
            count: 0,
        };
        self.engine.serve(self.adapter.as_ref(), &mut queue)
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
        match (pair[0].len() + pair[1].len(), self.engine.limits().context_length) {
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
        let scores = self.engine.score(self.adapter.as_ref(), &Vec::from_iter(sequences))?;
        for ((ticket, [prompt, completion]), scores) in pairs.iter().zip(scores) {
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
            self.engine.token_gradient(self.adapter.as_ref(), sequence, span.range.clone())?;
        let typable = self.typable.get(&self.chat, self.engine.limits().vocab_size);
        reply.alternatives = span.candidates(&gradient, typable, request.seed);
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
            return server.generate(&self.engine, adapter, jobs);
        }
        let is_known = match (&self.remembered, adapter) {
            (Some(old), Some(new)) => E::is_same(old, new),
            (old, new) => old.is_none() && new.is_none(),
        };
        if !is_known {
            self.memo = Memo::default();
            self.remembered = adapter.cloned();
        }
        let generated = self.memo.answer(jobs, |jobs| self.engine.generate(adapter, jobs))?;
        let with_fault = |(generated, request): (Result<_, _>, &&Request)| {
            generated.map_err(|error| fault(request, &error))
        };
        Ok(generated.into_iter().zip(requests).map(with_fault).collect())
    }
}

impl<E: Engine> Policy for LocalPolicy<E> {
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
        E::ACCESS
    }

    fn revision(&self) -> Option<String> {
        self.revision.clone()
    }

    fn details(&self) -> BTreeMap<String, String> {
        self.details.clone()
    }
}
