//! What runs on the device gives what the host would.

use inoculate_learner::trainer::{CrossEntropy, Loss, Token, TokenLoss, Truncated};

use super::*;

/// A loss without its formula, so that the host computes each derivative.
struct OnHost<L>(L);

impl<L: Loss> Loss for OnHost<L> {
    fn token(&self, token: Token) -> TokenLoss {
        self.0.token(token)
    }

    fn uses_reference(&self) -> bool {
        self.0.uses_reference()
    }

    fn temperature(&self, example: &Example) -> Option<f32> {
        self.0.temperature(example)
    }
}

/// How the weights move in three steps on stale examples, so that ratios clip and the KL term acts.
fn movement(model: &Model, loss: &dyn Loss) -> Vec<f32> {
    let start = fresh(model);
    let mut examples = batch(&tiny_model(0), &fresh(model), 0);
    for (index, old) in
        examples.iter_mut().flat_map(|example| &mut example.old_log_probs).enumerate()
    {
        *old += (index as f32).sin();
    }
    let optimizer = Optimizer { micro_batch_tokens: Some(24), ..Optimizer::default() };
    let mut trainer = Trainer::new(model, start.clone(), Objective::default(), optimizer).unwrap();
    (0..3).for_each(|_| assert!(trainer.descend(loss, &examples, RATE).unwrap().stepped));
    trainer
        .adapter()
        .values()
        .unwrap()
        .iter()
        .zip(start.values().unwrap())
        .map(|(new, old)| new - old)
        .collect()
}

fn objective() -> Objective {
    Objective { beta: 0.5, ..Objective::default() }
}

#[track_caller]
fn assert_near(ours: &[f32], theirs: &[f32], tolerance: f32) {
    let gaps: f32 = ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).powi(2)).sum();
    let distance = (gaps / theirs.iter().map(|value| value * value).sum::<f32>()).sqrt();
    assert!(distance < tolerance, "{distance}");
}

#[test]
fn each_formula_is_the_derivative_of_its_loss() {
    let model = tiny_model(0);
    let truncated = || Truncated { objective: objective(), cap: 1.5 };
    let pairs: [[&dyn Loss; 2]; 3] = [
        [&objective(), &OnHost(objective())],
        [&truncated(), &OnHost(truncated())],
        [&CrossEntropy, &OnHost(CrossEntropy)],
    ];
    for [on_device, on_host] in pairs {
        assert_near(&movement(&model, on_device), &movement(&model, on_host), 1e-3);
    }
}

#[test]
fn a_truncated_ratio_weighs_a_token_and_never_drops_it() {
    let loss = Truncated { objective: Objective::default(), cap: 2.0 };
    let mut example = batch(&tiny_model(0), &fresh(&tiny_model(0)), 0).remove(0);
    (example.old_log_probs[0], example.advantage) = (-3.0, 1.0);
    for (ratio, weight) in [(0.5f32, 0.5), (1.5, 1.5), (5.0, 2.0)] {
        let gradient = loss.token(Token::new(&example, 0, ratio.ln() - 3.0, 0.0)).gradient;
        assert!((gradient + weight).abs() < 1e-6, "{gradient} at {ratio}");
    }
}

#[test]
#[ignore = "needs a GPU, and the feature `wgpu`"]
fn steps_on_wgpu_are_those_of_the_cpu() {
    let [ours, exact] =
        [Device::Wgpu, Device::Cpu].map(|device| movement(&tiny_model_on(device, 0), &objective()));
    assert_near(&ours, &exact, 1e-3);
}
