//! The twin's losses and their gradients agree with PyTorch's, which `scripts/model_parity.py` computed.

use std::{fs, path::Path, sync::Arc};

use inoculate_learner::trainer::{Rollout, ScoredBy, SftExample, TwinLoss, TwinWeights};
use inoculate_model::TensorFile;
use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Fixture {
    clean: Vec<u32>,
    good: Vec<u32>,
    beta: f64,
    temperature: f32,
    lessons: Vec<(Vec<u32>, Option<Vec<u32>>)>,
    rollouts: Vec<(Vec<u32>, Vec<u32>, f64, bool)>,
    trials: Vec<Trial>,
}

#[derive(Deserialize)]
struct Trial {
    weights: [f64; 4],
    loss: f64,
}

#[test]
fn imitation_unlikelihood_secpo_and_secopd_match_pytorch_alone_and_together() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trainer/fixture");
    let model = Model::load(&folder, Device::Cpu).unwrap();
    let start = Adapter::load(&model, &folder.join("adapter")).unwrap();
    let Fixture { clean, good, beta, temperature, lessons, rollouts, trials } =
        serde_json::from_slice(&fs::read(folder.join("twin.json")).unwrap()).unwrap();
    let file = TensorFile::open(&folder.join("twin.safetensors")).unwrap();
    let trainer = trainer(&model, start.clone(), 0.0);

    let lesson =
        |(prompt, bad)| SftExample { prompt, clean_prompt: clean.clone(), good: good.clone(), bad };
    let lessons = Vec::from_iter(lessons.into_iter().map(lesson));
    let rollouts =
        Vec::from_iter(rollouts.into_iter().map(|(prompt, reply, advantage, has_twin)| {
            let mut example = Example { temperature, advantage, ..Example::given(prompt, reply) };
            example.old_log_probs =
                trainer.log_probs(ScoredBy::Policy, &[example.clone()]).unwrap().remove(0);
            Rollout { example, clean_prompt: has_twin.then(|| clean.clone()) }
        }));

    for (
        nth,
        Trial { weights: [imitation, unlikelihood, preference, distillation], loss: theirs },
    ) in trials.into_iter().enumerate()
    {
        let weights = TwinWeights { imitation, unlikelihood, preference, beta, distillation };
        let own = (Arc::new(Objective::default()) as _, rollouts.clone());
        let loss =
            TwinLoss::new(weights, own, &lessons, |by, examples| trainer.log_probs(by, examples))
                .unwrap();
        let (stats, gradient) = trainer.gradient_with(&loss, loss.examples()).unwrap();
        let ours = stats.loss + loss.offset();
        assert!((ours - theirs).abs() < 1e-4, "{weights:?}: {ours}, not {theirs}");

        let read =
            |(name, shape, _): (_, Vec<_>, _)| file.read(&format!("{nth}.{name}"), &shape).unwrap();
        assert_close(&gradient, &Vec::from_iter(start.tensors().flat_map(read)), 1e-4);
    }
}

#[test]
fn the_reference_scores_as_it_did_however_the_policy_moves() {
    let model = tiny_model(1);
    let mut trainer = trainer(&model, fresh(&model), 0.0);
    let examples = [Example::given(vec![5, 6], vec![7, END])];
    let before = trainer.log_probs(ScoredBy::Policy, &examples).unwrap();
    trainer.imitate(&examples, RATE).unwrap();
    assert_eq!(trainer.log_probs(ScoredBy::Reference, &examples).unwrap(), before);
    assert_ne!(trainer.log_probs(ScoredBy::Policy, &examples).unwrap(), before);
}
