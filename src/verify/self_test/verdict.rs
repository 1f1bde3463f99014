//! Takes a device and a schedule, and gives the self-test's verdict, which it remembers for later processes.

use std::sync::Arc;

use super::networks::NETWORKS;
use crate::engine::Schedule;
use crate::engine::gpu::Device;
use crate::error::{Error, Result};
use crate::run::cache;

/// Whether the first adapter whose name contains `adapter` gives the same bits as the CPU, on the primitive
/// operations and on short networks under every schedule.
pub fn self_test(adapter: &str) -> Result<bool> {
    let device = Device::open(Some(adapter))?;
    Schedule::GPU.into_iter().try_fold(true, |all, schedule| Ok(all && passes(&device, schedule)?))
}

/// Whether the device is exact under one schedule. The test runs only if its verdict is not remembered.
pub fn passes(device: &Arc<Device>, schedule: Schedule) -> Result<bool> {
    if let Some(exact) = cache::recall(&verdict_key(device, schedule)) {
        return Ok(exact);
    }
    let mut exact = device.primitives_are_exact()?;
    for network in NETWORKS.iter().filter(|network| network.vouches_for.contains(&schedule)) {
        match network.is_exact_on(device, schedule) {
            // No run can use a schedule that this driver is refused.
            Err(Error::Schedule(_)) => {}
            is_exact => exact &= is_exact?,
        }
    }
    cache::remember(&verdict_key(device, schedule), &exact);
    Ok(exact)
}

pub fn verdict_key(device: &Device, schedule: Schedule) -> String {
    format!("self-test of {schedule} on {}", device.adapter.identity())
}
