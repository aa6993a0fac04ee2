//! Where tasks come from.

use crate::{Problem, Split, Task};

/// A source of tasks. Implement [`tasks_for`](Self::tasks_for).
pub trait Dataset: Send + Sync + 'static {
    /// The tasks of `split`.
    #[allow(deprecated, reason = "older plugins implement only `tasks`")]
    fn tasks_for(&self, split: Split) -> Result<Vec<Task>, Problem> {
        let _ = split;
        self.tasks()
    }

    /// The tasks of the split that is being loaded.
    #[deprecated(note = "use `tasks_for`, which is told the split")]
    #[allow(deprecated)]
    fn tasks(&self) -> Result<Vec<Task>, Problem> {
        self.tasks_for(crate::config::current_split())
    }
}

impl dyn Dataset {
    /// For a setting that holds a data set: its tasks in the split that the scenario is loaded for.
    pub fn tasks_being_loaded(&self) -> Result<Vec<Task>, Problem> {
        self.tasks_for(crate::config::Loading::split().unwrap_or_default())
    }
}
