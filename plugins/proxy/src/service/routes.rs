//! Finds the episode that a service's call of a model belongs to.

use std::sync::{Arc, Mutex};

use hyper::Method;
use indexmap::IndexMap;

use crate::{client::Client, head::Head, lock::lock};

pub struct Routes {
    /// The header that tells episodes apart. With none, only one is live.
    header: Option<String>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By the id that their requests carry.
    live: IndexMap<String, Arc<Client>>,
    /// While the service starts: the episode that has started it. It gets the calls that are made meanwhile.
    starter: Option<Arc<Client>>,
    /// How many calls belonged to no episode.
    strays: u64,
}

/// An episode's place among the routes. The service's calls for it are known until this is dropped.
pub struct Route {
    routes: Arc<Routes>,
    pub id: String,
}

impl Routes {
    pub fn new(header: Option<String>) -> Self {
        Self { header, table: Mutex::default() }
    }

    pub fn add(self: &Arc<Self>, id: String, client: &Arc<Client>) -> Route {
        lock(&self.table).live.insert(id.clone(), client.clone());
        Route { routes: self.clone(), id }
    }

    pub fn client_for(&self, head: &Head) -> Option<Arc<Client>> {
        let mut table = lock(&self.table);
        let own = match &self.header {
            Some(name) => {
                let value = head.header(name).unwrap_or_default();
                table.live.iter().find(|(id, _)| value.contains(&**id))
            }
            None => table.live.last(),
        };
        let client = own.map(|(_, client)| client).or(table.starter.as_ref()).cloned();
        table.strays += u64::from(
            client.is_none() && (head.method() == Method::POST || head.site_target().is_some()),
        );
        client
    }

    pub fn set_starter(&self, client: Option<Arc<Client>>) {
        lock(&self.table).starter = client;
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.table).live.is_empty()
    }

    pub fn strays(&self) -> u64 {
        lock(&self.table).strays
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        lock(&self.routes.table).live.shift_remove(&self.id);
    }
}
