//! From examples to the sequences that a backend scores, and from its scores to a loss's derivatives.

use inoculate_model::{Place, Sequence, TokenScore};

use super::{
    error::TrainError,
    loss::{Example, Loss, Token},
    stats::Tally,
};

/// A loss on the examples of one update.
pub struct Terms<'a> {
    loss: &'a dyn Loss,
    examples: &'a [Example],
    /// For each example, the weight of each of its tokens.
    pub weights: Vec<f64>,
    /// One for each example. It has no completion if the example can give no gradient.
    pub sequences: Vec<Sequence<'a>>,
}

impl<'a> Terms<'a> {
    pub fn new(loss: &'a dyn Loss, examples: &'a [Example]) -> Result<Self, TrainError> {
        let mut sequences = Vec::with_capacity(examples.len());
        for (index, example) in examples.iter().enumerate() {
            let invalid = |problem| TrainError::Invalid(format!("example {index} {problem}"));
            loss.check(example).map_err(invalid)?;
            let (completion, temperature) = match loss.temperature(example) {
                Some(temperature) => (&example.completion[..], temperature),
                None => (&[][..], 1.0),
            };
            sequences.push(Sequence { prompt: &example.prompt, completion, temperature });
        }
        Ok(Self { loss, examples, weights: loss.weights(examples), sequences })
    }

    /// Adds one token to `tally`, and gives the loss's derivative with respect to its log-probability.
    pub fn count(&self, tally: &mut Tally, place: Place, score: TokenScore, reference: f32) -> f32 {
        let Place { sequence, token } = place;
        let token = Token::new(&self.examples[sequence], token, score.log_prob, reference);
        let part = self.loss.token(token);
        tally.add(part, self.weights[sequence], score.entropy);
        (self.weights[sequence] * part.gradient) as f32
    }
}

/// The log-probability that `score` gives each token of each example, at the example's temperature.
pub fn log_probs<E>(
    examples: &[Example],
    score: impl FnOnce(&[Sequence]) -> Result<Vec<Vec<TokenScore>>, E>,
) -> Result<Vec<Vec<f32>>, E> {
    if examples.is_empty() {
        return Ok(Vec::new());
    }
    let sequences = Vec::from_iter(examples.iter().map(|example| Sequence {
        prompt: &example.prompt,
        completion: &example.completion,
        temperature: example.temperature,
    }));
    let scores = score(&sequences)?;
    Ok(scores.iter().map(|tokens| tokens.iter().map(|token| token.log_prob).collect()).collect())
}
