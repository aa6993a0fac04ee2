//! Has a vLLM server write a local model's replies, with the adapter that the model has now.

use inoculate_core::{Problem, chat::Fault};
use inoculate_model::{Generated, Job, Sequence};
use inoculate_remote::{Completed, Completion, EndpointLimits, Vllm, VllmSettings};
use tempfile::TempDir;

use crate::engine::Engine;

/// At a high temperature, raw log-probabilities are far from those that were sampled with.
const PROBE_TEMPERATURE: f32 = 2.0;
const PROBE_TOKENS: usize = 16;
/// Rounding to bf16 moves a log-probability by less than this on average.
const LARGEST_MISMATCH: f32 = 0.15;

pub struct Server<E: Engine> {
    vllm: Vllm,
    /// The server's name for the model without an adapter.
    base: String,
    loaded: Option<Loaded<E::Adapter>>,
    is_probed: bool,
}

/// An adapter that the server holds.
struct Loaded<A> {
    adapter: A,
    /// A new one each time, or the server would reuse prefixes that older weights computed.
    name: String,
    /// The server may read it again at any time.
    _folder: TempDir,
}

impl<E: Engine> Server<E> {
    pub fn open(
        settings: &VllmSettings,
        source: &str,
        limits: EndpointLimits,
    ) -> Result<Self, Problem> {
        let base = settings.model.as_deref().unwrap_or(source).to_owned();
        Ok(Self { vllm: Vllm::new(settings, limits)?, base, loaded: None, is_probed: false })
    }

    /// Answers every job, in order.
    pub fn generate(
        &mut self,
        engine: &E,
        adapter: Option<&E::Adapter>,
        jobs: &[Job],
    ) -> Result<Vec<Result<Generated, Fault>>, Problem> {
        let Some(first) = jobs.first() else { return Ok(Vec::new()) };
        let name = self.serve(adapter)?;
        if !self.is_probed {
            self.probe(engine, &name, adapter, first)?;
            self.is_probed = true;
        }
        let completions = Vec::from_iter(jobs.iter().map(completion));
        let check = |(completed, job): (Result<Completed, _>, &Job)| {
            let Completed { tokens, log_probs } = completed?;
            if engine.limits().unknown_token(&tokens).is_some() {
                return Err(Fault::Failed(
                    "the server sampled a token that the model lacks".into(),
                ));
            }
            let stopped = tokens.last().is_some_and(|last| job.stop.contains(last));
            Ok(Generated { tokens, log_probs, stopped })
        };
        Ok(self.vllm.complete(&name, &completions)?.into_iter().zip(jobs).map(check).collect())
    }

    /// The name under which the server has these weights, once it has loaded them.
    fn serve(&mut self, adapter: Option<&E::Adapter>) -> Result<String, Problem> {
        let Some(adapter) = adapter else { return Ok(self.base.clone()) };
        if let Some(loaded) =
            self.loaded.as_ref().filter(|loaded| E::is_same(&loaded.adapter, adapter))
        {
            return Ok(loaded.name.clone());
        }
        if !E::is_lora(adapter) {
            return Err(Problem::bad_input(
                "`vllm` can load only a LoRA adapter; serve the merged model",
            ));
        }
        self.unload();
        let folder = TempDir::with_prefix("inoculate-").map_err(|error| {
            Problem::failed(format!("cannot write the adapter for `vllm`: {error}"))
        })?;
        E::save_adapter(adapter, folder.path(), &self.base)?;
        let name = folder.path().file_name().unwrap_or_default().display().to_string();
        self.vllm.load_adapter(&name, folder.path())?;
        self.loaded =
            Some(Loaded { adapter: adapter.clone(), name: name.clone(), _folder: folder });
        Ok(name)
    }

    fn unload(&mut self) {
        self.loaded.take().inspect(|old| self.vllm.unload_adapter(&old.name));
    }

    /// Refuses a server whose log-probabilities are not this model's: training on them would go
    /// wrong without a sign.
    fn probe(
        &self,
        engine: &E,
        name: &str,
        adapter: Option<&E::Adapter>,
        job: &Job,
    ) -> Result<(), Problem> {
        let prompt = &job.prompt[..job.prompt.len().min(PROBE_TOKENS)];
        let temperature = PROBE_TEMPERATURE;
        let asked =
            Completion { prompt, max_tokens: PROBE_TOKENS, temperature, seed: 0, stop: &[] };
        let theirs = self.vllm.complete(name, &[asked])?.remove(0);
        let theirs = theirs.map_err(|fault| self.vllm.problem(fault))?;
        let sequence = Sequence { prompt, completion: &theirs.tokens, temperature };
        let ours = engine.score(adapter, &[sequence])?.remove(0);
        let gaps =
            ours.iter().zip(&theirs.log_probs).map(|(ours, theirs)| (ours.log_prob - theirs).abs());
        match gaps.sum::<f32>() / ours.len() as f32 {
            gap if gap <= LARGEST_MISMATCH => Ok(()),
            gap => Err(self.vllm.problem(format!(
                "its log-probabilities are {gap:.2} from this model's; it must serve the same \
                weights, and be started with `--logprobs-mode processed_logprobs`"
            ))),
        }
    }
}

impl<E: Engine> Drop for Server<E> {
    fn drop(&mut self) {
        self.unload();
    }
}

fn completion(job: &Job) -> Completion<'_> {
    let Job { prompt, max_tokens, temperature, seed, stop } = job;
    Completion { prompt, max_tokens: *max_tokens, temperature: *temperature, seed: *seed, stop }
}
