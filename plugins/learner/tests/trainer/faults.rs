//! Faults that other GRPO trainers have had, and bad input.

use inoculate_learner::trainer::TrainError;
use inoculate_model::Sequence;

use super::*;

/// An adapter that has moved away from the base model, as after a warm-up.
fn warmed_up(model: &Model) -> Adapter {
    let mut trainer = trainer(model, fresh(model), 0.0);
    assert!(trainer.imitate(&batch(model, &fresh(model), 0), RATE).unwrap().stepped);
    trainer.adapter()
}

fn log_prob(model: &Model, adapter: &Adapter, prompt: &[u32], completion: &[u32]) -> f32 {
    let sequence = Sequence { prompt, completion, temperature: 1.0 };
    let scores = model.score(Some(adapter), &[sequence], 100).unwrap();
    scores[0].iter().map(|score| score.log_prob).sum()
}

/// The ratio can only be 1 if the loss covers the very ids that were sampled, at their temperature,
/// and if the sampler let go of the previous step's weights.
#[test]
fn the_ratio_is_exactly_one_at_every_step_and_temperature() {
    let model = tiny_model(0);
    for temperature in [0.3, 1.0, 1.7] {
        let mut trainer = trainer(&model, fresh(&model), 0.1);
        let mut sampler = Sampler::new(&model);
        for step in 0..3 {
            let length = |_: &[u32], reply: &[u32]| reply.len() as f64 + f64::from(reply[0]);
            let examples = roll_out(&mut sampler, &trainer.adapter(), temperature, step, length);
            let stats = trainer.update(&examples, RATE).unwrap();
            assert_eq!((stats.mean_ratio, stats.clipped, stats.stepped), (1.0, 0.0, true));
            assert_eq!(stats.tokens, examples.iter().map(|e| e.completion.len()).sum::<usize>());
        }
    }
}

#[test]
fn the_end_token_is_trained_on() {
    let model = tiny_model(0);
    let before = log_prob(&model, &fresh(&model), &[3, END, 4], &[END]);
    let example = Example {
        prompt: vec![3, END, 4],
        completion: vec![END],
        old_log_probs: vec![before],
        temperature: 1.0,
        max_tokens: 6,
        advantage: 1.0,
    };
    let mut trainer = trainer(&model, fresh(&model), 0.0);
    assert_eq!(trainer.update(&[example], RATE).unwrap().tokens, 1);
    assert!(log_prob(&model, &trainer.adapter(), &[3, END, 4], &[END]) > before + 0.1);
}

#[test]
fn the_reference_is_the_warmed_up_adapter() {
    let model = tiny_model(0);
    let start = warmed_up(&model);
    let examples = batch(&model, &start, 1);
    let mut trainer = trainer(&model, start, 0.1);
    assert_eq!(trainer.update(&examples, 1e-6).unwrap().kl, Some(0.0));

    // After a tiny step the policy is still next to its reference, and far from the base model.
    let kl = trainer.update(&examples, RATE).unwrap().kl.unwrap();
    assert!(kl > 0.0 && kl < 1e-6, "{kl}");
    assert!(trainer.update(&examples, RATE).unwrap().kl.unwrap() > 1e-3);
}

#[test]
fn the_gradient_does_not_depend_on_the_split_or_the_order() {
    let model = tiny_model(0);
    let start = warmed_up(&model);
    let examples = batch(&model, &start, 1);
    let reversed: Vec<_> = examples.iter().rev().cloned().collect();
    for reduction in REDUCTIONS {
        let gradient = |examples: &[Example], micro_batch_tokens| {
            let objective = Objective { reduction, ..Objective::default() };
            let optimizer =
                Optimizer { micro_batch_tokens: Some(micro_batch_tokens), ..Optimizer::default() };
            let trainer = Trainer::new(&model, start.clone(), objective, optimizer).unwrap();
            trainer.gradient(examples).unwrap().1
        };
        for budget in [1, 12, 30] {
            assert_close(&gradient(&reversed, budget), &gradient(&examples, 1000), 1e-5);
        }
    }
}

#[test]
fn skipping_examples_without_an_advantage_keeps_the_gradient() {
    let model = tiny_model(0);
    let start = warmed_up(&model);
    let mut examples = batch(&model, &start, 1);
    examples.iter_mut().step_by(2).for_each(|example| example.advantage = 0.0);

    // At the reference the KL term has no slope, but it keeps every example in the computation.
    let gradient = |beta| trainer(&model, start.clone(), beta).gradient(&examples).unwrap();
    let ((skipping, ours), (plain, theirs)) = (gradient(0.0), gradient(0.5));
    assert!(skipping.tokens < plain.tokens);
    assert_close(&ours, &theirs, 1e-5);
}

#[test]
fn a_step_with_no_gradient_moves_nothing() {
    let model = tiny_model(0);
    let mut examples = batch(&model, &fresh(&model), 0);
    let mut trainer = trainer(&model, fresh(&model), 0.0);
    trainer.update(&examples, RATE).unwrap();

    let before = trainer.adapter();
    examples.iter_mut().for_each(|example| example.advantage = 0.0);
    for examples in [&examples[..], &[]] {
        let stats = trainer.update(examples, RATE).unwrap();
        assert_eq!((stats.stepped, stats.tokens, stats.loss), (false, 0, 0.0));
        assert!(trainer.adapter().is(&before));
    }
}

#[test]
fn a_policy_far_from_its_reference_still_has_a_finite_gradient() {
    let model = tiny_model(0);
    let mut examples = batch(&model, &fresh(&model), 0);
    let mut trainer = trainer(&model, fresh(&model), 0.1);
    trainer.update(&examples, 0.1).unwrap();

    // At this temperature log-probabilities differ by hundreds, and their exponentials overflow.
    for example in &mut examples {
        example.temperature = 0.002;
        example.old_log_probs.fill(0.0);
    }
    let stats = trainer.update(&examples, RATE).unwrap();
    assert!(stats.stepped && stats.kl.unwrap() > 1e6, "{stats:?}");
}

#[test]
fn a_loss_that_is_not_finite_is_an_error_that_changes_nothing() {
    let model = tiny_model(0);
    let good = batch(&model, &fresh(&model), 0);
    let mut bad = good.clone();
    (bad[0].old_log_probs[0], bad[0].advantage) = (-1e4, -1.0);

    let [mut troubled, mut calm] = [(); 2].map(|()| trainer(&model, fresh(&model), 0.0));
    assert!(matches!(troubled.update(&bad, RATE), Err(TrainError::NotFinite(_))));
    assert!(matches!(troubled.update(&good, 1e300), Err(TrainError::NotFinite(_))));
    assert_eq!(troubled.update(&good, RATE).unwrap(), calm.update(&good, RATE).unwrap());
    assert_eq!(troubled.adapter().values().unwrap(), calm.adapter().values().unwrap());
}

#[test]
fn bad_examples_are_named() {
    let model = tiny_model(0);
    let good = batch(&model, &fresh(&model), 0).remove(0);
    let mut trainer = trainer(&model, fresh(&model), 0.0);
    for (bad, reason) in [
        (Example { old_log_probs: vec![], ..good.clone() }, "but 0 log-probabilities"),
        (Example { max_tokens: 0, ..good.clone() }, "but a limit of 0"),
        (Example { advantage: f64::NAN, ..good.clone() }, "example 1 has the advantage NaN"),
        (Example { temperature: 0.0, ..good.clone() }, "decoded greedily"),
        (Example { prompt: vec![VOCABULARY], ..good.clone() }, "1: token 12 is outside"),
    ] {
        let error = trainer.update(&[good.clone(), bad], RATE).unwrap_err();
        assert!(error.to_string().contains(reason) && error.is_bad_input(), "{error}");
    }
}

#[test]
fn bad_settings_are_named() {
    let model = tiny_model(0);
    let objective = Objective::default();
    let optimizer = Optimizer::default();
    for (start, objective, optimizer, reason) in [
        (fresh(&model), Objective { clip_low: 2.0, ..objective }, optimizer, "clip_low"),
        (fresh(&model), Objective { clip_high: f64::NAN, ..objective }, optimizer, "clip_high"),
        (fresh(&model), Objective { beta: -1.0, ..objective }, optimizer, "beta"),
        (fresh(&model), objective, Optimizer { max_grad_norm: 0.0, ..optimizer }, "max_grad_norm"),
        (fresh(&tiny_model(1)), objective, optimizer, "another model"),
    ] {
        let error = Trainer::new(&model, start, objective, optimizer).err().unwrap();
        assert!(error.to_string().contains(reason) && error.is_bad_input(), "{error}");
    }
}
