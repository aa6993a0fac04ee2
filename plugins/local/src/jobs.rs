//! From a request to the sampler's job, and from its tokens to a reply.

use inoculate_chat::Chat;
use inoculate_core::chat::{Fault, Reply, Trace};
use inoculate_engine::extend::Request;
use inoculate_model::{Generated, Job, JobError};

/// A model's own settings, for requests that give none.
#[derive(Clone, Copy)]
pub struct JobMaker<'a> {
    pub chat: &'a Chat,
    pub temperature: f32,
    pub max_tokens: usize,
    pub ignores_end_tokens: bool,
}

impl JobMaker<'_> {
    pub fn encode(&self, request: &Request) -> Result<Vec<u32>, Fault> {
        if request.prompt.turns.iter().any(|turn| !turn.images.is_empty()) {
            return Err(Fault::Unfit(
                "a `Local` model cannot see images; use a `Remote` one".into(),
            ));
        }
        self.chat.encode(&request.prompt).map_err(|error| Fault::Unfit(error.to_string()))
    }

    pub fn job(&self, request: &Request) -> Result<Job, Fault> {
        Ok(Job {
            prompt: self.encode(request)?,
            max_tokens: request.sampling.max_tokens.unwrap_or(self.max_tokens),
            temperature: request.sampling.temperature.unwrap_or(self.temperature),
            seed: request.seed.0,
            stop: if self.ignores_end_tokens {
                Vec::new()
            } else {
                self.chat.end_tokens().to_vec()
            },
        })
    }
}

pub fn reply(chat: &Chat, request: &Request, job: Job, generated: Generated) -> Reply {
    let Generated { tokens, log_probs, stopped } = generated;
    let mut reply = chat.read_reply(&request.prompt, &job.prompt, &tokens);
    reply.prompt_tokens = job.prompt.len() as u64;
    reply.reply_tokens = tokens.len() as u64;
    reply.cut_off &= !stopped;
    reply.trace = Some(Trace::new(job.prompt, tokens, log_probs));
    reply
}

pub fn fault(request: &Request, error: &JobError) -> Fault {
    let fault =
        if matches!(error, JobError::TooLong { .. }) { Fault::Overflow } else { Fault::Failed };
    fault(format!("{}: {error}", request.actor))
}
