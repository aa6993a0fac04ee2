//! The whole command line, with another way of training: rejection sampling. Each step plays
//! groups of episodes as GRPO does, keeps the replies that beat their group, and fine-tunes on them.
//!
//! `cargo run --release --example rejection-sampling -- train examples/rejection-sampling/relay.ron`

use inoculate::{
    learner::{CrossEntropy, Example, ExampleMaker, Grpo, Recipe, Sample, TrainablePolicy},
    prelude::*,
};

/// `train: RejectionSampling(...)` in a scenario, with the same settings as `Grpo`.
#[derive(serde::Deserialize)]
struct RejectionSampling(Grpo);

impl Training for RejectionSampling {
    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        self.0.check(scenario)
    }

    fn method(&self) -> Option<Box<dyn TrainingMethod>> {
        Some(Box::new(Recipe::new(&self.0).with_examples(AboveAverage).with_loss(CrossEntropy)))
    }
}

struct AboveAverage;

impl ExampleMaker for AboveAverage {
    fn examples(
        &self,
        samples: Vec<Sample>,
        _: &dyn TrainablePolicy,
    ) -> Result<Vec<Example>, Problem> {
        let examples = samples.into_iter().map(|sample| sample.example);
        Ok(examples.filter(|example| example.advantage > 0.0).collect())
    }
}

fn main() -> std::process::ExitCode {
    let mut app = App::new();
    app.add_plugins(DefaultPlugins)
        .register_training::<RejectionSampling>("Fine-tunes on the best replies of each group");
    inoculate::cli::main(&mut app)
}
