//! Sampling, scoring and gradients, one batch for each worker at a time.

use inoculate_core::Problem;
use inoculate_model::{BATCH_TOKENS, Generated, Job, JobError, Place, Sequence, TokenScore};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    model::TorchModel,
    rounds::{Round, deal},
    weights::TorchWeights,
    workers::failure,
};

/// The tokens of the prompts and replies in one worker's cache.
const CACHED_TOKENS: usize = 1 << 15;

/// A job, and how many of its random numbers are used up.
pub(crate) type Continuation<'a> = (&'a Job, usize);

/// A number that is not finite comes as null.
type Number = Option<f32>;

#[derive(Deserialize)]
struct Sampled {
    tokens: Vec<u32>,
    log_probs: Vec<Number>,
}

fn hands(round: &Round, work: impl Fn(usize) -> Value) -> Vec<Vec<Value>> {
    round.iter().map(|hand| hand.iter().copied().map(&work).collect()).collect()
}

impl TorchModel {
    /// Answers every job, in order.
    pub fn generate(
        &self,
        weights: Option<&TorchWeights>,
        jobs: &[Job],
    ) -> Result<Vec<Result<Generated, JobError>>, Problem> {
        self.go_on(weights, &Vec::from_iter(jobs.iter().map(|job| (job, 0))))
    }

    pub(crate) fn go_on(
        &self,
        weights: Option<&TorchWeights>,
        jobs: &[Continuation],
    ) -> Result<Vec<Result<Generated, JobError>>, Problem> {
        let check =
            |(job, _): &Continuation| job.check(self.limits()).map(|()| Generated::default());
        let mut replies = Vec::from_iter(jobs.iter().map(check));
        let open = (0..jobs.len()).filter(|&at| replies[at].is_ok() && jobs[at].0.max_tokens > 0);
        let lengths = open.map(|at| (at, jobs[at].0.prompt.len() + jobs[at].0.max_tokens));
        for round in deal(lengths.collect(), CACHED_TOKENS, self.workers.count()) {
            let hands = hands(&round, |at| {
                let (job @ Job { prompt, temperature, stop, .. }, used) = jobs[at];
                let uniforms = Vec::from_iter(job.uniforms().skip(used).take(job.max_tokens));
                json!({"prompt": prompt, "temperature": temperature, "stop": stop, "uniforms": uniforms})
            });
            let sampled: Vec<Sampled> =
                self.pass(weights, json!({"op": "sample", "hands": hands}))?;
            let positions = round.concat();
            if sampled.len() != positions.len() {
                return Err(failure("did not answer every job"));
            }
            for (at, Sampled { tokens, log_probs }) in positions.into_iter().zip(sampled) {
                let stopped = tokens.last().is_some_and(|last| jobs[at].0.stop.contains(last));
                let log_probs = Option::from_iter(log_probs).ok_or(JobError::NotFinite);
                replies[at] = log_probs.map(|log_probs| Generated { tokens, log_probs, stopped });
            }
        }
        Ok(replies)
    }

    /// Scores every token of every completion, about `batch_tokens` at a time on each worker.
    pub fn score(
        &self,
        weights: Option<&TorchWeights>,
        sequences: &[Sequence],
        batch_tokens: Option<usize>,
    ) -> Result<Vec<Vec<TokenScore>>, Problem> {
        let mut scores = vec![Vec::new(); sequences.len()];
        for round in self.rounds(sequences, batch_tokens)? {
            for (place, score) in self.score_round(weights, sequences, &round, None)?.concat() {
                scores[place.sequence].push(score);
            }
        }
        Ok(scores)
    }

    /// Computes the gradient of a loss that is a sum over completion tokens, and gives its norm.
    /// `derivative` gives that of the loss with respect to one token's log-probability.
    pub fn differentiate(
        &self,
        weights: &TorchWeights,
        sequences: &[Sequence],
        batch_tokens: Option<usize>,
        mut derivative: impl FnMut(Place, TokenScore) -> f32,
    ) -> Result<f64, Problem> {
        let mut is_finite = true;
        for round in self.rounds(sequences, batch_tokens)? {
            let longest = round.iter().flatten().map(|&at| length(&sequences[at])).max();
            let recompute = longest > Some(batch_tokens.unwrap_or(BATCH_TOKENS));
            let scored = self.score_round(Some(weights), sequences, &round, Some(recompute))?;
            let mut finite = |(place, score)| {
                let value = derivative(place, score);
                is_finite &= value.is_finite();
                if is_finite { value } else { 0.0 }
            };
            let hands =
                scored.into_iter().map(|hand| Vec::from_iter(hand.into_iter().map(&mut finite)));
            self.workers.ask::<()>(&json!({"op": "backward", "hands": Vec::from_iter(hands)}))?;
        }
        let norm: Option<f64> =
            self.workers.ask(&json!({"op": "take_gradient", "weights": weights.number()}))?;
        Ok(if is_finite { norm.unwrap_or(f64::NAN) } else { f64::NAN })
    }

    fn rounds(
        &self,
        sequences: &[Sequence],
        batch_tokens: Option<usize>,
    ) -> Result<Vec<Round>, Problem> {
        let mut lengths = Vec::new();
        for (at, sequence) in sequences.iter().enumerate() {
            let invalid = |problem| Problem::bad_input(format!("sequence {at}: {problem}"));
            sequence.check(self.limits()).map_err(invalid)?;
            if !sequence.completion.is_empty() {
                lengths.push((at, length(sequence)));
            }
        }
        Ok(deal(lengths, batch_tokens.unwrap_or(BATCH_TOKENS), self.workers.count()))
    }

    /// Each worker's tokens with their scores. `recompute` is given if a backward pass will follow.
    fn score_round(
        &self,
        weights: Option<&TorchWeights>,
        sequences: &[Sequence],
        round: &Round,
        recompute: Option<bool>,
    ) -> Result<Vec<Vec<(Place, TokenScore)>>, Problem> {
        let hands = hands(round, |at| {
            let Sequence { prompt, completion, temperature } = sequences[at];
            json!({"prompt": prompt, "completion": completion, "temperature": temperature})
        });
        let request = json!({
            "op": "score", "hands": hands,
            "for_backward": recompute.is_some(), "recompute": recompute == Some(true),
        });
        let mut scores = self.pass::<Vec<[Number; 2]>>(weights, request)?.into_iter();
        let mut with_score = |place| {
            let [log_prob, entropy] = scores.next()?.map(|own| own.unwrap_or(f32::NAN));
            Some((place, TokenScore { log_prob, entropy }))
        };
        let places = |&sequence: &usize| {
            (0..sequences[sequence].completion.len()).map(move |token| Place { sequence, token })
        };
        let scored =
            round.iter().map(|hand| hand.iter().flat_map(places).map(&mut with_score).collect());
        scored.collect::<Option<_>>().ok_or_else(|| failure("did not score every token"))
    }

    fn pass<T: serde::de::DeserializeOwned>(
        &self,
        weights: Option<&TorchWeights>,
        mut request: Value,
    ) -> Result<T, Problem> {
        if weights.is_none() {
            self.workers.ask_to_load::<()>(&json!({"op": "load_frozen", "model": self.name}))?;
        }
        request["model"] = Value::clone(&self.name);
        request["weights"] = weights.map(TorchWeights::number).into();
        self.workers.ask(&request)
    }
}

fn length(sequence: &Sequence) -> usize {
    sequence.prompt.len() + sequence.completion.len()
}
