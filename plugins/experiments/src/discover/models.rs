//! The `models` of the scenario that is proposed for a program.

use std::env;

use indexmap::IndexMap;
use inoculate_config::Node;
use inoculate_core::wire::{PROVIDERS, Provider};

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

    fn settings(&self, model: Option<&str>) -> String {
        let key =
            self.provider.keys.iter().find(|key| set(key).is_some() && !self.provider.is_openai());
        let variables =
            Vec::from_iter(self.variables.iter().map(|name| Node::quote(name))).join(", ");
        let settings = [
            Some(format!("base_url: {}", Node::quote(&self.address))),
            model.map(|model| format!("model: {}", Node::quote(model))),
            key.map(|key| format!("key_env: {}", Node::quote(key))),
            Some(format!("forwards: [{variables}]")),
        ];
        format!("Remote({})", Vec::from_iter(settings.into_iter().flatten()).join(", "))
    }
}

/// The entries of `models`. The first provider is the team's, and its `model` also serves judges and attackers.
pub fn entries(providers: &[OwnProvider], model: Option<&str>) -> String {
    let entry = |(at, own): (usize, &OwnProvider)| match at {
        0 => format!("\"team\": {}", own.settings(model)),
        _ if providers[..at].iter().any(|other| other.provider.name == own.provider.name) => {
            format!("\"{}-{at}\": {}", own.provider.name, own.settings(None))
        }
        _ => format!("\"{}\": {}", own.provider.name, own.settings(None)),
    };
    Vec::from_iter(providers.iter().enumerate().map(entry)).join(",\n             ")
}
