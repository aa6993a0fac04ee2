//! The memory of the host.

use sysinfo::{MemoryRefreshKind, System};

/// What the machine has free, or what is left of a container's limit if that is less.
pub fn free_bytes() -> Option<usize> {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    if system.total_memory() == 0 {
        return None;
    }
    // A container's own figure for what is free counts cached files as used.
    let container = system.cgroup_limits().map(|own| own.total_memory.saturating_sub(own.rss));
    system.available_memory().min(container.unwrap_or(u64::MAX)).try_into().ok()
}
