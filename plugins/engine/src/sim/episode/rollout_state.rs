//! What the systems share during one rollout.

use std::sync::Arc;

use bevy_ecs::resource::Resource;
use inoculate_config::ModelName;
use inoculate_core::Problem;

use crate::{
    Scenario,
    request::{Request, ServicePools},
    sim::cases::{Finished, Play},
};

#[derive(Resource)]
pub struct RolloutState {
    pub scenario: Arc<Scenario>,
    /// Episodes to admit, each with its job's position.
    pub queue: Vec<(u64, Play)>,
    /// Requests that their policies have yet to see, in episode order.
    pub requests: Vec<(ModelName, Request)>,
    pub services: ServicePools,
    pub retired: Vec<(u64, Play, Finished)>,
    /// Whether any episode did more in this tick than wait.
    pub moved: bool,
    pub stopped_by: Option<Problem>,
}

impl RolloutState {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        let (queue, requests, services, retired) = Default::default();
        Self { scenario, queue, requests, services, retired, moved: false, stopped_by: None }
    }
}

/// What becomes of requests for services in a world.
#[derive(Resource, Clone, Copy, Default, PartialEq, Eq)]
pub enum ServiceAccess {
    #[default]
    Call,
    /// Their stand-ins answer, in a rehearsal.
    StandIn,
    /// The rollout stops. Only the main world calls services, so that their limits hold.
    Refuse,
}

/// The most episodes that are live at once. Large teams get fewer, to bound the memory.
#[derive(Resource, Clone, Copy, Debug)]
pub struct Concurrency(pub usize);

impl Default for Concurrency {
    fn default() -> Self {
        Self(256)
    }
}
