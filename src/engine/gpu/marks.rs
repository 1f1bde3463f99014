//! Tests the counts that decide the speed of the workloads on hardware. They need no device.

use super::Design;
use super::census::KernelCounts;
use super::device::DriverLimits;
use super::traffic::{shipped, short_mnist};
use crate::run::BuiltModel;
use crate::{Model, Options};

/// With the 32 KiB of workgroup memory that every desktop GPU has.
fn design(model: &Model) -> (Design, Vec<KernelCounts>) {
    let plan = BuiltModel::new(model, &Options::default()).unwrap().plan;
    let driver = DriverLimits { workgroup_words: 8192, ..DriverLimits::default() };
    let design = Design::new(&plan, None, 1 << 31, driver).unwrap();
    let counts = design.counts(&plan);
    (design, counts)
}

fn only_kernel(model: &Model) -> KernelCounts {
    let [kernel] = design(model).1.try_into().unwrap();
    kernel
}

/// A hundredth of the synapses of each projection that has a `total`.
fn thinned(path: &str) -> Model {
    use crate::model::{Connect, Density};
    let mut model = shipped(path, &[]);
    for projection in model.projections.values_mut() {
        if let Connect::Random { density: Density::Total(total), .. } = &mut projection.connect {
            *total /= 100;
        }
    }
    model
}

#[test]
fn static_networks_take_one_dispatch_for_each_window() {
    for (model, window) in [
        (shipped("workloads/coba.toml", &[]), 8),
        (shipped("workloads/brunel-static.toml", &[]), 15),
        (thinned("workloads/connectome.toml"), 16),
        (thinned("examples/microcircuit.toml"), 1),
    ] {
        let kernel = only_kernel(&model);
        assert_eq!((kernel.steps, kernel.fences), (Some(window), 0), "{kernel:?}");
    }
}

#[test]
fn a_neurons_state_moves_once_in_a_window() {
    let bytes = |delay: &str| {
        let delays =
            ["exc_exc", "exc_inh", "inh_exc", "inh_inh"].map(|name| format!("projections.{name}.delay={delay}"));
        only_kernel(&shipped("workloads/coba.toml", &delays.each_ref().map(String::as_str))).bytes / 4000
    };
    // In every step a neuron reads two sums, and notes whether it fired.
    const ALWAYS: usize = 2 * 8 + 4;
    assert_eq!((bytes("0.1") - ALWAYS) / 8, bytes("0.8") - ALWAYS);
}

#[test]
fn a_large_layer_learns_in_one_dispatch_for_each_window() {
    let kernel = only_kernel(&shipped("workloads/layer.toml", &[]));
    assert_eq!((kernel.steps, kernel.fences), (Some(15), 1), "{kernel:?}");
}

#[test]
fn training_on_images_has_no_fence_in_a_step_without_a_spike() {
    let kernel = only_kernel(&short_mnist());
    assert!(kernel.barriers > 0 && kernel.fences == 0, "{kernel:?}");
}

#[test]
fn a_convolution_has_threads_for_a_spike_and_none_that_search_for_one() {
    let text = "dt = 1.0
        duration = 10.0
        inputs.x = { size = 1568, shape = [28, 28, 2], poisson = 10.0 }
        populations.maps = { size = 73728, shape = [24, 24, 128] }
        projections.p = { from = 'x', to = 'maps', connect = { kernel = 7, padding = 1 }, weight = 0.1 }";
    let source = design(&Model::parse(text, "convolution.toml", &[] as &[&str]).unwrap()).0.sources().concat();
    assert!(source.contains("scatter_through_kernel(synapses_0_0") && !source.contains("convolve_spikes(synapses_0_0"));
}

#[test]
fn no_seed_changes_a_shader() {
    for name in ["trials", "coba", "brunel", "hh", "song", "polychronous"] {
        let path = format!("workloads/{name}.toml");
        let [first, second] = ["seed=1", "seed=2"].map(|seed| design(&shipped(&path, &[seed])).0.sources().concat());
        assert_eq!(first.lines().zip(second.lines()).find(|(a, b)| a != b), None, "{name}");
    }
}
