//! The engines share one tape, so mathematics has to check the tape itself.

use spikelet::Engine;
use spikelet::model::*;

use crate::support::{assert_close, mean_and_variance, run, run_everywhere};

#[test]
fn the_lif_rate_follows_current_and_time_constant() {
    let (dt, steps, currents, taus) = (0.1, 10_000, [0.99, 1.05, 1.5, 3.0, 10.0], [5.0, 20.0, 60.0]);
    for (method, t_ref) in [(Method::Exact, 0.0), (Method::Exact, 1.0), (Method::Euler, 2.3)] {
        let cells = Population::new("lif", 5).method(method).param("bias", currents.to_vec()).param("t_ref", t_ref);
        let model = Model::new(dt, 1000.0).population("cells", cells).sweep("cells.tau_m", taus).record_counts("cells");
        let results = run_everywhere(&model);
        let grid = taus.into_iter().flat_map(|tau| currents.map(|current| (tau, current)));
        for ((tau, current), &count) in grid.zip(&results.integers("cells.counts").unwrap().values) {
            let decay_per_step = if method == Method::Exact { dt / tau } else { -(1.0 - dt / tau).ln() };
            let (rise, rest) =
                (((current / (current - 1.0)).ln() / decay_per_step).ceil() as u32, (t_ref / dt).round() as u32);
            let expected = if current < 1.0 { 0 } else { (steps + rest) / (rise + rest) };
            assert_eq!(count, expected, "{method:?} with tau_m {tau}, current {current} and t_ref {t_ref}");
        }
    }
}

#[test]
fn one_pair_of_spikes_draws_the_stdp_window() {
    let pre = SpikeTable::from_iter((0..81).map(|neuron| Spike { sample: 0, time: f64::from(10 + neuron), neuron }));
    for same_step in [SameStep::Ignore, SameStep::Potentiate] {
        let rule = Plasticity::stdp().same_step(same_step).param("lr", 0.5).param("a_plus", 0.2).param("a_minus", 0.3);
        let learn = Projection::new("pre", "post", 0.5).connect(Connect::OneToOne).delay(3.0);
        let model = Model::new(0.5, 120.0)
            .input("pre", Input::spikes(81, pre.clone()))
            .input("teacher", Input::spikes(1, SpikeTable::from_iter([Spike { sample: 0, time: 53.0, neuron: 0 }])))
            .population("post", Population::new("lif", 81))
            .projection("force", Projection::new("teacher", "post", 2.0))
            .projection("learn", learn.plasticity(rule.param("tau_pre", 17.0).param("tau_post", 34.0)));
        for (lead, &weight) in (-40..=40).rev().zip(&run_everywhere(&model).floats("learn.weights").unwrap().values) {
            let change = match lead {
                0 if same_step == SameStep::Ignore => 0.0,
                0.. => 0.1 * (-f64::from(lead) / 17.0).exp(),
                _ => -0.15 * (f64::from(lead) / 34.0).exp(),
            };
            assert_close(weight.into(), 0.5 + change, 3e-7);
        }
    }
}

/// Neurons whose `v` is the count of their input in that step.
fn counters(dt: f64, steps: f64, input: Input) -> Model {
    let cells = Population::new("lif", input.size).param("tau_m", 1e-9).param("v_th", 1e9);
    (Model::new(dt, dt * steps).input("x", input).population("cells", cells).record_state("cells.v"))
        .projection("count", Projection::new("x", "cells", 1.0).connect(Connect::OneToOne))
}

#[test]
fn poisson_counts_have_the_mean_and_variance_of_their_rate() {
    for (dt, rate) in [(0.1, 40.0), (1.0, 40.0), (1.0, 1000.0), (0.1, 20_000.0), (2.0, 30_000.0)] {
        let results = run_everywhere(&counters(dt, 400.0, Input::poisson(250, rate)).episodes(2));
        let (counts, expected) = (&results.floats("cells.v").unwrap().values, rate * dt / 1000.0);
        let ((mean, variance), n) =
            (mean_and_variance(counts.iter().map(|count| f64::from(*count))), counts.len() as f64);
        assert_close(mean, expected, 4.0 * (expected / n).sqrt());
        assert_close(variance, expected, 4.0 * ((expected + 2.0 * expected * expected) / n).sqrt());
        // The next neuron, the next step and the next episode are independent.
        for lag in [1, 250, 400 * 250] {
            let products =
                counts.iter().zip(&counts[lag..]).map(|(a, b)| (f64::from(*a) - mean) * (f64::from(*b) - mean));
            let (n, (covariance, _)) = (products.clone().count() as f64, mean_and_variance(products));
            assert_close(covariance / variance, 0.0, 5.0 / n.sqrt());
        }
    }
}

#[test]
fn pixels_set_rates() {
    let images = || Input::images(4, Array::from_bytes(&[2, 2, 2], vec![0, 51, 102, 255, 0, 0, 0, 0]));
    for (input, expected) in
        [(images().max_rate(500.0), [0.0, 0.1, 0.2, 0.5]), (images().total_rate(8000.0), [0.0, 1.0, 2.0, 5.0])]
    {
        let results = run_everywhere(&counters(1.0, 10_000.0, input));
        let (lit, dark) = results.floats("cells.v").unwrap().values.split_at(40_000);
        assert!(dark.iter().all(|count| *count == 0.0));
        for (pixel, expected) in expected.into_iter().enumerate() {
            let counts = lit[pixel..].iter().step_by(4).map(|count| f64::from(*count));
            let (n, (mean, _)) = (counts.len() as f64, mean_and_variance(counts));
            assert_close(mean, expected, 4.0 * (expected / n).sqrt());
        }
    }
}

#[test]
fn drawn_weights_follow_their_distribution() {
    for (value, mean, variance) in
        [(Value::uniform(-1.0, 3.0), 1.0, 16.0 / 12.0), (Value::normal(2.0, 0.5).shared(), 2.0, 0.25)]
    {
        let shared = matches!(value, Value::Draw(Draw { shared: true, .. }));
        let model = (Model::new(1.0, 1.0).trials(2).population("a", Population::new("lif", 300)))
            .projection("all", Projection::new("a", "a", value))
            .record_weights("all");
        let results = run_everywhere(&model);
        let (first, second) = results.floats("all.weights").unwrap().values.split_at(90_000);
        assert_eq!(first == second, shared);
        let ((found_mean, found_variance), n) =
            (mean_and_variance(first.iter().map(|w| f64::from(*w))), first.len() as f64);
        assert_close(found_mean, mean, 4.0 * (variance / n).sqrt());
        assert_close(found_variance, variance, 4.0 * variance * (2.0 / n).sqrt());
    }
}

#[test]
fn a_slow_threshold_keeps_its_time_constant() {
    let cells = Population::new("alif", 3).param("tau_theta", vec![1e4, 1e7, 1e9]).init("theta", 20.0);
    let mut simulation = crate::support::start(&Model::new(0.5, 1e5).population("cells", cells), Engine::Cpu);
    simulation.advance(200_000).unwrap();
    for (theta, tau) in simulation.state("cells.theta").unwrap().into_iter().zip([1e4, 1e7, 1e9]) {
        assert_close(-1e5 / (f64::from(theta) / 20.0).ln() / tau, 1.0, 1e-3);
    }
}

#[test]
fn delays_and_refractory_periods_last_whole_steps() {
    for steps in 1..=30 {
        let time = f64::from(steps) * 0.1;
        let model = Model::new(0.1, 7.0)
            .population("a", Population::new("lif", 1).param("bias", 1e4).param("t_ref", time))
            .population("b", Population::new("lif", 1))
            .projection("relay", Projection::new("a", "b", 1.0).delay(time))
            .record_spikes("b");
        let results = run(&model, Engine::Cpu);
        let found: Vec<u32> = results.integers("b.spikes").unwrap().values.chunks(4).map(|spike| spike[2]).collect();
        assert_eq!(found, Vec::from_iter((steps..70).step_by(steps as usize + 1)));
    }
}

#[test]
fn a_spike_with_no_delay_crosses_every_layer_in_its_step() {
    let mut model = Model::new(1.0, 5.0)
        .input("x", Input::spikes(1, SpikeTable::from_iter([Spike { sample: 0, time: 2.0, neuron: 0 }])));
    for (from, to) in [("x", "c"), ("c", "a"), ("a", "b")] {
        model = (model.population(to, Population::new("lif", 1)))
            .projection(&format!("to_{to}"), Projection::new(from, to, 1.0).delay(0.0));
    }
    assert_eq!(run_everywhere(&model.record_spikes("b")).integers("b.spikes").unwrap().values, [0, 0, 2, 0]);
}

#[test]
fn a_potential_in_millivolts_fires_on_time_at_fine_steps() {
    let starts = Vec::from_iter((0..200).map(|k| -60.0 + f64::from(k) / 32.0));
    for dt in [0.02, 0.01, 0.005] {
        let results = crate::support::run_everywhere(&crate::support::parse(&format!(
            "dt = {dt}\nduration = 50\nrecord.spikes = ['a']\n[populations.a]\nsize = 200\ninit.v = {starts:?}
            params = {{ v_rest = -49, v_th = -50, v_reset = -60, t_ref = 99 }}"
        )));
        let spikes = results.integers("a.spikes").unwrap().values.as_chunks().0;
        assert_eq!(spikes.len(), starts.len());
        for &[_, _, step, neuron] in spikes {
            let crossing = 20.0 * (-49.0 - starts[neuron as usize]).ln() / dt;
            assert_close(f64::from(step) + 0.5, crossing, 0.55);
        }
    }
}
