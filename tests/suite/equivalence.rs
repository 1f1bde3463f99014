//! All engines and schedules give the same bits on models that are built to strain them, and digests are stable.

use spikelet::model::*;
use spikelet::{Engine, Options, Schedule};

use crate::support::{difference, has_exact_gpu, parse, run, run_everywhere, shipped, start};

#[test]
fn each_slice_takes_its_own_channels_of_an_input() {
    let numbers =
        |rows: usize| Array::new(&[rows, 100], (0..rows * 100).map(|k| (k * 37 % 101) as f64 / 100.0).collect());
    let mut inputs = [Input::values(100, numbers(20)), Input::images(100, numbers(2)), Input::images(100, numbers(2))];
    (inputs[1].max_rate, inputs[2].code) = (Some(500.0), Some(Code::Latency));
    for input in inputs {
        let model = Model::new(1.0, 20.0)
            .input("x", input)
            .population("out", Population::new("lif", 100))
            .projection("p", Projection::new("x", "out", 0.4).connect(Connect::OneToOne));
        for threads in [2, 3, 7] {
            let mut options = Options::from(Schedule::Slices);
            options.threads = Some(threads);
            assert_eq!(difference(&run(&model, Engine::Reference), &run(&model, options)), None);
        }
    }
}

#[test]
fn weights_split_over_buffers_and_potentiation_that_waits_long() {
    let model = shipped(
        "workloads/layer.toml",
        &["inputs.x.size=300", "populations.out.size=530", "inputs.x.poisson=150", "duration=700"],
    );
    let expected = run(&model, Engine::Reference);
    assert!(expected.summary.rates_hz["out"] > 10.0);
    let mut split = Options::from(Engine::Gpu);
    split.binding_limit = Some(150 << 10);
    for options in
        [Schedule::Neurons.into(), Schedule::Slices.into()].into_iter().chain(has_exact_gpu().then_some(split))
    {
        assert_eq!(difference(&expected, &run(&model, options.clone())), None, "{options:?}");
    }
}

#[test]
fn more_projections_than_a_workgroup_has_warps() {
    let mut text = "dt = 1.0
        duration = 45.0
        populations.a = { size = 300, params = { bias = { uniform = [1.0, 4.0] } } }
        populations.b = { size = 40, params = { bias = 0.9 } }\n"
        .to_owned();
    for number in 0..11 {
        let (from, to) = [("a", "a"), ("a", "b"), ("b", "a")][if number == 10 { 2 } else { number % 2 }];
        text += &format!(
            "[projections.p{number}]
            from = '{from}'
            to = '{to}'
            connect.probability = 0.0{}
            weight.normal = [0.0, 0.1]
            delay.uniform = [2.0, {}.0]\n",
            1 + number % 9,
            3 + number
        );
    }
    let model = parse(&text);
    let expected = run(&model, Engine::Reference);
    assert!(expected.summary.rates_hz.values().all(|rate| *rate > 5.0), "{:?}", expected.summary.rates_hz);
    for schedule in [Schedule::Window, Schedule::Plain].into_iter().filter(|_| has_exact_gpu()) {
        assert_eq!(difference(&expected, &run(&model, schedule)), None, "{schedule}");
    }
}

#[test]
fn sparse_columns_longer_than_the_look_ahead() {
    for bounds in ["hard", "soft"] {
        let model = parse(&format!(
            "dt = 1.0
            duration = 60.0
            episodes = 2
            inputs.x = {{ size = 700, poisson = 15.0 }}
            populations.out = {{ size = 1600, params = {{ v_th = {{ uniform = [0.5, 3.0] }} }} }}
            [projections.learn]
            from = 'x'
            to = 'out'
            connect = {{ probability = 0.5 }}
            delay = 2.0
            weight = {{ uniform = [0.0, 0.1] }}
            plasticity = {{ rule = 'stdp', a_plus = 0.01, w_max = 0.1, bounds = '{bounds}' }}"
        ));
        let outcome = |options: Options| {
            let mut simulation = start(&model, options);
            simulation.advance(37).unwrap();
            (simulation.weights("learn").unwrap(), simulation.run().unwrap())
        };
        let (early, expected) = outcome(Engine::Reference.into());
        assert!(expected.summary.rates_hz["out"] > 50.0, "{:?}", expected.summary.rates_hz);
        for (schedule, threads) in [(Schedule::Neurons, 1), (Schedule::Slices, 2)] {
            let mut options = Options::from(schedule);
            options.threads = Some(threads);
            let (found_early, found) = outcome(options);
            assert!(early == found_early, "{bounds} with {schedule}");
            assert_eq!(difference(&expected, &found), None, "{bounds} with {schedule}");
        }
    }
}

#[test]
fn a_layer_past_the_binding_limit() {
    let model = shipped("workloads/layer.toml", &["inputs.x.size=8192", "populations.out.size=8192", "duration=12"]);
    let expected = run(&model, Engine::Cpu);
    assert!(expected.summary.rates_hz["out"] > 10.0);
    if has_exact_gpu() {
        assert_eq!(difference(&expected, &run(&model, Engine::Gpu)), None);
    }
}

#[test]
fn every_spike_counts_when_all_sources_fire_at_once() {
    let spikes = (0..70_000).flat_map(|neuron| [Spike { sample: 0, time: 0.0, neuron }; 2]);
    let model = Model::new(1.0, 1.0)
        .input("x", Input::spikes(70_000, SpikeTable::from_iter(spikes)))
        .population("out", Population::new("lif", 2).param("v_th", 1e9))
        .projection("all", Projection::new("x", "out", [0.75, -1.0].repeat(70_000)))
        .record_state("out.v");
    assert_eq!(run_everywhere(&model).floats("out.v").unwrap().values, [105_000.0, -140_000.0]);
}

#[test]
fn a_loop_that_the_driver_cuts_short_is_an_error_and_not_a_result() {
    let model = Model::new(1.0, 1.0)
        .input("x", Input::values(70_000, Array::from_bytes(&[1, 70_000], vec![1; 70_000])))
        .population("out", Population::new("lif", 1))
        .projection("all", Projection::new("x", "out", 1e-5));
    if has_exact_gpu() {
        match start(&model, Engine::Gpu).run() {
            Ok(results) => assert_eq!(difference(&results, &run(&model, Engine::Reference)), None),
            Err(error) => assert!(error.to_string().contains("cut a loop short"), "{error}"),
        }
    }
}

fn noisy() -> Model {
    Model::new(1.0, 100.0)
        .input("x", Input::poisson(20, 80.0))
        .population("out", Population::new("alif", 3).param("v_th", Value::uniform(0.8, 1.2)))
        .projection("learn", Projection::new("x", "out", Value::normal(0.1, 0.03)).plasticity(Plasticity::stdp()))
}

#[test]
fn a_trial_depends_on_the_seed_and_its_number_only() {
    let (few, many) = (run_everywhere(&noisy().trials(2)), run(&noisy().trials(300), Engine::Cpu));
    assert_eq!(few.trial_digests, many.trial_digests[..2]);
    assert_ne!(few.trial_digests[0], few.trial_digests[1]);
    assert_ne!(few.trial_digests[0], run(&noisy().seed(1), Engine::Cpu).trial_digests[0]);
}

#[test]
fn a_point_of_a_sweep_equals_the_model_run_alone() {
    let swept =
        run_everywhere(&noisy().trials(2).sweep("out.tau_theta", [50.0, 1e6]).sweep("x.poisson", [80.0, 900.0]));
    for (point, (tau, rate)) in [(50.0, 80.0), (50.0, 900.0), (1e6, 80.0), (1e6, 900.0)].into_iter().enumerate() {
        let mut alone = noisy().trials(2).input("x", Input::poisson(20, rate));
        alone.populations.get_mut("out").unwrap().params.insert("tau_theta".into(), tau.into());
        assert_eq!(run(&alone, Engine::Cpu).trial_digests, swept.trial_digests[2 * point..][..2]);
    }
}

#[test]
fn a_scheduled_point_of_a_sweep_equals_itself_run_alone() {
    let ramp = || Ramp { factor: Some(0.3), ..Ramp::default() };
    let phase = Phase::new("train").episodes(4).schedule("learn.a_plus", ramp()).schedule("out.tau_m", ramp());
    let first_trial = |lr: &[f64], tau: &[f64]| {
        run_everywhere(&noisy().phase(phase.clone()).sweep("learn.lr", lr).sweep("out.tau_m", tau)).trial_digests[0]
    };
    assert_eq!(first_trial(&[0.7], &[13.0]), first_trial(&[0.7, 2.0], &[13.0, 1e5]));
}

#[test]
fn the_digest_moves_with_a_spike_that_leaves_no_trace() {
    let digest = |time| {
        let model = Model::new(1.0, 10.0)
            .input("x", Input::spikes(1, SpikeTable::from_iter([Spike { sample: 0, time, neuron: 0 }])))
            .population("out", Population::new("lif", 1))
            .projection("kick", Projection::new("x", "out", 2.0));
        run_everywhere(&model).summary.digest
    };
    assert_ne!(digest(3.0), digest(4.0));
}

/// Users quote digests, so a change to the arithmetic, the draws or the shuffle must not slip in.
#[test]
fn digests_stay_the_same_across_versions_and_platforms() {
    let images = Array::from_bytes(&[5, 20], (0..100).map(|pixel| (pixel * 37 % 256) as u8).collect());
    let model =
        noisy().input("x", Input::images(20, images).max_rate(200.0)).phase(Phase::new("train").order(Order::Shuffled));
    assert_eq!(run_everywhere(&model).summary.digest, "10b00897713883ca2e131ea92ed58e63");
}
