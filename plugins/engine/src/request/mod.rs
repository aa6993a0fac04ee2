//! One kind of request for all that is slow or outside the engine: generating a reply, scoring a
//! given one, calling a tool, and asking a program.
//!
//! A hook asks through [`Models`]. The request goes into its episode's [`CallLog`], and the hook
//! returns [`Halt::Waiting`]. When the answer is in the log, the hook is run again and finds it.

mod access;
mod clients;
mod log;
mod models;
mod policy;
mod service;
mod step;

pub use access::Access;
pub use clients::Clients;
pub(crate) use log::{Answer, CallLog, Entry, ModelQuery, Query};
pub use log::{Exchange, Party};
pub use models::Models;
pub use policy::{Answered, Policies, Policy, Provider, Request, ResumedDevice, Swaps, Ticket};
pub use service::Service;
pub(crate) use service::{NOT_REHEARSED, NOT_REPEATED, ServicePools};
pub use step::{Halt, Step};
