//! A restored trainer goes on exactly as the saved one would have.

use std::fs;
use std::ops::Range;

use inoculate_learner::trainer::UpdateStats;

use super::*;

fn train(model: &Model, trainer: &mut Trainer, steps: Range<u64>) -> Vec<UpdateStats> {
    steps
        .map(|step| trainer.update(&batch(model, &trainer.adapter(), step), RATE).unwrap())
        .collect()
}

#[test]
fn resuming_is_exact_whatever_the_new_trainer_started_from() {
    let model = tiny_model(0);
    let folder = tempfile::tempdir().unwrap();
    let mut unbroken = trainer(&model, fresh(&model), 0.1);
    train(&model, &mut unbroken, 0..3);
    unbroken.save(folder.path()).unwrap();
    let at_the_break = unbroken.adapter();
    let stats = train(&model, &mut unbroken, 3..6);

    // Starting from the saved adapter must neither apply it twice nor make it the reference.
    for start in [fresh(&model), at_the_break] {
        let mut resumed = trainer(&model, start, 0.1);
        resumed.restore(folder.path()).unwrap();
        assert_eq!(train(&model, &mut resumed, 3..6), stats);
        assert_eq!(resumed.adapter().values().unwrap(), unbroken.adapter().values().unwrap());
    }
}

#[test]
fn a_state_that_does_not_fit_is_refused_and_changes_nothing() {
    let model = tiny_model(0);
    let folder = tempfile::tempdir().unwrap();
    let refused = |model: &Model, start: Adapter, reason: &str| {
        let mut trainer = trainer(model, start.clone(), 0.0);
        let message = trainer.restore(folder.path()).unwrap_err().to_string();
        assert!(message.contains("trainer.safetensors") && message.contains(reason), "{message}");
        assert!(trainer.adapter().is(&start));
    };
    trainer(&model, fresh(&model), 0.0).save(folder.path()).unwrap();

    let other = tiny_model(1);
    refused(&other, fresh(&other), "saved for another adapter");
    let stronger = Adapter::new(&model, LoraSettings { rank: 8, alpha: 32.0 }, 0).unwrap();
    refused(&model, stronger, "alpha 16");

    let path = folder.path().join("trainer.safetensors");
    let mut bytes = fs::read(&path).unwrap();
    let version = bytes.windows(10).position(|text| text == br#"format\":1"#).unwrap() + 9;
    bytes[version] = b'9';
    fs::write(&path, &bytes).unwrap();
    refused(&model, fresh(&model), "of format 1");
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    refused(&model, fresh(&model), "cut-off");
}
