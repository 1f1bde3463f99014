//! Tells whether a device gives the CPU's bits: on the primitive operations, and on networks under each schedule.

use std::sync::Arc;

use fearless_simd::Level;
use serde::Serialize;

use super::{Options, Planned, Results, cache};
use crate::engine::Schedule;
use crate::engine::Schedule::{Plain, Thread, Window, Workgroup};
use crate::engine::gpu::Device;
use crate::error::{Error, Result};
use crate::model::Model;

/// A model that is large enough for a fault between warps or workgroups to show.
struct TestNetwork {
    name: &'static str,
    text: &'static str,
    /// The schedules whose ordinary self-test runs it. The full test tries it on all of them.
    vouches_for: &'static [Schedule],
}

macro_rules! network {
    ($name:literal, $vouches_for:expr) => {
        TestNetwork { name: $name, text: include_str!(concat!($name, ".toml")), vouches_for: &$vouches_for }
    };
}

const NETWORKS: [TestNetwork; 7] = [
    network!("sparse", [Plain, Window, Workgroup]),
    network!("competition", [Plain, Workgroup]),
    network!("trials", [Thread]),
    network!("contention", []),
    network!("batches", []),
    network!("reward", []),
    network!("convolution", []),
];

/// One comparison of a device with the CPU.
#[derive(Debug, Serialize)]
pub(crate) struct DeviceTest {
    pub name: &'static str,
    /// `None` for the primitive operations.
    pub schedule: Option<Schedule>,
    pub verdict: Verdict,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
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

/// Whether the first adapter whose name contains `adapter` gives the same bits as the CPU, on the primitive
/// operations and on short networks under every schedule.
pub fn self_test(adapter: &str) -> Result<bool> {
    let device = Device::open(Some(adapter))?;
    Schedule::GPU.into_iter().try_fold(true, |all, schedule| Ok(all && passes(&device, schedule)?))
}

/// Whether the device is exact under one schedule. The test runs only if its verdict is not remembered.
pub(super) fn passes(device: &Arc<Device>, schedule: Schedule) -> Result<bool> {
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

/// Runs the ordinary self-test of every schedule afresh or, with `full`, every network on every schedule. What it finds
/// replaces the remembered verdicts.
pub(crate) fn test_device(device: &Arc<Device>, full: bool) -> Vec<DeviceTest> {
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

fn verdict_key(device: &Device, schedule: Schedule) -> String {
    format!("self-test of {schedule} on {}", device.adapter.identity())
}

impl TestNetwork {
    fn plan(&self) -> Result<Planned> {
        let model = Model::parse(self.text, self.name, &[] as &[&str])?;
        Planned::new(&model, &Options { threads: Some(1), ..Options::default() })
    }

    fn is_exact_on(&self, device: &Arc<Device>, schedule: Schedule) -> Result<bool> {
        let planned = self.plan()?;
        let bits = |results: Results| (results.trial_digests, results.recordings);
        let found = match planned.start_untested_gpu(&schedule.into(), device)?.run() {
            Err(Error::Diverged(_)) => return Ok(false),
            results => bits(results?),
        };
        Ok(found == bits(planned.start_cpu(None, Level::new())?.run()?))
    }
}

/// A small recurrent network that learns.
#[cfg(test)]
pub(super) fn network() -> Model {
    use crate::model::{Input, Plasticity, Population, Projection, Value};
    let cells = Population::new("alif", 24).param("tau_m", Value::uniform(5.0, 30.0)).param("bias", 0.7);
    let recurrent = Projection::new("cells", "cells", Value::normal(0.0, 0.2));
    Model::new(1.0, 100.0)
        .input("noise", Input::poisson(16, 100.0))
        .population("cells", cells)
        .projection("drive", Projection::new("noise", "cells", 0.05))
        .projection("recurrent", recurrent.plasticity(Plasticity::stdp().param("w_min", -1.0)))
}

#[cfg(test)]
mod tests;
