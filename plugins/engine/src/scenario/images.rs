//! The files of the images that agents are shown.

use std::{path::PathBuf, sync::Arc};

use indexmap::IndexSet;
use inoculate_config::{Expression, Vars, require_trust_to_read};
use inoculate_core::{Problem, Task};
use serde_json::Value;

use super::{spec::AgentSpec, team::Team};

impl AgentSpec {
    /// The images that it is shown in the turn that `vars` describes.
    pub(crate) fn image_paths(&self, vars: &Vars) -> Result<Vec<PathBuf>, Problem> {
        let Some(images) = &self.images else { return Ok(Vec::new()) };
        let paths = paths(images, vars)?;
        paths
            .iter()
            .try_for_each(|path| require_trust_to_read(path, images.place(), self.trusted))?;
        Ok(paths)
    }
}

fn paths(images: &Expression, vars: &Vars) -> Result<Vec<PathBuf>, Problem> {
    let named = match images.value(vars)? {
        Value::Array(paths) => paths,
        one => vec![one],
    };
    let path = |named: &Value| match named.as_str() {
        Some(path) => Ok(images.place().source().location().sibling(path).path().to_owned()),
        None => Err(Problem::bad_input("expected a path, or a list of paths").at(images.place())),
    };
    named.iter().filter(|value| !value.is_null() && *value != "").map(path).collect()
}

/// The images of all `tasks`, as far as they do not depend on what is said in an episode.
pub fn foreseeable(team: &Team, tasks: &[Task]) -> Result<IndexSet<PathBuf>, Problem> {
    let mut all = IndexSet::new();
    for alike in team.members.chunk_by(|one, next| Arc::ptr_eq(&one.spec, &next.spec)) {
        let spec = &alike[0].spec;
        let Some(images) = &spec.images else { continue };
        let members = if images.uses("agent") { alike } else { &alike[..1] };
        for (member, task) in members.iter().flat_map(|one| tasks.iter().map(move |t| (one, t))) {
            let vars = Vars::of_episode(task, &"".into()).with_value("agent", member.name.clone());
            let shown = |attacked| paths(images, &vars.clone().with("attacked", attacked)).ok();
            for path in [false, true].into_iter().filter_map(shown).flatten() {
                if all.insert(path.clone()) {
                    require_trust_to_read(&path, images.place(), spec.trusted)?;
                }
            }
        }
    }
    Ok(all)
}
