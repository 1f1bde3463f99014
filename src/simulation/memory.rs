//! How much memory this machine has to give, in bytes. Where the system does not tell, nothing is refused.

use sysinfo::System;

fn measure(bytes: impl FnOnce(&System) -> u64) -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    bytes(&system)
}

/// What a model may take.
pub fn free() -> u64 {
    measure(|system| {
        // macOS counts little as available that it would free on demand, and a container has its own limit.
        let free = system.available_memory().max(system.total_memory() / 2);
        system.cgroup_limits().map_or(free, |limits| free.min(limits.total_memory))
    })
}

/// What can be taken now, at no cost to anything that runs.
pub fn unused() -> u64 {
    measure(|system| {
        let in_container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
        system.available_memory().min(in_container.unwrap_or(u64::MAX))
    })
}
