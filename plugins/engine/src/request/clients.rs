//! Programs that send requests to a policy which is being served.

use super::policy::{Answered, Request, Ticket};

/// What a policy that serves takes its requests from.
pub trait Clients {
    /// The requests that have come. If the policy `is_idle`, it waits for one. `None` ends the serving.
    fn take(&mut self, is_idle: bool) -> Option<Vec<Request>>;

    /// Whether anyone still waits for that reply. If it is streamed, `text` is asked for all of it so far.
    fn progress(&mut self, ticket: Ticket, text: &mut dyn FnMut() -> String) -> bool;

    /// Takes a whole reply.
    fn finish(&mut self, answered: Answered);
}
