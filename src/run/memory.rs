//! How much memory this machine has to give, in bytes. Where the system does not tell, nothing is refused.

use sysinfo::System;

fn measure(bytes: impl FnOnce(&System) -> u64) -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    bytes(&system).min(address_space(&mut system).unwrap_or(u64::MAX))
}

/// This process, with the memory that it takes right now.
#[cfg(any(unix, feature = "cli"))]
pub fn this_process(system: &mut System) -> Option<&sysinfo::Process> {
    let process = sysinfo::get_current_pid().ok()?;
    let only_memory = sysinfo::ProcessRefreshKind::nothing().with_memory().without_tasks();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[process]), false, only_memory);
    system.process(process)
}

/// What `ulimit -v` leaves to this process, if it is set.
#[cfg(unix)]
fn address_space(system: &mut System) -> Option<u64> {
    /// What the allocator sets aside for a thread that starts later, with its stack.
    const LATER_THREAD: u64 = 70 << 20;
    let limit = rlimit::Resource::AS.get_soft().ok().filter(|limit| *limit != rlimit::INFINITY)?;
    Some(limit.saturating_sub(this_process(system)?.virtual_memory() + LATER_THREAD))
}

#[cfg(not(unix))]
fn address_space(_: &mut System) -> Option<u64> {
    None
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
