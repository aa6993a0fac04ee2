//! What a run's manifest says of its scenario and its models.

use inoculate_core::{Problem, limits};
use inoculate_records::store::Manifest;
use sha2::{Digest, Sha256};

use super::{draft::Draft, parts::Scenario};
use crate::request::Policies;

impl Draft {
    /// Describes a run of this draft, of which the splits `loaded` are played by these `policies`.
    pub fn manifest(&self, loaded: &[&Scenario], policies: &Policies) -> Result<Manifest, Problem> {
        let mut manifest = Manifest::new(&self.root);
        for scenario in loaded {
            for file in scenario.data_files() {
                let hash = Sha256::digest(file.read(limits::DATA_BYTES)?);
                let hash = hash.iter().map(|byte| format!("{byte:02x}")).collect();
                manifest.data.insert(file.path().display().to_string(), hash);
            }
            for (.., listed) in scenario.external_environments() {
                manifest.listings.insert(listed.environment.identity(), listed.listing.clone());
            }
        }
        for (name, policy) in &policies.0 {
            if let Some(revision) = policy.revision() {
                manifest.models.insert(name.clone(), revision);
            }
            let details = policy.details();
            if !details.is_empty() {
                manifest.model_details.insert(name.clone(), details);
            }
        }
        Ok(manifest)
    }
}
