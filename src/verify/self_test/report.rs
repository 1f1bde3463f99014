//! The self-test with a verdict for each network and schedule, as `spikelet devices` shows it.

use std::sync::Arc;

use serde::Serialize;

use super::networks::NETWORKS;
use super::verdict::verdict_key;
use crate::engine::Schedule;
use crate::engine::gpu::Device;
use crate::error::{Error, Result};
use crate::run::cache;

/// One comparison of a device with the CPU.
#[derive(Debug, Serialize)]
pub struct DeviceTest {
    pub name: &'static str,
    /// `None` for the primitive operations.
    pub schedule: Option<Schedule>,
    pub verdict: Verdict,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Equal,
    Differs,
    /// The schedule does not take this network, for this reason.
    Refused(String),
    Error(String),
}

impl Verdict {
    fn of(is_equal: Result<bool>) -> Self {
        match is_equal {
            Ok(true) => Self::Equal,
            Ok(false) => Self::Differs,
            Err(Error::Schedule(reason)) => Self::Refused(reason),
            Err(error) => Self::Error(error.to_string()),
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Differs | Self::Error(_))
    }
}

/// Runs the ordinary self-test of every schedule afresh or, with `full`, every network on every schedule. What it finds
/// replaces the remembered verdicts.
pub fn test_device(device: &Arc<Device>, full: bool) -> Vec<DeviceTest> {
    let primitives = Verdict::of(device.primitives_are_exact());
    let mut tests = vec![DeviceTest { name: "arithmetic", schedule: None, verdict: primitives }];
    for schedule in Schedule::GPU {
        for network in NETWORKS.iter().filter(|network| full || network.vouches_for.contains(&schedule)) {
            let verdict = Verdict::of(network.is_exact_on(device, schedule));
            tests.push(DeviceTest { name: network.name, schedule: Some(schedule), verdict });
        }
        let own = || tests.iter().filter(|test| test.schedule.is_none_or(|tested| tested == schedule));
        // An error, such as a lack of memory, says nothing lasting about the device.
        let differs = own().any(|test| test.verdict == Verdict::Differs);
        if differs || !own().any(|test| test.verdict.is_failure()) {
            cache::remember(&verdict_key(device, schedule), &!differs);
        }
    }
    tests
}
