//! Where tasks come from.

use inoculate_config::Loading;
use inoculate_core::{Problem, Split, Task};

/// A source of tasks.
pub trait Dataset: Send + Sync + 'static {
    /// The tasks of `split`.
    fn tasks_for(&self, split: Split) -> Result<Vec<Task>, Problem>;
}

impl dyn Dataset {
    /// For a setting that holds a data set: its tasks in the split that the scenario is loaded for.
    pub fn tasks_being_loaded(&self) -> Result<Vec<Task>, Problem> {
        self.tasks_for(Loading::split().unwrap_or_default())
    }
}
