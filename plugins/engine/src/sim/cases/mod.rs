//! What a rollout is asked to play, in which order a case's episodes are played, and what comes back.

mod case;
mod clean_plays;
mod fork;
mod job;
mod open_case;
mod overrides;
mod played;

pub use case::{Arms, Case};
pub use clean_plays::shown_in;
pub use clean_plays::{CleanPlays, Injected};
pub use fork::Fork;
pub use job::{Job, SearchQuery};
pub use open_case::{OpenCase, Play};
pub use overrides::Override;
pub use played::{Finished, Played, Steering};
