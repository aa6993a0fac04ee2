//! A way of training, put together from its three parts.

use std::sync::Arc;

use bevy_ecs::resource::Resource;

use crate::{
    examples::{AllSamples, ExampleMaker},
    play::{Groups, Player},
    settings::Grpo,
    trainer::Loss,
};

/// What to play, what to make examples of, and what loss to descend. Each part is GRPO's until it
/// is replaced. Rewards, warm-up, checkpoints and the report come with it.
///
/// A plugin returns one from [`Training::method`](inoculate_engine::extend::Training::method).
#[derive(Resource, Clone)]
pub struct Recipe {
    pub(crate) settings: Arc<Grpo>,
    pub(crate) player: Arc<dyn Player>,
    pub(crate) examples: Arc<dyn ExampleMaker>,
    /// `None` for each side's own `objective`.
    pub(crate) loss: Option<Arc<dyn Loss>>,
}

impl Recipe {
    /// GRPO with these `settings`.
    pub fn new(settings: &Grpo) -> Self {
        let settings = Arc::new(settings.clone());
        Self { settings, player: Arc::new(Groups), examples: Arc::new(AllSamples), loss: None }
    }

    /// The same, playing other episodes.
    pub fn with_player(self, player: impl Player) -> Self {
        Self { player: Arc::new(player), ..self }
    }

    /// The same, learning from other examples.
    pub fn with_examples(self, examples: impl ExampleMaker) -> Self {
        Self { examples: Arc::new(examples), ..self }
    }

    /// The same, descending another loss.
    pub fn with_loss(self, loss: impl Loss) -> Self {
        Self { loss: Some(Arc::new(loss)), ..self }
    }
}
