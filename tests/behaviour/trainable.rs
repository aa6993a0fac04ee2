//! The learner trains any policy that implements its trait.

use std::{any::Any, path::Path};

use inoculate::{
    experiments::Train,
    learner::{
        Example, Loss, RegisterTrainable, Side, Token, TrainablePolicy, UpdateStats, Weights,
    },
    prelude::*,
};

use crate::support::{Desk, app, draft};

/// Says `Rome` or `Oslo`. Its one weight is the logit of `Rome`.
#[derive(Clone, Copy, serde::Deserialize)]
struct Coin(f64);

impl Coin {
    fn chance(self, token: u32) -> f64 {
        1.0 / (1.0 + (if token == 1 { -self.0 } else { self.0 }).exp())
    }
}

impl Provider for Coin {
    fn open(&self, _: &mut World) -> Result<Box<dyn Policy>, Problem> {
        Ok(Box::new(*self))
    }
}

impl Policy for Coin {
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        let toss = |request: &Request| {
            let token = u32::from(request.seed.fraction() < self.chance(1));
            let mut reply = Reply::saying(["Oslo", "Rome"][token as usize]);
            // Only a request of training says how to sample.
            reply.trace = (request.sampling.temperature == Some(0.25))
                .then(|| Trace::new(vec![0], vec![token], vec![self.chance(token).ln() as f32]));
            (request.ticket, Ok(reply))
        };
        Ok(new.iter().map(toss).collect())
    }
}

impl TrainablePolicy for Coin {
    fn start_training(&self, _: &Side, _: Seed) -> Result<Box<dyn Weights>, Problem> {
        Ok(Box::new(*self))
    }

    fn use_weights(&mut self, weights: &dyn Weights) -> Result<(), Problem> {
        *self = *(weights as &dyn Any).downcast_ref().unwrap();
        Ok(())
    }

    fn use_exported(&mut self, folder: &Path) -> Result<(), Problem> {
        self.restore(folder)
    }

    fn token_limit(&self) -> usize {
        1
    }

    fn encode(&self, _: &Prompt, _: &Content) -> Result<Example, Problem> {
        Err(Problem::bad_input("a coin reads no text"))
    }
}

impl Weights for Coin {
    fn update(
        &mut self,
        loss: &dyn Loss,
        examples: &[Example],
        rate: f64,
    ) -> Result<UpdateStats, Problem> {
        let gradient = |(example, weight): (&Example, f64)| {
            let (token, log_prob) =
                (example.completion[0], self.chance(example.completion[0]).ln() as f32);
            let of_loss = loss.token(Token::new(example, 0, log_prob, log_prob)).gradient;
            weight * of_loss * (f64::from(token) - self.chance(1))
        };
        self.0 -= rate * examples.iter().zip(loss.weights(examples)).map(gradient).sum::<f64>();
        Ok(UpdateStats::default())
    }

    fn restart(&mut self) {}

    fn save(&self, folder: &Path) -> Result<(), Problem> {
        self.export(folder)
    }

    fn restore(&mut self, folder: &Path) -> Result<(), Problem> {
        self.0 = std::fs::read_to_string(folder.join("logit")).unwrap().parse().unwrap();
        Ok(())
    }

    fn export(&self, folder: &Path) -> Result<(), Problem> {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join("logit"), self.0.to_string()).map_err(Problem::writing(folder))
    }
}

#[test]
fn grpo_trains_a_policy_that_is_not_a_local_model_once_it_is_registered() {
    let (desk, mut app) = (Desk::new(), app());
    let side = r#"(model: "team", rate: 2, temperature: 0.25, reward: [(Task, local: 1)])"#;
    let draft =
        draft(&["models.team=Coin(-1.0)", &format!("train=Grpo(steps: 15, sides: [{side}])")]);
    let mut train = Train::default();
    train.setup.out = Some(desk.path("out"));

    app.register_policy::<Coin>("");
    let refusal = train.execute(app.world_mut(), &draft, &mut |_| {}).err().unwrap();
    assert!(refusal.to_string().contains("`team` cannot be trained"), "{refusal}");

    app.register_trainable::<Coin>();
    let summary = train.execute(app.world_mut(), &draft, &mut |_| {}).unwrap().summary;
    let [before, after] =
        [summary.before, summary.after].map(|figures| figures.utility_clean.value);
    assert!(before < Some(0.4) && after > Some(0.9), "{before:?} to {after:?}");
    assert!(desk.path("out/adapter/logit").exists());
}
