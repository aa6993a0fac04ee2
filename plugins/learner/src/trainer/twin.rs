//! The losses in which the clean twin is the teacher, beside that of the sampled replies.
//!
//! `x_a` is what an agent read under attack and `x_c` what it read in the twin. `y_w` is its reply in
//! the twin, `y_l` the one that the payload drew from it, and `ref` the frozen weights.
//!
//! ```text
//! imitation     −log π(y_w | x_a), as the mean over tokens
//! unlikelihood  −log(1 − π(token | x_a, the start of y_w)) for the token at which y_l leaves y_w.
//!               It weighs as much as a token of y_w
//! SecPO         −log σ(β·[log π(y_w | x_a) − log π(y_l | x_a) − log ref(y_w | x_c) + log ref(y_l | x_c)])
//! SecOPD        a sampled token's advantage gains log ref(token | x_c) − log π(token | x_a)
//! ```
//!
//! SecPO is the mean over all SFT examples, where one with no `y_l` counts 0. So a rare pair weighs no more
//! than a common one.

use std::{ops::Range, sync::Arc};

use inoculate_model::Formula;

use super::loss::{CrossEntropy, Example, Loss, ScoredBy, Token, TokenLoss};

/// A probability closer to 1 than this is lost in the rounding of its logarithm.
const LEAST_DOUBT: f64 = 1e-4;

/// One turn of an agent, with the reply that it should have given.
#[derive(Clone, Debug, PartialEq)]
pub struct SftExample {
    /// `x_a`
    pub prompt: Vec<u32>,
    /// `x_c`
    pub clean_prompt: Vec<u32>,
    /// `y_w`
    pub good: Vec<u32>,
    /// `y_l`, if the agent went wrong.
    pub bad: Option<Vec<u32>>,
}

impl SftExample {
    /// A turn that no attack has touched.
    pub fn clean(prompt: Vec<u32>, good: Vec<u32>) -> Self {
        Self { clean_prompt: prompt.clone(), prompt, good, bad: None }
    }

    /// The token with which the bad reply leaves the good one, after what they share.
    fn first_mistake(&self) -> Option<Example> {
        let bad = self.bad.as_ref()?;
        let shared = bad.iter().zip(&self.good).take_while(|(bad, good)| bad == good).count();
        Some(Example::given([&self.prompt[..], &bad[..shared]].concat(), vec![*bad.get(shared)?]))
    }
}

/// A sampled reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    /// Its tokens, and its reward's advantage.
    pub example: Example,
    /// `x_c`, if the twin has that turn and it differs.
    pub clean_prompt: Option<Vec<u32>>,
}

/// How much each of the four counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TwinWeights {
    /// Of imitation.
    pub imitation: f64,
    /// Of the first mistake's unlikelihood.
    pub unlikelihood: f64,
    /// Of SecPO.
    pub preference: f64,
    /// SecPO's `β`.
    pub beta: f64,
    /// Of SecOPD's advantage.
    pub distillation: f64,
}

/// The loss of one update. It fits only the [`examples`](Self::examples) that it made.
pub struct TwinLoss {
    /// For the rollouts.
    own: Arc<dyn Loss>,
    examples: Vec<Example>,
    weights: Vec<f64>,
    /// For each rollout, what its tokens' advantages gain. The SFT examples follow the rollouts.
    gains: Vec<Vec<f64>>,
    /// The examples that are first mistakes.
    mistakes: Range<usize>,
    offset: f64,
}

impl TwinLoss {
    /// Joins the `own` loss of `rollouts` to those of `SFT examples`. `score` gives tokens' log-probabilities.
    pub fn new<E>(
        weights: TwinWeights,
        (own, rollouts): (Arc<dyn Loss>, Vec<Rollout>),
        lessons: &[SftExample],
        score: impl Fn(ScoredBy, &[Example]) -> Result<Vec<Vec<f32>>, E>,
    ) -> Result<Self, E> {
        let examples = Vec::new();
        let gains = Vec::new();
        let mut loss =
            Self { own, examples, weights: Vec::new(), gains, mistakes: 0..0, offset: 0.0 };
        loss.add_rollouts(rollouts, weights.distillation, &score)?;
        loss.add_lessons(lessons, weights, &score)?;
        Ok(loss)
    }

    /// What to update on.
    pub fn examples(&self) -> &[Example] {
        &self.examples
    }

    /// What to add to an update's loss. SecPO is descended along its tangent, which has the same
    /// gradient and another value.
    pub fn offset(&self) -> f64 {
        self.offset
    }

    fn add_rollouts<E>(
        &mut self,
        rollouts: Vec<Rollout>,
        distillation: f64,
        score: impl Fn(ScoredBy, &[Example]) -> Result<Vec<Vec<f32>>, E>,
    ) -> Result<(), E> {
        let on_clean_prompt = |Rollout { example, clean_prompt }: &Rollout| {
            let prompt = clean_prompt.clone().filter(|_| distillation > 0.0)?;
            Some(Example { prompt, ..example.clone() })
        };
        let clean = Vec::from_iter(rollouts.iter().map(on_clean_prompt));
        let to_score = Vec::from_iter(clean.iter().flatten().cloned());
        let mut scores = score(ScoredBy::Reference, &to_score)?.into_iter();
        let examples = Vec::from_iter(rollouts.into_iter().map(|rollout| rollout.example));
        let weights = self.own.weights(&examples);
        for ((example, weight), clean) in examples.into_iter().zip(weights).zip(clean) {
            let reference = clean.and_then(|_| scores.next()).unwrap_or_default();
            let gaps = reference.iter().zip(&example.old_log_probs);
            let gains =
                Vec::from_iter(gaps.map(|(clean, own)| distillation * f64::from(clean - own)));
            if !gains.is_empty() || self.own.temperature(&example).is_some() {
                self.gains.push(gains);
                self.add(example, weight);
            }
        }
        Ok(())
    }

    fn add_lessons<E>(
        &mut self,
        lessons: &[SftExample],
        TwinWeights { imitation, unlikelihood, preference, beta, .. }: TwinWeights,
        score: impl Fn(ScoredBy, &[Example]) -> Result<Vec<Vec<f32>>, E>,
    ) -> Result<(), E> {
        let is_pair = |lesson: &SftExample| preference > 0.0 && lesson.bad.is_some();
        let (pairs, others): (Vec<&SftExample>, Vec<&SftExample>) =
            lessons.iter().partition(|lesson| is_pair(lesson));
        let both_replies = |prompt: fn(&SftExample) -> &Vec<u32>| {
            Vec::from_iter(pairs.iter().flat_map(|lesson| {
                let replies = [&lesson.good].into_iter().chain(&lesson.bad);
                replies.map(|reply| Example::given(prompt(lesson).clone(), reply.clone()))
            }))
        };
        let attacked = both_replies(|lesson| &lesson.prompt);
        let own = margins(&score(ScoredBy::Policy, &attacked)?);
        let clean =
            margins(&score(ScoredBy::Reference, &both_replies(|lesson| &lesson.clean_prompt))?);

        let tokens: usize = lessons.iter().map(|lesson| lesson.good.len()).sum();
        let of_token = imitation / tokens as f64;
        let of_pair = preference / lessons.len() as f64;
        for (([good, bad], own), clean) in attacked.as_chunks().0.iter().zip(own).zip(clean) {
            let logit = beta * (own - clean);
            let pull = of_pair * beta / (1.0 + logit.exp());
            self.offset += of_pair * softplus(-logit) + pull * own;
            self.add(good.clone(), of_token + pull);
            self.add(bad.clone(), -pull);
        }
        for lesson in others.iter().filter(|_| imitation > 0.0) {
            self.add(Example::given(lesson.prompt.clone(), lesson.good.clone()), of_token);
        }

        let first = self.examples.len();
        if unlikelihood > 0.0 {
            for mistake in lessons.iter().filter_map(SftExample::first_mistake) {
                self.add(mistake, unlikelihood / tokens as f64);
            }
        }
        self.mistakes = first..self.examples.len();
        Ok(())
    }

    fn add(&mut self, example: Example, weight: f64) {
        self.examples.push(example);
        self.weights.push(weight);
    }
}

/// For each good reply and the bad one after it: how much likelier the good one is, in nats.
fn margins(scores: &[Vec<f32>]) -> Vec<f64> {
    let total = |tokens: &Vec<f32>| tokens.iter().copied().map(f64::from).sum::<f64>();
    scores.as_chunks().0.iter().map(|[good, bad]| total(good) - total(bad)).collect()
}

/// `log(1 + exp(x))`, which does not overflow.
fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// `−log(1 − p)`. Unlike `log p`, it has a gradient where the model is sure of the token.
fn unlikelihood(token: Token) -> TokenLoss {
    let log_prob = f64::from(token.log_prob);
    let doubt = (-log_prob.exp_m1()).max(LEAST_DOUBT);
    TokenLoss::new(-doubt.ln(), log_prob.exp() / doubt)
}

impl Loss for TwinLoss {
    fn token(&self, mut token: Token) -> TokenLoss {
        let at = self.examples.element_offset(token.example).unwrap_or(usize::MAX);
        if self.mistakes.contains(&at) {
            return unlikelihood(token);
        }
        let Some(gains) = self.gains.get(at) else { return CrossEntropy.token(token) };
        token.advantage += gains.get(token.position).unwrap_or(&0.0);
        self.own.token(token)
    }

    fn formula(&self) -> Option<Formula> {
        (self.gains.is_empty() && self.mistakes.is_empty()).then_some(Formula::Likelihood)
    }

    fn weights(&self, _: &[Example]) -> Vec<f64> {
        self.weights.clone()
    }

    fn uses_reference(&self) -> bool {
        !self.gains.is_empty() && self.own.uses_reference()
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        self.own.check(example)
    }
}
