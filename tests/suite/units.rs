//! A model does the same in SI units as in mV and pA, and at any other scale.

use spikelet::Engine;
use spikelet::model::*;

use crate::support::{Project, assert_close, assert_refused, run, run_everywhere};

/// An adapting neuron whose potentials and currents are in these multiples of mV and pA.
fn adapting(volts: f64, amperes: f64) -> Population {
    let potentials = [("v_rest", -70.0), ("v_th", -50.0)].map(|(name, x)| (name, x * volts));
    let currents = [("bias", 400.0), ("b", 10.0)].map(|(name, x)| (name, x * amperes));
    let others = [("r", 0.1 * volts / amperes), ("tau_w", 5000.0)];
    let parameters = potentials.into_iter().chain(currents).chain(others);
    parameters.fold(Population::new("adlif", 1).keep("w"), |cell, (name, x)| cell.param(name, x))
}

#[test]
fn a_batch_keeps_a_variable_of_any_size() {
    let counts = |cell: Population, batch: Option<Batch>| {
        let mut phase = Phase::new("a").episodes(8);
        phase.batch = batch;
        let model = Model::new(1.0, 200.0).population("p", cell).record_counts("p").phase(phase);
        run_everywhere(&model).integers("p.counts").unwrap().values.clone()
    };
    let expected = counts(adapting(1.0, 1.0), None);
    assert!(expected[0] > 3 * expected[7], "{expected:?}");
    for (volts, amperes) in [(1.0, 1.0), (1e-3, 1e-12), (1e3, 1e9)] {
        assert_eq!(counts(adapting(volts, amperes), Some(Batch { size: 1, reduce: Reduce::Sum })), expected);
    }
}

#[test]
fn a_learning_network_fires_alike_in_si_units() {
    let network = |volts: f64, amperes: f64| {
        let siemens = amperes / volts;
        let rule = Plasticity::stdp().bounds(Bounds::Soft).param("w_max", 2.0 * siemens);
        let learn = Projection::new("x", "p", Value::uniform(0.0, siemens))
            .synapse(Synapse::Conductance { tau: 5.0, reversal: 0.0 })
            .plasticity(rule.param("a_plus", 0.01 * siemens).param("a_minus", 0.012 * siemens))
            .normalize(Normalize { norm: Norm::L2, to: 3.0 * siemens, neurons: Neurons::All });
        let model =
            Model::new(0.5, 100.0).input("x", Input::poisson(20, 40.0)).population("p", adapting(volts, amperes));
        let phase = Phase::new("a").episodes(6).batch(Batch { size: 2, reduce: Reduce::Mean });
        run(&model.projection("learn", learn).record_spikes("p").record_weights("learn").phase(phase), Engine::Cpu)
    };
    let (usual, si) = (network(1.0, 1.0), network(1e-3, 1e-12));
    assert!(usual.summary.spikes["p"] > 20);
    assert_eq!(usual.integers("p.spikes").unwrap(), si.integers("p.spikes").unwrap());
    let [usual, si] = [&usual, &si].map(|results| &results.floats("learn.weights").unwrap().values);
    usual.iter().zip(si).for_each(|(usual, si)| assert_close(f64::from(*si) * 1e9, (*usual).into(), 1e-4));
}

const INHIBITED: &str = "dt = 0.1
duration = 100
inputs.x = { size = 10, poisson = 50 }
populations.p = { size = 10, params = { bias = 2 } }
[projections.c]
from = 'x'
to = 'p'
weight = 1e-10
sign = -1
plasticity = { rule = 'inhibitory', target_rate = 3, w_max = 100, lr = 0.01 }";

#[test]
fn plastic_weights_that_start_near_zero_learn_as_from_zero() {
    let project = Project::new(INHIBITED);
    let weights = |overrides| project.run(overrides).unwrap().floats("c.weights").unwrap().values.clone();
    let (tiny, zero) = (weights(&[]), weights(&["projections.c.weight=0"]));
    assert!(zero.iter().sum::<f32>() > 0.1);
    tiny.iter().zip(zero).for_each(|(tiny, zero)| assert_close((*tiny).into(), zero.into(), 1e-7));
}

#[test]
fn tiny_weights_that_matter_to_their_target_are_never_rounded_away() {
    let si = ["populations.p.params={r=1e8,v_rest=-0.07,v_th=-0.05}", "projections.c.synapse={kind='alpha',tau=5}"];
    assert_refused(Project::new(INHIBITED).run(&si), "lose their digits");
}

#[test]
fn a_conductance_excites_or_inhibits_in_any_unit() {
    let project = Project::new(INHIBITED);
    for volts in [1.0, 1e-3] {
        let with_reversal = |reversal: f64| {
            let cells = format!("populations.p.params={{v_rest={},v_th={}}}", -65.0 * volts, 30.0 * volts);
            let synapse = format!("projections.c.synapse={{kind='conductance',tau=5,reversal={}}}", reversal * volts);
            project.run(&[&cells, &synapse, "projections.c.sign=1", "projections.c.weight=0"])
        };
        assert!(with_reversal(-60.0).is_ok());
        assert_refused(with_reversal(0.0), "on a synapse that excites");
    }
}
