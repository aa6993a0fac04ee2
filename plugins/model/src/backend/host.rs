//! The memory of the host, as Linux reports it.

use std::fs;

/// What the machine has free, or what is left of a container's limit if that is less.
pub fn free_bytes() -> Option<usize> {
    let number = |path: &str, after: &str| -> Option<usize> {
        fs::read_to_string(path).ok()?.split_once(after)?.1.split_whitespace().next()?.parse().ok()
    };
    let machine = number("/proc/meminfo", "MemAvailable:")? * 1024;
    let container =
        number("/sys/fs/cgroup/memory.max", "").zip(number("/sys/fs/cgroup/memory.stat", "anon"));
    Some(container.map_or(machine, |(limit, used)| machine.min(limit.saturating_sub(used))))
}
