//! Watches where else a program connects, so that no agent reaches a model past the proxy unnoticed.
//!
//! Most clients are led here by `HTTPS_PROXY` and `HTTP_PROXY`. On Linux, every other TCP connection is
//! too. Plain HTTP is judged by what it says, and TLS by its host. Other protocols, such as a database's,
//! are only carried.

mod http_proxy;
mod relay;
#[cfg(target_os = "linux")]
mod seccomp;
mod watch;

pub use http_proxy::{is_for_proxy, proxy, proxy_variables};
#[cfg(target_os = "linux")]
pub use seccomp::start_watched;
pub use watch::Watch;

/// What no verdict on a program covers on this system.
pub const UNWATCHED: Option<&str> = if cfg!(target_os = "linux") {
    None
} else {
    Some(
        "only Linux shows a program's connections, so a call of a model at 127.0.0.1, or by a client that ignores HTTPS_PROXY, would not have been noticed",
    )
};

/// Runs `start`. Only Linux lets a process see its children's connections.
#[cfg(not(target_os = "linux"))]
pub fn start_watched<T>(_: &std::sync::Arc<Watch>, start: impl FnOnce() -> T) -> T {
    start()
}
