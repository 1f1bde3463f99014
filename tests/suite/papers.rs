//! The examples and workloads that follow a paper give its result.

use spikelet::model::*;
use spikelet::{Engine, Results};

use crate::support::{assert_close, has_exact_gpu, mean_and_variance, root, run, run_everywhere, shipped};

/// The steps in which a neuron fired.
fn spikes(results: &Results, population: &str, neuron: u32) -> Vec<f64> {
    let all = results.integers(&format!("{population}.spikes")).unwrap().values.chunks(4);
    all.filter(|spike| spike[3] == neuron).map(|spike| spike[2].into()).collect()
}

fn intervals(steps: &[f64]) -> Vec<f64> {
    steps.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn lif_rates_follow_the_closed_form() {
    let results = run(&shipped("examples/lif_rates.toml", &[]), Engine::Cpu);
    let (counts, sweep) = (&results.integers("cell.counts").unwrap().values, &results.summary.sweep);
    for ((count, tau), bias) in counts.iter().zip(&sweep["cell.tau_m"]).zip(&sweep["cell.bias"]) {
        let expected = if *bias > 1.0 { 2000.0 / (2.0 + tau * (bias / (bias - 1.0)).ln()) } else { 0.0 };
        assert_close((*count).into(), expected, 1.0 + 0.004 * expected);
    }
    assert_eq!(counts.len(), 24);
}

#[test]
fn exact_spikes_fall_in_the_right_step_and_eulers_error_grows_with_it() {
    for dt in [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0] {
        let results = run(&shipped("examples/step_size.toml", &[&format!("dt={dt}")]), Engine::Cpu);
        for (neuron, bias) in (0..).zip([1.05f64, 1.1, 1.2, 1.3, 1.5, 2.0, 3.0, 5.0]) {
            let crossing = 10.0 * (bias / (bias - 1.0)).ln();
            let middle = |method| (spikes(&results, method, neuron)[0] + 0.5) * dt;
            let slack = 0.5 * dt + 0.005;
            assert_close(middle("exact"), crossing, slack);
            assert_close(middle("euler"), crossing * (dt / 10.0) / -(1.0 - dt / 10.0).ln(), slack);
        }
    }
}

#[test]
fn four_neurons_answer_one_step_each_in_its_way() {
    let results = run(&shipped("examples/four_neurons.toml", &[]), Engine::Cpu);
    let [lif, adlif, izhikevich, hh] = ["lif", "adlif", "izhikevich", "hh"].map(|name| {
        let steps = spikes(&results, name, 0);
        assert!(steps.iter().all(|step| (5000.0..35_300.0).contains(step)), "{name}");
        intervals(&steps)
    });
    lif.iter().for_each(|gap| assert_close(*gap, 2000.0 * 2f64.ln(), 1.0));
    assert!(adlif[6] > 1.5 * adlif[0] && izhikevich[4] > 1.5 * izhikevich[0], "{adlif:?} and {izhikevich:?}");
    // The squid axon fires at 68 Hz under 10 uA/cm^2.
    assert_close(1e5 / hh[10], 68.3, 0.7);
    assert!(results.floats("hh.v").unwrap().values.iter().any(|v| *v > 35.0));
}

#[test]
fn delay_lines_pick_out_one_order() {
    let results = run_everywhere(&shipped("examples/delay_lines.toml", &[]));
    assert_eq!(results.integers("detector.counts").unwrap().values, [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
}

#[test]
fn q8_8_stays_near_floats() {
    let results = run_everywhere(&shipped("examples/fixed_point.toml", &["duration=500"]));
    let report = results.summary.fixed_point.as_ref().unwrap();
    for layer in ["hidden", "out"] {
        let (rate, shift) = (results.summary.rates_hz[layer], report.rate_shift_hz[layer]);
        assert!(rate > 20.0 && shift != 0.0 && shift.abs() < 0.1 * rate, "{layer}: {rate} Hz, {shift:+} Hz");
        assert_eq!(report.overflows[layer], 0);
    }
    assert_eq!(results.signed("first.integer_weights").unwrap().shape, [1, 200, 100]);
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn brunels_four_regimes() {
    // The mean rate, how much it swings, the frequency of that, and how irregular a neuron is; all after 200 ms.
    let regime = |inhibition: f64, drive: f64, duration: f64| {
        let keys = [
            format!("projections.inhibition.weight={inhibition}"),
            format!("inputs.drive.poisson={drive}"),
            format!("duration={duration}"),
        ];
        let results = run(&shipped("examples/brunel_regimes.toml", &keys.each_ref().map(String::as_str)), Engine::Cpu);
        let rates = Vec::from_iter(results.floats("cells.rates").unwrap().values[2000..].iter().map(|x| f64::from(*x)));
        let (mean, variance) = mean_and_variance(rates.iter().copied());
        let power = |hertz: &u32| {
            let phases = (0..).map(|step| std::f64::consts::TAU * f64::from(*hertz * step) / 1e4).zip(&rates);
            let (x, y) = phases
                .fold((0.0, 0.0), |(x, y), (phase, r)| (x + (r - mean) * phase.cos(), y + (r - mean) * phase.sin()));
            (x * x + y * y) as u64
        };
        let gaps = (0..50).flat_map(|neuron| {
            intervals(&Vec::from_iter(spikes(&results, "cells", neuron).into_iter().filter(|s| *s > 2000.0)))
        });
        let (gap, gap_variance) = mean_and_variance(Vec::from_iter(gaps).into_iter());
        [mean, variance.sqrt() / mean, (5..400).max_by_key(power).unwrap().into(), gap_variance.sqrt() / gap]
    };
    let [regular, fast, asynchronous, slow] =
        [regime(-0.3, 2e4, 250.0), regime(-0.6, 4e4, 700.0), regime(-0.5, 2e4, 700.0), regime(-0.45, 9e3, 1200.0)];
    let all = format!("{regular:?} {fast:?} {asynchronous:?} {slow:?}");
    assert!(regular[0] > 250.0 && regular[3] < 0.1, "{all}");
    for (found, rate) in [(fast, 60.7), (asynchronous, 37.7), (slow, 5.5)] {
        assert!((found[0] / rate - 1.0).abs() < 0.15 && found[3] > 0.3, "{all}");
    }
    assert!((fast[2] - 180.0).abs() < 15.0 && (slow[2] - 22.0).abs() < 6.0, "{all}");
    assert!([regular, fast, slow].iter().all(|synchronous| synchronous[1] > 1.25 * asynchronous[1]), "{all}");
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn the_full_microcircuit_has_its_published_rates() {
    let with_mean_current = std::fs::read_to_string(root().join("examples/microcircuit.toml")).unwrap();
    let with_poisson_drive = with_mean_current.replace("\n#~ ", "\n");
    assert!(with_poisson_drive != with_mean_current);
    for text in [with_mean_current, with_poisson_drive] {
        let results = run(&Model::parse(&text, "microcircuit.toml", &["duration=600"]).unwrap(), Engine::Cpu);
        let names = ["L23E", "L23I", "L4E", "L4I", "L5E", "L5I", "L6E", "L6I"];
        for (name, rate) in names.into_iter().zip([0.903, 2.965, 4.414, 5.876, 7.569, 8.633, 1.105, 7.829]) {
            assert_close(results.summary.rates_hz[name], rate, 0.15 * rate);
        }
    }
}

#[test]
fn recurrent_workloads_agree_with_other_simulators_and_between_engines() {
    for (name, rate, share) in [("coba", 17.2, 0.2), ("brunel-static", 34.95, 0.05), ("brunel", 33.25, 0.05)] {
        let path = format!("workloads/{name}.toml");
        let mut model = shipped(&path, &["duration=1000"]);
        model.record.get_or_insert_default().weights.extend((name == "brunel").then(|| Entry::from("exc_exc")));
        let results = run(&model, Engine::Cpu);
        assert_close(0.8 * results.summary.rates_hz["exc"] + 0.2 * results.summary.rates_hz["inh"], rate, share * rate);
        if let Ok(weights) = results.floats("exc_exc.weights") {
            assert_close(mean_and_variance(weights.values.iter().map(|weight| f64::from(*weight))).0, 0.09885, 0.0005);
        }
        if has_exact_gpu() {
            let model = shipped(&path, &["duration=20"]);
            let [on_cpu, on_gpu] = [Engine::Cpu, Engine::Gpu].map(|engine| run(&model, engine).summary);
            assert!(on_cpu.digest == on_gpu.digest && on_cpu.rates_hz["exc"] > 5.0, "{name}");
        }
    }
}

#[test]
fn songs_weights_split_into_two_groups() {
    let results = run(&shipped("examples/song2000.toml", &[]), Engine::Cpu);
    let mut fifths = [0; 5];
    results
        .floats("learn.weights")
        .unwrap()
        .values
        .iter()
        .for_each(|weight| fifths[((weight / 0.002) as usize).min(4)] += 1);
    assert!(fifths[0].min(fifths[4]) > 2 * fifths[2], "{fifths:?}");
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn vogels_network_settles_near_its_target_rate() {
    let rates = |target: &str| {
        let model = shipped("examples/vogels2011.toml", &["duration=6000", target]);
        run(&model, Engine::Cpu).floats("exc.rates").unwrap().values.clone()
    };
    let [low, high] =
        ["projections.inh_exc.plasticity.target_rate=3", "projections.inh_exc.plasticity.target_rate=10"].map(rates);
    assert!(low[0] > 10.0 && (low[5] - 3.0).abs() < 1.5 && (high[5] - 10.0).abs() < 2.5, "{low:?} and {high:?}");
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn izhikevichs_rewarded_stimulus_gets_the_strongest_response() {
    let faster = ["projections.exc_exc.plasticity.lr=2", "projections.exc_inh.plasticity.lr=2"];
    let model = shipped("examples/izhikevich2007.toml", &[&faster[..], &["duration=600000"]].concat());
    let counts = run(&model, Engine::Cpu).integers("exc.counts").unwrap().values.clone();
    let responses =
        Vec::from_iter(counts.chunks(11 * 800).map(|episode| f64::from(episode[10 * 800..].iter().sum::<u32>())));
    assert!(responses[0] > 2.0 * mean_and_variance(responses[1..].iter().copied()).0, "{responses:?}");
}

#[test]
fn a_cue_replays_the_learned_order_and_not_the_reverse() {
    let results = run_everywhere(&shipped("examples/sequence.toml", &[]));
    let spikes = results.integers("cells.spikes").unwrap().values.chunks(4);
    let groups =
        |episode| Vec::from_iter(spikes.clone().filter(|spike| spike[1] == episode).map(|spike| spike[3] / 20));
    assert_eq!(groups(0), Vec::from_iter((0..100).map(|spike| spike / 20)));
    assert_eq!(groups(1), [4; 20]);
}

#[path = "../../examples/xor_agents.rs"]
#[expect(dead_code, reason = "its `main` is the example's")]
mod xor_agents;

#[test]
fn agents_learn_xor_from_a_programs_reward() {
    assert!(xor_agents::train(0, &Engine::Cpu.into()).unwrap() * 100 >= xor_agents::AGENTS * 95);
}
