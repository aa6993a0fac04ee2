//! The tasks that an external environment lists.

use inoculate_config::{EnvironmentName, Loading};
use inoculate_core::{Problem, Split, Task};
use inoculate_engine::extend::Dataset;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct FromEnvironment {
    name: EnvironmentName,
    /// If not, the test split has every task, as a benchmark's published figures do.
    #[serde(default = "yes")]
    hold_out: bool,
}

fn yes() -> bool {
    true
}

impl Dataset for FromEnvironment {
    fn tasks_for(&self, split: Split) -> Result<Vec<Task>, Problem> {
        let listing = Loading::current(|loading| loading.listed.get(&*self.name).cloned());
        let listing = listing.filter(|listing| !listing.tasks.is_empty()).ok_or_else(|| {
            Problem::bad_input(format!("the environment `{}` lists no tasks", self.name))
        })?;
        let takes_all = split == Split::Test && !self.hold_out;
        let own =
            listing.tasks.iter().filter(|(_, own)| takes_all || own.is_none_or(|own| own == split));
        Ok(own.map(|(task, _)| task.clone()).collect())
    }
}
