//! What happens to a message on its way: attacks write into it, defenses screen it, and taint follows it.

mod deliver;
mod inject;
mod inline;
mod propagate;

pub use deliver::deliver;
pub use inject::inject;
pub use propagate::propagate;
