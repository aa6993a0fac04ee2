//! An external environment and its listing, as a scenario holds them.

use std::sync::Arc;

use inoculate_config::{Loading, Node, is_trusted, lacks_trust};
use inoculate_core::{Listing, Problem};
use serde::{Deserialize, Deserializer};

use super::external::ExternalEnvironment;

/// An [`ExternalEnvironment`] that has been listed.
#[doc(hidden)]
#[derive(Clone)]
pub struct Listed {
    pub(crate) environment: Arc<dyn ExternalEnvironment>,
    pub(crate) listing: Arc<Listing>,
    trusted: bool,
}

impl Listed {
    /// Trust is needed only to reach the environment, and not to read a stored run's listing.
    pub(crate) fn reach(&self) -> Result<&dyn ExternalEnvironment, Problem> {
        reach(&*self.environment, self.trusted)
    }

    pub(super) fn read<'de, T, D>(deserializer: D) -> Result<Self, D::Error>
    where
        T: ExternalEnvironment + Deserialize<'de>,
        D: Deserializer<'de>,
    {
        let environment = Arc::new(T::deserialize(deserializer)?);
        let trusted = is_trusted();
        let list = || reach(&*environment, trusted)?.list();
        let cache = Loading::current(|loading| loading.listings.clone());
        let listing = cache.get_or_list(environment.identity(), list).map_err(Node::error)?;
        Ok(Self { environment, listing, trusted })
    }
}

fn reach(
    environment: &dyn ExternalEnvironment,
    trusted: bool,
) -> Result<&dyn ExternalEnvironment, Problem> {
    if trusted {
        Ok(environment)
    } else {
        Err(lacks_trust(&format!("use {}", environment.identity())))
    }
}
