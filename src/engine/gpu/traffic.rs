//! Tests what a run asks of the bus and the allocator, which decides its speed on hardware, and that the device
//! accounts for its work.

use std::cell::RefCell;

use super::{Device, Dispatch, adapters};
use crate::model::{Array, Data};
use crate::test_support::{has_gpu, skip};
use crate::{Error, Model, Schedule, Simulation};

#[derive(Debug, Default)]
pub struct Traffic {
    pub buffers: usize,
    /// Those that were compiled.
    pub modules: usize,
    /// The bytes of each.
    pub reads: Vec<usize>,
    pub submissions: Vec<Vec<Dispatch>>,
}

thread_local! {
    static TRAFFIC: RefCell<Traffic> = RefCell::default();
}

pub fn note(change: impl FnOnce(&mut Traffic)) {
    TRAFFIC.with_borrow_mut(change);
}

pub fn shipped(path: &str, overrides: &[&str]) -> Model {
    Model::load_with(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path), overrides).unwrap()
}

pub fn short_mnist() -> Model {
    let mut mnist = shipped("workloads/mnist.toml", &["episodes=96", "duration=10"]);
    let images = Array::from_bytes(&[96, 784], (0..96 * 784).map(|pixel| (pixel % 251) as u8).collect());
    mnist.inputs.entry("pixels".into()).and_modify(|pixels| pixels.images = Some(Data::from(images)));
    mnist
}

/// That of all steps but the first.
fn traffic(model: &Model) -> Traffic {
    // A device of its own has a staging buffer that no other test takes.
    let device = Device::open(None).unwrap().with_fault("", "");
    let mut simulation = Simulation::on_device(model, &device).unwrap();
    simulation.step().unwrap();
    TRAFFIC.take();
    simulation.advance(simulation.remaining_steps()).unwrap();
    TRAFFIC.take()
}

#[test]
fn runs_make_no_buffer_and_read_back_next_to_nothing() {
    if !has_gpu() {
        return;
    }
    // Only `coba` can diverge, so it alone has a word for each of its 4,000 neurons read after a span.
    for (model, most_reads, most_bytes) in [
        (short_mnist(), 8, 256),
        (shipped("workloads/trials.toml", &["episodes=96", "trials=64"]), 8, 256),
        (shipped("workloads/coba.toml", &["duration=24"]), 8, 256 + 4 * 4000),
    ] {
        let Traffic { buffers, reads, .. } = traffic(&model);
        assert_eq!(buffers, 0);
        assert!((1..=most_reads).contains(&reads.len()) && reads.iter().sum::<usize>() <= most_bytes, "{reads:?}");
    }
}

#[test]
fn another_seed_compiles_nothing() {
    if !has_gpu() {
        return;
    }
    let device = Device::open(None).unwrap().with_fault("", "");
    let modules = [1, 2].map(|seed| {
        TRAFFIC.take();
        Simulation::on_device(&shipped("workloads/coba.toml", &[&format!("seed={seed}")]), &device).unwrap();
        TRAFFIC.take().modules
    });
    assert!(modules[0] > 0 && modules[1] == 0, "{modules:?}");
}

#[test]
fn loops_that_the_driver_cuts_short_are_noticed() {
    if !has_gpu() {
        return;
    } else if !adapters()[0].name.contains("llvmpipe") {
        return skip("only llvmpipe cuts loops");
    }
    // Under another name, its launches are not kept within its budget.
    let mut device = Device::open(None).unwrap().with_fault("", "");
    std::sync::Arc::get_mut(&mut device).unwrap().adapter.name = "unknown".into();
    let model = shipped(
        "workloads/layer.toml",
        &["inputs.x.size=400", "inputs.x.poisson=2000", "populations.out.size=2", "duration=4000"],
    );
    let error = Simulation::on_device(&model, &device).unwrap().run().unwrap_err().to_string();
    assert!(error.contains("cut a loop short"), "{error}");
}

/// It is quiet for five seconds, and then every neuron fires in every step.
const BURST: &str = "dt = 1.0
duration = 7000.0
populations.a = { size = 700, params = { tau_m = 3000.0, bias = 1.2 } }
projections.r = { from = 'a', to = 'a', weight = 0.01, delay = 1.0 }
record.rates = ['a']";

#[test]
#[ignore = "long"]
fn no_submission_of_a_sudden_burst_passes_the_bound_on_events() {
    if !has_gpu() {
        return;
    }
    let device = Device::open(None).unwrap();
    let model = Model::parse(BURST, "burst.toml", &[] as &[&str]).unwrap();
    for schedule in [Schedule::Plain, Schedule::Workgroup] {
        let simulation = Simulation::new(&model, &schedule.into()).unwrap();
        TRAFFIC.take();
        let results = simulation.run().unwrap();
        // The spikes of one step each visit 700 synapses in the next.
        let spikes = results.floats("a.rates").unwrap().values.iter().map(|rate| (rate * 0.7).round() as usize);
        let events = Vec::from_iter([0].into_iter().chain(spikes.map(|spikes| 700 * spikes)));
        let of_launch =
            |launch: &Dispatch| events[launch.first_step as usize..launch.end_step as usize].iter().sum::<usize>();
        let submissions =
            Vec::from_iter(TRAFFIC.take().submissions.iter().map(|all| all.iter().map(of_launch).sum::<usize>()));
        assert!(submissions.iter().sum::<usize>() > 700_000_000, "{schedule}");
        assert!(
            submissions.iter().all(|events| *events <= device.driver_limits().events),
            "{schedule}: {submissions:?}"
        );
    }
}

#[test]
fn the_limit_on_unrolled_code_counts_every_tape() {
    let text = "dt = 1.0
        duration = 5.0
        inputs.x = { size = 60, poisson = 30000.0 }
        populations.out.size = 1
        projections.p = { from = 'x', to = 'out', weight = 0.01, short_term = { u = 0.5, tau_rec = 100.0, tau_facil = 50.0 } }";
    let model = Model::parse(text, "unrolled.toml", &[] as &[&str]).unwrap();
    assert!(matches!(crate::shader_sources(&model, &Schedule::Thread.into()), Err(Error::Schedule(_))));
}
