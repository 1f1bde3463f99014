//! The two-pattern experiment: a batch of trials on the GPU, checked against the reference engine.

use spikelet::model::*;
use spikelet::{Engine, Simulation};

fn main() -> anyhow::Result<()> {
    let early = (0..20).map(|n| Spike { sample: 0, time: f64::from(15 + n / 5), neuron: n });
    let late = (0..20).map(|n| Spike { sample: 1, time: f64::from(30 + n / 7), neuron: 20 + n });
    let out = Population::new("alif", 2).param("theta_plus", 0.2).param("tau_theta", 2000.0).keep("theta");
    let stdp = Plasticity::stdp().param("a_plus", 0.003).param("a_minus", 0.0036);
    let model = Model::new(1.0, 50.0)
        .episodes(400)
        .input("x", Input::spikes(40, SpikeTable::from_iter(early.chain(late))))
        .population("out", out.winner_take_all(WinnerTakeAll::On))
        .projection("learn", Projection::new("x", "out", Value::uniform(0.05, 0.4)).plasticity(stdp))
        .projection("inhibit", Projection::new("out", "out", -5.0).connect(Connect::Others))
        .record_counts("out");

    let gpu = Simulation::new(&model.clone().trials(4096), &Engine::Gpu.into())?.run()?;
    let reference = Simulation::new(&model.trials(16), &Engine::Reference.into())?.run()?;
    anyhow::ensure!(gpu.trial_digests[..16] == reference.trial_digests, "the GPU differs from the reference");

    let trials = gpu.integers("out.counts")?.values.chunks(400 * 2);
    let separated =
        trials.filter(|counts| matches!(counts, [.., (1..), 0, 0, (1..)] | [.., 0, (1..), (1..), 0])).count();
    println!("{separated} of 4096 trials tell the patterns apart, and the first 16 equal the reference bit for bit");
    Ok(())
}
