//! Tells whether a device gives the CPU's bits: on the primitive operations, and on networks under each schedule.

#[cfg(feature = "cli")]
pub(crate) mod report;

use std::sync::Arc;

use fearless_simd::Level;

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
