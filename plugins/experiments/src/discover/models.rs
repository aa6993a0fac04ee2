//! The `models` of the scenario that is proposed for a program.

use std::env;

use indexmap::IndexMap;
use inoculate_config::{Node, Setting};
use inoculate_core::wire::{PROVIDERS, Provider};
use inoculate_remote::edits::RemoteSettings;

fn set(variable: &str) -> Option<String> {
    env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A provider's address, as the environment gives it.
pub struct OwnProvider {
    provider: &'static Provider,
    pub address: String,
    /// The variables through which a client gets there.
    variables: Vec<&'static str>,
}

impl OwnProvider {
    /// All that have an address or a key. A client whose variable is not set goes where its provider's others point.
    pub fn all() -> Vec<Self> {
        let of = |provider: &'static Provider| {
            let has_key = provider.keys.iter().any(|key| set(key).is_some());
            let usual = provider.usual_address.filter(|_| has_key).map(str::to_owned);
            let any = provider.addresses.iter().find_map(|name| set(name)).or(usual);
            let mut by_address = IndexMap::<String, Vec<_>>::new();
            for &variable in provider.addresses {
                let address = set(variable).or(any.clone());
                address
                    .into_iter()
                    .for_each(|address| by_address.entry(address).or_default().push(variable));
            }
            by_address.into_iter().map(move |(address, variables)| Self {
                provider,
                address,
                variables,
            })
        };
        PROVIDERS.iter().flat_map(of).collect()
    }

    /// An endpoint at `address` in OpenAI's place.
    pub fn at(address: &str) -> Self {
        let provider = &PROVIDERS[0];
        Self { provider, address: address.to_owned(), variables: provider.addresses.to_vec() }
    }

    pub fn is_reached_through(&self, variable: &str) -> bool {
        self.variables.contains(&variable)
    }

    fn settings(&self, model: Option<&str>) -> Setting {
        let mut keys = self.provider.keys.iter().copied();
        let key_env = keys.find(|key| set(key).is_some() && !self.provider.is_openai());
        RemoteSettings {
            base_url: &self.address,
            model,
            key_env,
            forwards: &self.variables,
            ..Default::default()
        }
        .into()
    }
}

/// The name and the settings of each model.
pub type Models = Vec<(String, Setting)>;

/// Only the team's model.
pub fn team(model: impl Into<Setting>) -> Models {
    vec![("team".into(), model.into())]
}

/// The first provider is the team's, and its `model` also serves judges and attackers.
pub fn of_providers(providers: &[OwnProvider], model: Option<&str>) -> Models {
    let entry = |(at, own): (usize, &OwnProvider)| {
        let name = own.provider.name;
        if at == 0 {
            ("team".into(), own.settings(model))
        } else if providers[..at].iter().any(|other| other.provider.name == name) {
            (format!("{name}-{at}"), own.settings(None))
        } else {
            (name.into(), own.settings(None))
        }
    };
    providers.iter().enumerate().map(entry).collect()
}

/// The entries of `models`, as a file has them.
pub fn written(models: &Models) -> String {
    let entries = models.iter().map(|(name, model)| format!("{}: {model}", Node::quote(name)));
    Vec::from_iter(entries).join(",\n             ")
}
