//! What the learner needs of a policy.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    path::Path,
};

use bevy_app::App;
use bevy_ecs::{resource::Resource, world::World};
use inoculate_core::{
    Problem, Seed,
    chat::{Content, Prompt},
};
use inoculate_engine::extend::{Policies, Policy};

use crate::{
    settings::Side,
    trainer::{Example, Loss, ScoredBy, UpdateStats},
};

/// The size with which most transformers are initialised.
pub(crate) const USUAL_WEIGHT_SCALE: f64 = 0.02;

/// A policy whose weights can be trained. Its replies carry their
/// [`trace`](inoculate_core::chat::Reply::trace), and it samples as each request says.
pub trait TrainablePolicy: Policy {
    /// The bytes that training `side` will take. It refuses if they are not free, once the
    /// `reserved` bytes of other sides are taken.
    fn memory(&self, side: &Side, reserved: f64) -> Result<f64, Problem> {
        let _ = (side, reserved);
        Ok(0.0)
    }

    /// Whether its replies come from another engine than the one that trains it, whose
    /// probabilities then differ slightly.
    fn samples_elsewhere(&self) -> bool {
        false
    }

    /// How large a typical weight is, for a side with a `relative_rate`. The default is the size
    /// with which most transformers are initialised.
    fn weight_scale(&self) -> Result<f64, Problem> {
        Ok(USUAL_WEIGHT_SCALE)
    }

    /// The weights to train, starting from those that it has now.
    fn start_training(&self, side: &Side, seed: Seed) -> Result<Box<dyn Weights>, Problem>;

    /// Samples from now on with `weights`, which came from its own `start_training`.
    fn use_weights(&mut self, weights: &dyn Weights) -> Result<(), Problem>;

    /// Samples from now on with the reference of `weights`, which plays the twins. A policy that
    /// cannot is its own teacher.
    fn use_reference(&mut self, weights: &dyn Weights) -> Result<(), Problem> {
        self.use_weights(weights)
    }

    /// Samples from now on with the weights that [`Weights::export`] wrote to `folder`.
    fn use_exported(&mut self, folder: &Path) -> Result<(), Problem>;

    /// Frees what only sampling needs, before an update.
    fn free_caches(&mut self) {}

    /// The most tokens in a reply, unless a request says otherwise.
    fn token_limit(&self) -> usize;

    /// An example in which `reply` answers `prompt`, for a reply that it did not sample itself.
    fn encode(&self, prompt: &Prompt, reply: &Content) -> Result<Example, Problem>;
}

/// A policy's weights in training, with their reference and their optimiser's state.
pub trait Weights: Any + Send + Sync {
    /// Takes one step on all the `examples` together. After an error nothing has changed.
    fn update(
        &mut self,
        loss: &dyn Loss,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, Problem>;

    /// The log-probability of each token of each example, which SecPO and SecOPD need.
    fn log_probs(&self, by: ScoredBy, examples: &[Example]) -> Result<Vec<Vec<f32>>, Problem> {
        let _ = by;
        match examples {
            [] => Ok(Vec::new()),
            _ => Err(Problem::bad_input(
                "this model cannot score replies; set the twin's `preference` and `distillation` to 0",
            )),
        }
    }

    /// Makes the current weights the reference, and starts the optimiser afresh.
    fn restart(&mut self);

    /// Writes a checkpoint to `folder`, which may not exist yet.
    fn save(&self, folder: &Path) -> Result<(), Problem>;

    /// Takes up the checkpoint in `folder`.
    fn restore(&mut self, folder: &Path) -> Result<(), Problem>;

    /// Writes the current weights to `folder`, which may not exist yet, for use outside training.
    fn export(&self, folder: &Path) -> Result<(), Problem>;
}

/// Lets the learner train a type of policy.
pub trait RegisterTrainable {
    /// Registers `P`, which a registered provider opens.
    fn register_trainable<P: TrainablePolicy>(&mut self) -> &mut Self;
}

impl RegisterTrainable for App {
    fn register_trainable<P: TrainablePolicy>(&mut self) -> &mut Self {
        let cast: Cast = |policy| Some(policy.downcast_mut::<P>()?);
        self.world_mut().get_resource_or_init::<TrainableTypes>().0.insert(TypeId::of::<P>(), cast);
        self
    }
}

type Cast = fn(&mut dyn Any) -> Option<&mut dyn TrainablePolicy>;

#[derive(Resource, Default)]
struct TrainableTypes(HashMap<TypeId, Cast>);

/// The open policy of `model`, if it can be trained.
pub(crate) fn trainable<'w>(
    world: &'w mut World,
    model: &str,
) -> Result<&'w mut dyn TrainablePolicy, Problem> {
    let casts = world.get_resource_or_init::<TrainableTypes>().0.clone();
    let policy = world.resource_mut::<Policies>().into_inner().named(model);
    let policy = policy.map(|policy| policy as &mut dyn Any);
    policy.and_then(|policy| casts.get(&Any::type_id(&*policy))?(policy)).ok_or_else(|| {
        Problem::bad_input(format!("the model `{model}` cannot be trained; a `Local` one can"))
    })
}
