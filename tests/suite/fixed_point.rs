//! Fixed point against plain integer arithmetic, and what it reports.

use spikelet::model::*;
use spikelet::{Engine, Results};

use crate::support::{Project, assert_close, run, run_everywhere, spikes_at, start};

#[test]
fn a_layer_in_q8_8_does_what_integers_do() {
    let weights = Vec::from_iter((0..6 * 5).map(|k| f64::from(k * 37 % 23) * 0.31 - 2.5));
    let events = Vec::from_iter((0..400).map(|k| (f64::from(k * 7 % 200), k * k % 11 % 6)));
    let model = Model::new(1.0, 200.0)
        .fixed_point(FixedPoint::from("Q8.8").recalibrate(false))
        .input("x", spikes_at(6, &events))
        .population("out", Population::new("lif", 5).param("v_th", 9.9).param("v_reset", -1.1).param("bias", 3.0))
        .projection("p", Projection::new("x", "out", weights.clone()))
        .record_state("out.v")
        .record_weights("p");
    let results = run_everywhere(&model);
    let whole = |x: f64| (x * 256.0).round() as i32;
    let weights = Vec::from_iter(weights.into_iter().map(whole));
    assert_eq!(results.signed("p.integer_weights").unwrap().values, weights);
    let (decay, mut v) = ((-0.05f64).exp(), [0; 5]);
    for (step, found) in results.floats("out.v").unwrap().values.chunks(5).enumerate() {
        for (neuron, v) in v.iter_mut().enumerate() {
            let arriving = events.iter().filter(|(time, _)| *time == step as f64);
            let input: i32 = arriving.map(|(_, source)| weights[*source as usize * 5 + neuron]).sum();
            *v = ((*v * whole(decay) + 128) >> 8) + whole(3.0 * (1.0 - decay)) + input;
            *v = if *v >= whole(9.9) { whole(-1.1) } else { *v };
        }
        assert_eq!(found, v.map(|v| v as f32 / 256.0), "step {step}");
    }
    assert!(results.summary.rates_hz["out"] > 20.0);
    assert_eq!(results.summary.fixed_point.unwrap().overflows["out"], 0);
}

#[test]
fn input_sums_exactly_and_saturates_once() {
    let model = Model::new(1.0, 3.0)
        .fixed_point("Q8.8")
        .input("x", spikes_at(2, &[[(0.0, 0); 9], [(0.0, 1); 9], [(1.0, 1); 9]].concat()))
        .population("out", Population::new("if", 1).param("v_th", 100.0))
        .projection("a", Projection::new("x[:1]", "out", 1000.0))
        .projection("b", Projection::new("x[1:]", "out", -127.0))
        .record_state("out.v");
    let results = run_everywhere(&model);
    assert_eq!(results.floats("out.v").unwrap().values, [9.0 * 255.0 / 256.0, -128.0, -128.0]);
    let report = results.summary.fixed_point.unwrap();
    assert_eq!((report.overflows["out"], report.weights["a"].at_limit, report.weights["b"].at_limit), (1, 1, 0));
}

fn driven(settings: FixedPoint) -> Results {
    let cell = Population::new("lif", 1).param("tau_m", 50.0).param("v_th", 127.0).init("v", 100.0);
    let model = Model::new(0.5, 1000.0)
        .fixed_point(settings)
        .input("x", Input::wave(1, Wave::Steps { points: vec![[0.0, 1.0]] }))
        .population("out", cell.param("bias", 90.0))
        .projection("p", Projection::new("x", "out", 10.0))
        .record_state("out.v");
    run_everywhere(&model)
}

#[test]
fn recalibration_keeps_the_level_that_a_rounded_decay_would_move() {
    let last = |results: &Results| f64::from(*results.floats("out.v").unwrap().values.last().unwrap());
    let (plain, recalibrated) = (driven(FixedPoint::from("Q8.8").recalibrate(false)), driven("Q8.8".into()));
    assert!(last(&plain) < 90.0, "{}", last(&plain));
    assert_close(last(&recalibrated), 100.0, 0.3);
    let tau = plain.summary.fixed_point.unwrap().time_constants["out.tau_m"];
    assert_close(tau.effective.unwrap(), -0.5 / (253.0f64 / 256.0).ln(), 1e-9);
}

#[test]
fn the_shift_in_rates_is_against_the_same_model_in_floats_unless_a_program_steps_in() {
    let float = Model::new(1.0, 1000.0).population("out", Population::new("lif", 1).param("bias", 1.2));
    let fixed = float.clone().fixed_point("Q8.8");
    let [float_rate, fixed_rate] = [&float, &fixed].map(|model| run(model, Engine::Cpu).summary.rates_hz["out"]);
    assert_ne!(float_rate, fixed_rate);
    assert_eq!(run(&fixed, Engine::Cpu).summary.fixed_point.unwrap().rate_shift_hz["out"], fixed_rate - float_rate);
    let mut simulation = start(&fixed, Engine::Cpu);
    simulation.set_state("out.v", &[0.1]).unwrap();
    assert_eq!(simulation.state("out.v").unwrap(), [26.0 / 256.0]);
    let report = simulation.run().unwrap().summary.fixed_point.unwrap();
    assert!(report.rate_shift_hz.is_empty() && report.not_compared.is_some());
}

#[test]
fn what_fixed_point_cannot_run_is_refused() {
    let project = Project::new("dt = 0.1\nduration = 5\nfixed_point = 'Q8.8'\npopulations.out.size = 1");
    for (change, expected) in [
        ("fixed_point=Q16.16", "at most 16 bits"),
        ("populations.out.params.v_th=200", "200 does not fit Q8.8"),
        ("populations.out.model=hh", "cannot divide by a variable, or take a function of one"),
        (
            "projections.p={from='out',to='out',weight=1,plasticity={rule='stdp',w_max=500}}",
            "the bound 500 does not fit",
        ),
    ] {
        let error = project.run(&[change]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_comparison_with_floats_can_be_stopped_and_resumed() {
    use std::ops::ControlFlow::{Break, Continue};
    let (model, options) = (crate::support::shipped("examples/fixed_point.toml", &[]), spikelet::Engine::Cpu.into());
    let (place, start) = (tempfile::tempdir().unwrap(), || spikelet::Simulation::new(&model, &options).unwrap());
    let (folder, mut simulation) = (spikelet::OutputFolder::claim(place.path()).unwrap(), start());
    simulation.record_to(&folder).unwrap();
    let flow =
        simulation.advance_to_end(|progress| if progress.done == progress.total { Break(()) } else { Continue(()) });
    assert!(flow.unwrap().is_break() && simulation.remaining_steps() == 0);
    simulation.checkpoint().unwrap();
    let resumed = spikelet::Simulation::resume(&model, &options, &folder).unwrap().run().unwrap().in_memory().unwrap();
    assert!(!resumed.summary.fixed_point.as_ref().unwrap().rate_shift_hz.is_empty());
    assert_eq!(crate::support::difference(&resumed, &start().run().unwrap()), None);
}

const LEAKY: &str = "dt = 0.5
duration = 1000
fixed_point = 'Q8.8'
models.m = { params = { tau = 50, c = 100, g = 2 }, state = { v = 100 }, equations = 'dv/dt = (i - v)/tau' }
populations.p = { size = 1, model = 'm', params.bias = 100 }
record.state = ['p.v']";

#[test]
fn a_time_constant_is_recalibrated_however_it_is_written() {
    let project = Project::new(LEAKY);
    for (derivative, name) in [("(i - v)/tau", "p.tau"), ("g*(i - v)/c", "p.v"), ("(i - v)/50", "p.v")] {
        for (method, effective) in [("exact", -0.5 / (253.0f64 / 256.0).ln()), ("euler", 0.5 * 256.0 / 3.0)] {
            let changes =
                [format!("models.m.equations=dv/dt = {derivative}"), format!("populations.p.method={method}")];
            let results = project.run(&[&changes[0], &changes[1]]).unwrap();
            assert_eq!(results.floats("p.v").unwrap().values.last(), Some(&100.0), "{changes:?}");
            let tau = results.summary.fixed_point.unwrap().time_constants[name];
            assert_close(tau.asked, 50.0, 1e-9);
            assert_close(tau.effective.unwrap(), effective, 1e-9);
        }
    }
}

#[test]
fn a_dead_band_is_reported_with_its_size_and_a_format_that_narrows_it() {
    let project = Project::new(
        "dt = 0.1\nduration = 1000\nfixed_point = 'Q8.8'\nrecord.state = ['p.v']\n\
         populations.p = { size = 1, params = { bias = 3, v_th = 10 } }",
    );
    let outcome = |overrides: &[&str]| {
        let results = project.run(overrides).unwrap();
        let shortfall = 3.0 - f64::from(*results.floats("p.v").unwrap().values.last().unwrap());
        (shortfall, results.summary.diagnosis.into_iter().find(|finding| finding.symptom == Symptom::DeadBand))
    };
    let (shortfall, finding) = outcome(&[]);
    let finding = finding.unwrap();
    assert_eq!((finding.measured, finding.key.as_str()), (0.5, "fixed_point"));
    assert_close(shortfall, 0.5, 1.0 / 256.0);
    let (shortfall, left) = outcome(&[&format!("fixed_point={}", finding.advice.split('"').nth(1).unwrap())]);
    assert!(shortfall.abs() <= 0.1 && left.is_none(), "{shortfall}");
    assert!(outcome(&["dt=0.001", "duration=1"]).1.unwrap().advice.contains("No format"));
}
