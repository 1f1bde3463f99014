//! The self-test, on devices with planted faults.

use std::sync::Arc;

use super::networks::{NETWORKS, run_to_end, small_network};
use super::verdict::{passes, verdict_key};
use crate::engine::Schedule::{Plain, Window, Workgroup};
use crate::engine::cpu::Processor;
use crate::engine::gpu::Device;
use crate::model::{Input, Model, Population, Projection};
use crate::run::auto::GpuRequest;
use crate::run::{BuiltModel, Options, cache, start_cpu, start_gpu, start_reference};
use crate::test_support::{has_gpu, skip};
use crate::verify::compare::check;
use crate::verify::outcome::Outcome;

const PRODUCT: &str = "let product = a * b;";

fn device_with_product(faulty: &str) -> Option<Arc<Device>> {
    device_with(PRODUCT, faulty)
}

fn device_with(sound: &str, faulty: &str) -> Option<Arc<Device>> {
    has_gpu().then(|| Device::open(None).unwrap().with_fault(sound, faulty))
}

fn outcome_on(device: &Arc<Device>, model: &Model) -> Outcome {
    let built = BuiltModel::new(model, &Options::default()).unwrap();
    check(&built, &[&|| start_gpu(&built, &Options::default(), device, passes)], &mut |_| {}).unwrap().remove(0).outcome
}

#[test]
fn a_device_that_truncates_is_flagged_avoided_and_checked_step_by_step() {
    let Some(device) = device_with_product("let product = real(bits(a * b) & 0xfffffffeu);") else { return };
    assert!(!device.primitives_are_exact().unwrap());
    let built = BuiltModel::new(&small_network(), &Options::default()).unwrap();
    let results = run_to_end(&built, start_gpu(&built, &Options::default(), &device, passes).unwrap()).unwrap();
    assert!(results.summary.backend.bits_may_differ);
    assert_ne!(results.summary.digest, run_to_end(&built, start_reference(&built).unwrap()).unwrap().summary.digest);
    assert!(results.summary.backend.warnings().any(|warning| warning.contains("fails the self-test")));
    let tried = GpuRequest::new(built.plan.clone(), &Options::default(), passes).launch(&device, Plain, u64::MAX);
    assert!(tried.err().unwrap().to_string().contains("fails the self-test"));
    match outcome_on(&device, &small_network()) {
        Outcome::Close { worst, .. } => assert!(worst > 0.0),
        other => panic!("{other}"),
    }
}

#[test]
fn a_device_that_is_far_off_fails_even_within_the_tolerance() {
    let Some(device) = device_with_product("let product = real(bits(a * b) & 0xffffc000u);") else { return };
    assert!(matches!(outcome_on(&device, &small_network()), Outcome::Differs(_)));
}

#[test]
fn a_fault_that_escapes_the_self_test_is_traced_to_its_step_neuron_and_variable() {
    let Some(device) = device_with_product("let product = select(a * b, 0.5, a == 0.375);") else { return };
    cache::remember(&verdict_key(&device, Workgroup), &true);
    let spike = crate::model::Spike { sample: 0, time: 6.0, neuron: 0 };
    let model = Model::new(1.0, 20.0)
        .input("x", Input::spikes(1, crate::model::SpikeTable::from_iter([spike])))
        .population("out", Population::new("lif", 3))
        .projection("kick", Projection::new("x", "out", vec![0.25, 0.25, 0.375]));
    let Outcome::Differs(difference) = outcome_on(&device, &model) else { panic!("the fault went unseen") };
    assert_eq!((difference.position.step, difference.element, &*difference.variable), (7, 2, "out.v"));
}

#[test]
fn every_network_fires() {
    for network in &NETWORKS {
        let built = network.build().unwrap();
        let rates =
            run_to_end(&built, start_cpu(&built, None, Processor::default()).unwrap()).unwrap().summary.rates_hz;
        // One winner in each step gives 300 neurons 3.3 Hz at most.
        assert!(rates.values().all(|rate| (2.0..600.0).contains(rate)), "{}: {rates:?}", network.name);
    }
}

/// Hardware may hide a missing barrier or guard by luck. Mesa's software drivers do not.
fn on_mesa_with(sound: &str, faulty: &str) -> Option<Arc<Device>> {
    let device = device_with(sound, faulty).filter(|device| device.adapter.name.contains("llvmpipe"));
    if device.is_none() {
        skip("the adapter is not llvmpipe");
    }
    device
}

#[test]
fn a_missing_barrier_fails_the_schedules_that_need_it() {
    for schedule in [Workgroup, Window] {
        let Some(device) = on_mesa_with("workgroupBarrier();", "") else { return };
        assert!(!passes(&device, schedule).unwrap(), "{schedule}");
    }
}

#[test]
fn a_missing_guard_fails_the_test() {
    let Some(device) = on_mesa_with("return real(bits(x) | zero);", "return x;") else { return };
    assert!(!device.primitives_are_exact().unwrap());
}

#[test]
fn a_verdict_is_remembered_for_its_device_and_schedule() {
    let Some(device) = device_with("", "") else { return };
    assert!(passes(&device, Window).unwrap());
    assert_eq!([Window, Plain].map(|schedule| cache::recall(&verdict_key(&device, schedule))), [Some(true), None]);
    cache::remember(&verdict_key(&device, Window), &false);
    assert!(!passes(&device, Window).unwrap());
}

#[test]
fn auto_does_not_try_a_gpu_that_memory_cannot_spare() {
    let Some(device) = device_with("", "") else { return };
    let request = GpuRequest::new(
        BuiltModel::new(&small_network(), &Options::default()).unwrap().plan,
        &Options::default(),
        passes,
    );
    let refusal = request.launch(&device, Plain, 1 << 20).err().unwrap().to_string();
    assert!(refusal.contains("is unused"), "{refusal}");
}
