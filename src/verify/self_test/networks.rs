//! The networks of the self-test. Each takes a device and a schedule, and tells whether they give the CPU's results.

use std::sync::Arc;

use crate::engine::Schedule;
use crate::engine::Schedule::{Plain, Thread, Window, Workgroup};
use crate::engine::cpu::Processor;
use crate::engine::gpu::Device;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::run::{BuiltModel, Instance, Options, start_cpu, start_untested_gpu};
use crate::store::{Results, RunFacts, finish, observe};

/// A model that is large enough for a fault between warps or workgroups to show.
pub struct TestNetwork {
    pub name: &'static str,
    text: &'static str,
    /// The schedules whose ordinary self-test runs it. The full test tries it on all of them.
    pub vouches_for: &'static [Schedule],
}

macro_rules! network {
    ($name:literal, $vouches_for:expr) => {
        TestNetwork { name: $name, text: include_str!(concat!($name, ".toml")), vouches_for: &$vouches_for }
    };
}

pub const NETWORKS: [TestNetwork; 8] = [
    network!("sparse", [Plain, Window, Workgroup]),
    network!("static", [Window]),
    network!("competition", [Plain, Workgroup]),
    network!("trials", [Thread]),
    network!("contention", []),
    network!("batches", []),
    network!("reward", []),
    network!("convolution", []),
];

impl TestNetwork {
    pub fn build(&self) -> Result<BuiltModel> {
        let model = Model::parse(self.text, self.name, &[] as &[&str])?;
        BuiltModel::new(&model, &Options { threads: Some(1), ..Options::default() })
    }

    pub fn is_exact_on(&self, device: &Arc<Device>, schedule: Schedule) -> Result<bool> {
        let built = self.build()?;
        let bits = |results: Results| (results.trial_digests, results.recordings);
        let found = match run_to_end(&built, start_untested_gpu(&built, &schedule.into(), device)?) {
            Err(Error::Diverged(_)) => return Ok(false),
            results => bits(results?),
        };
        Ok(found == bits(run_to_end(&built, start_cpu(&built, None, Processor::default())?)?))
    }
}

pub fn run_to_end(built: &BuiltModel, instance: Instance) -> Result<Results> {
    let mut run = observe(built, instance)?;
    run.advance_in_timed_spans(run.driver.remaining_steps())?;
    finish(run, RunFacts::default())
}

/// A small recurrent network that learns.
#[cfg(test)]
pub fn small_network() -> Model {
    use crate::model::{Input, Plasticity, Population, Projection, Value};
    let cells = Population::new("alif", 24).param("tau_m", Value::uniform(5.0, 30.0)).param("bias", 0.7);
    let recurrent = Projection::new("cells", "cells", Value::normal(0.0, 0.2));
    Model::new(1.0, 100.0)
        .input("noise", Input::poisson(16, 100.0))
        .population("cells", cells)
        .projection("drive", Projection::new("noise", "cells", 0.05))
        .projection("recurrent", recurrent.plasticity(Plasticity::stdp().param("w_min", -1.0)))
}
