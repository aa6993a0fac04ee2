//! A vLLM server as a sampler for training: token ids go in, the very ids that were sampled come
//! out, and LoRA adapters are loaded while it runs.

use std::{
    fmt::Display,
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use inoculate_core::{Problem, Seed, chat::Fault};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    EndpointLimits,
    http::Connection,
    refusal::{self, RequestError},
    retry,
    settings::{BaseUrl, KeyVariable, key_variable, read_key},
};

const USUAL_KEY: &str = "VLLM_API_KEY";

/// What a scenario says of the server.
#[derive(Clone, Deserialize)]
pub struct VllmSettings {
    base_url: BaseUrl,
    /// The server's name for the model, if it is not the model's id or folder.
    pub model: Option<String>,
    /// The environment variable that holds the key.
    key_env: Option<KeyVariable>,
}

impl VllmSettings {
    /// The environment variable that holds the key.
    pub fn key_variable(&self) -> &str {
        key_variable(self.key_env.as_ref(), USUAL_KEY)
    }
}

/// One reply to sample.
pub struct Completion<'a> {
    /// The tokens to continue.
    pub prompt: &'a [u32],
    /// The most tokens to sample.
    pub max_tokens: usize,
    /// 0 is greedy.
    pub temperature: f32,
    /// The reply's randomness.
    pub seed: u64,
    /// The tokens that end it.
    pub stop: &'a [u32],
}

/// What was sampled: at least one token, and no more than were asked for.
pub struct Completed {
    /// Up to and including any end token.
    pub tokens: Vec<u32>,
    /// One for each token.
    pub log_probs: Vec<f32>,
}

/// An open server.
pub struct Vllm {
    completions: Connection,
    load: Connection,
    unload: Connection,
    limits: EndpointLimits,
}

impl Vllm {
    /// It sends nothing yet.
    pub fn new(settings: &VllmSettings, limits: EndpointLimits) -> Result<Self, Problem> {
        let key = read_key(settings.key_env.as_ref(), USUAL_KEY)?;
        let [completions, load, unload] =
            ["/completions", "/load_lora_adapter", "/unload_lora_adapter"].map(|route| {
                Connection::new(
                    settings.base_url.beside(route).expect("a fixed route"),
                    key.clone(),
                    &limits,
                )
            });
        Ok(Self { completions, load, unload, limits })
    }

    /// Has the server read the adapter in `folder`, and offer it as the model `name`.
    pub fn load_adapter(&self, name: &str, folder: &Path) -> Result<(), Problem> {
        let body = json!({"lora_name": name, "lora_path": folder.display().to_string()});
        self.post(&self.load, &body, Seed(0), || false).map(drop).map_err(|refusal| {
            let cause = match refusal {
                RequestError::Final(fault) => fault.to_string(),
                RequestError::Retryable(cause, _) | RequestError::Fatal(cause) => cause,
            };
            self.problem(format!(
                "it did not load the adapter ({cause}); it needs VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, \
                `--enable-lora`, a large enough `--max-lora-rank`, and access to {}",
                folder.parent().unwrap_or(folder).display()
            ))
        })
    }

    /// Frees an adapter's room. A failure does no harm, since the server also evicts old ones.
    pub fn unload_adapter(&self, name: &str) {
        _ = self.unload.post(&json!({"lora_name": name}));
    }

    /// Samples all `asked` from `model`, in order. A server that cannot be reached ends the run.
    pub fn complete(
        &self,
        model: &str,
        asked: &[Completion],
    ) -> Result<Vec<Result<Completed, Fault>>, Problem> {
        let next = AtomicUsize::new(0);
        let fatal = OnceLock::new();
        let answers = Vec::from_iter(asked.iter().map(|_| OnceLock::new()));
        let work = || {
            while let (index, None) = (next.fetch_add(1, Relaxed), fatal.get())
                && let Some(completion) = asked.get(index)
            {
                match self.complete_one(model, completion, || fatal.get().is_some()) {
                    Ok(completed) => _ = answers[index].set(Ok(completed)),
                    Err(RequestError::Final(fault)) => _ = answers[index].set(Err(fault)),
                    Err(RequestError::Retryable(cause, _) | RequestError::Fatal(cause)) => {
                        _ = fatal.set(cause);
                    }
                }
            }
        };
        let threads = self.limits.in_flight.clamp(1, asked.len().max(1));
        thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
        match fatal.into_inner() {
            Some(cause) => Err(self.problem(cause)),
            None => Ok(answers.into_iter().filter_map(OnceLock::into_inner).collect()),
        }
    }

    /// A failure of the server that ends the run.
    pub fn problem(&self, cause: impl Display) -> Problem {
        Problem::failed(format!("the vLLM server at {}: {cause}", self.completions.host()))
    }

    fn complete_one(
        &self,
        model: &str,
        asked: &Completion,
        is_over: impl Fn() -> bool,
    ) -> Result<Completed, RequestError> {
        let body = json!({
            "model": model,
            "prompt": asked.prompt,
            "max_tokens": asked.max_tokens,
            "temperature": asked.temperature,
            // It must fit a signed integer, and -1 would mean none.
            "seed": asked.seed >> 1,
            "stop_token_ids": asked.stop,
            "ignore_eos": true,
            "logprobs": 0,
            "return_token_ids": true,
            // The trainer scores the whole distribution, whatever the model's own defaults say.
            "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1,
        });
        let answer = self.post(&self.completions, &body, Seed(asked.seed), is_over)?;
        let choice = &answer["choices"][0];
        let tokens = Vec::<u32>::deserialize(&choice["token_ids"]);
        let log_probs = Vec::<f32>::deserialize(&choice["logprobs"]["token_logprobs"]);
        let (Ok(tokens), Ok(log_probs)) = (tokens, log_probs) else {
            return Err(RequestError::Fatal("it gives no token ids with log-probabilities".into()));
        };
        if tokens.len() != log_probs.len() || !(1..=asked.max_tokens).contains(&tokens.len()) {
            let counts =
                format!("{} tokens and {} log-probabilities", tokens.len(), log_probs.len());
            return Err(RequestError::Final(Fault::Failed(format!("the server gave {counts}"))));
        }
        Ok(Completed { tokens, log_probs })
    }

    fn post(
        &self,
        to: &Connection,
        body: &Value,
        seed: Seed,
        is_over: impl Fn() -> bool,
    ) -> Result<Value, RequestError> {
        retry::persist(
            to,
            &self.limits,
            seed,
            || is_over() || self.limits.is_interrupted(),
            || {
                let answer = to.post(body)?;
                if (200..300).contains(&answer.status) {
                    Ok(answer.body)
                } else {
                    Err(refusal::read(&answer))
                }
            },
        )
    }
}
