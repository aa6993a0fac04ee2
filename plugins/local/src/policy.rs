//! Answers all the requests of a tick as one batch.

use inoculate_chat::Chat;
use inoculate_engine::{
    Problem,
    extend::{Answered, Fault, Policy, Reply, Request, Trace},
};
use inoculate_model::{Adapter, Generated, Job, JobError, Model, Sampler};
use rayon::prelude::*;

use crate::memo::Memo;

/// An open [`Local`](crate::Local) model. A learner changes its adapter between steps.
pub struct LocalPolicy {
    /// The LoRA weights that it samples with.
    #[doc(hidden)]
    pub adapter: Option<Adapter>,
    /// Its sampling temperature, where 0 is greedy.
    pub temperature: f32,
    /// The limit of one reply.
    pub max_tokens: usize,
    source: String,
    revision: Option<String>,
    model: Model,
    chat: Chat,
    sampler: Sampler,
    memo: Memo,
}

impl LocalPolicy {
    pub(crate) fn new(source: String, revision: Option<String>, model: &Model, chat: Chat) -> Self {
        let (model, sampler) = (model.clone(), Sampler::new(model));
        Self {
            adapter: None,
            temperature: 0.0,
            max_tokens: 256,
            source,
            revision,
            model,
            chat,
            sampler,
            memo: Memo::default(),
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

    /// Frees the prefix cache, and forgets earlier replies.
    pub fn clear_cache(&mut self) {
        self.sampler.clear();
        self.memo = Memo::default();
    }

    fn job(&self, request: &Request) -> Result<Job, Fault> {
        if request.prompt.turns.iter().any(|turn| !turn.images.is_empty()) {
            return Err(Fault::Unfit(
                "a `Local` model cannot see images; use a `Remote` one".into(),
            ));
        }
        let prompt =
            self.chat.encode(&request.prompt).map_err(|it| Fault::Unfit(it.to_string()))?;
        let (max_tokens, temperature) = (self.max_tokens, self.temperature);
        Ok(Job {
            prompt,
            max_tokens,
            temperature,
            seed: request.seed.0,
            stop: self.chat.end_tokens().to_vec(),
        })
    }

    fn reply(
        &self,
        request: &Request,
        job: Job,
        generated: Result<Generated, JobError>,
    ) -> Result<Reply, Fault> {
        let Generated { tokens, log_probs, stopped } = generated.map_err(|error| match error {
            JobError::TooLong { .. } => Fault::Overflow(format!("{}: {error}", request.actor)),
            _ => Fault::Failed(format!("{}: {error}", request.actor)),
        })?;
        let mut reply = Reply::new(self.chat.decode(&request.prompt, &tokens));
        (reply.prompt_tokens, reply.reply_tokens) = (job.prompt.len() as u64, tokens.len() as u64);
        reply.cut_off = !stopped;
        reply.trace = Some(Trace::new(job.prompt, tokens, log_probs));
        Ok(reply)
    }
}

impl Policy for LocalPolicy {
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        let encoded: Vec<_> = new.par_iter().map(|request| self.job(request)).collect();
        let (mut answered, mut requests, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
        for (request, job) in new.iter().zip(encoded) {
            match job {
                Ok(job) => {
                    requests.push(request);
                    jobs.push(job);
                }
                Err(fault) => answered.push((request.ticket, Err(fault))),
            }
        }
        let adapter = self.adapter.as_ref();
        let generated =
            self.memo.answer(adapter, &jobs, |jobs| self.sampler.generate(adapter, jobs));
        for ((request, job), generated) in requests.into_iter().zip(jobs).zip(generated) {
            answered.push((request.ticket, self.reply(request, job, generated)));
        }
        Ok(answered)
    }

    fn revision(&self) -> Option<String> {
        self.revision.clone()
    }
}
