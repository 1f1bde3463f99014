//! Tells whether a device keeps the rules of arithmetic that equal bits rest on.

use std::sync::Arc;

use super::{Options, Planned};
use crate::engine::gpu::Device;
use crate::error::Result;
use crate::model::{Input, Model, Plasticity, Population, Projection, Value};

/// Whether the first adapter whose name contains `adapter` gives the same bits as the CPU, on the primitive
/// operations and on a short recurrent network.
pub fn self_test(adapter: &str) -> Result<bool> {
    passes(&Device::open(Some(adapter))?)
}

pub(super) fn passes(device: &Arc<Device>) -> Result<bool> {
    if let Some(exact) = device.exact.get() {
        return Ok(*exact);
    }
    let planned = Planned::new(&network(), &Options::default())?;
    let exact = device.primitives_are_exact()?
        && planned.start_untested_gpu(&Options::default(), device)?.run()?.trial_digests
            == planned.start_reference()?.run()?.trial_digests;
    Ok(*device.exact.get_or_init(|| exact))
}

pub(super) fn network() -> Model {
    let cells = Population::new("alif", 24).param("tau_m", Value::uniform(5.0, 30.0)).param("bias", 0.7);
    let recurrent = Projection::new("cells", "cells", Value::normal(0.0, 0.2));
    Model::new(1.0, 100.0)
        .input("noise", Input::poisson(16, 100.0))
        .population("cells", cells)
        .projection("drive", Projection::new("noise", "cells", 0.05))
        .projection("recurrent", recurrent.plasticity(Plasticity::stdp().param("w_min", -1.0)))
}

#[cfg(test)]
mod tests {
    use super::super::verify::{Outcome, check};
    use super::*;
    use crate::error::Error;

    const PRODUCT: &str = "let product = a * b;";

    fn device_with_product(faulty: &str) -> Option<Arc<Device>> {
        match Device::open(None) {
            Err(Error::NoAdapter(reason)) if std::env::var_os("SPIKELET_REQUIRE_GPU").is_none() => {
                use std::io::Write;
                std::io::stderr()
                    .write_all(format!("SKIPPED a test of faulty devices: {reason}\n").as_bytes())
                    .unwrap();
                None
            }
            device => Some(device.unwrap().with_fault(PRODUCT, faulty)),
        }
    }

    fn outcome_on(device: &Arc<Device>, model: &Model) -> Outcome {
        let planned = Planned::new(model, &Options::default()).unwrap();
        check(&planned, &[&|| planned.start_gpu(&Options::default(), device)], &mut |_| {}).unwrap().remove(0).outcome
    }

    #[test]
    fn a_device_that_truncates_is_flagged_avoided_and_checked_step_by_step() {
        let Some(device) = device_with_product("let product = real(bits(a * b) & 0xfffffffeu);") else { return };
        assert!(!device.primitives_are_exact().unwrap());
        let planned = Planned::new(&network(), &Options::default()).unwrap();
        let results = planned.start_gpu(&Options::default(), &device).unwrap().run().unwrap();
        assert!(results.summary.backend.bits_may_differ);
        assert_ne!(results.summary.digest, planned.start_reference().unwrap().run().unwrap().summary.digest);
        assert!(planned.start_if_exact(&Options::default(), &device).err().unwrap().contains("fails the self-test"));
        match outcome_on(&device, &network()) {
            Outcome::Close { worst, .. } => assert!(worst > 0.0),
            other => panic!("{other}"),
        }
    }

    #[test]
    fn a_device_that_is_far_off_fails_even_within_the_tolerance() {
        let Some(device) = device_with_product("let product = real(bits(a * b) & 0xffffc000u);") else { return };
        assert!(matches!(outcome_on(&device, &network()), Outcome::Differs(_)));
    }

    #[test]
    fn a_fault_that_escapes_the_self_test_is_traced_to_its_step_neuron_and_variable() {
        let Some(device) = device_with_product("let product = select(a * b, 0.5, a == 0.375);") else { return };
        device.exact.set(true).unwrap();
        let spike = crate::model::Spike { sample: 0, time: 6.0, neuron: 0 };
        let model = Model::new(1.0, 20.0)
            .input("x", Input::spikes(1, crate::model::SpikeTable::from_iter([spike])))
            .population("out", Population::new("lif", 3))
            .projection("kick", Projection::new("x", "out", vec![0.25, 0.25, 0.375]));
        let Outcome::Differs(difference) = outcome_on(&device, &model) else { panic!("the fault went unseen") };
        assert_eq!((difference.position.step, difference.element, &*difference.variable), (7, 2, "out.v"));
    }
}
