//! Phases, schedules, normalisation, competition and the readout.

use spikelet::Engine;
use spikelet::model::*;

use crate::support::{assert_close, engines, parse, run, run_everywhere, start};

/// Sample k fires input k, and so neuron k.
fn echo(samples: u32) -> Model {
    let table = SpikeTable::from_iter((0..samples).map(|sample| Spike { sample, time: 0.0, neuron: sample }));
    (Model::new(1.0, 2.0).input("x", Input::spikes(samples, table)).population("out", Population::new("lif", samples)))
        .projection("copy", Projection::new("x", "out", 1.0).connect(Connect::OneToOne))
        .record_spikes("out")
}

fn played(model: &Model) -> Vec<u32> {
    run_everywhere(model).integers("out.spikes").unwrap().values.chunks(4).map(|spike| spike[3]).collect()
}

#[test]
fn samples_play_in_order_or_shuffled_anew_for_each_pass() {
    assert_eq!(played(&echo(3).episodes(5)), [0, 1, 2, 0, 1]);
    assert_eq!(
        played(&echo(9).phase(Phase::new("a").samples([2, 5])).phase(Phase::new("b").episodes(2))),
        [2, 3, 4, 0, 1]
    );
    let shuffled =
        |seed| played(&echo(40).seed(seed).phase(Phase::new("a").samples([5, 35]).episodes(60).order(Order::Shuffled)));
    let mut order = shuffled(0);
    assert!(order[..30] != order[30..] && order != shuffled(1));
    for pass in order.chunks_mut(30) {
        assert!(!pass.is_sorted());
        pass.sort_unstable();
        assert_eq!(pass, Vec::from_iter(5..35));
    }
}

/// The `bias` of each trial and episode, as `v` shows it after one step.
fn biases(rest: &str) -> Vec<f32> {
    let text = format!(
        "dt = 1\nduration = 1\nrecord.state = ['out.v']\n\
         populations.out = {{ size = 1, params = {{ tau_m = 1e-9, v_th = 1e9, bias = 8 }} }}\n{rest}"
    );
    run_everywhere(&parse(&text)).floats("out.v").unwrap().values.iter().map(|v| (v * 1e4).round() / 1e4).collect()
}

#[test]
fn parameters_change_between_phases_and_follow_schedules() {
    let phases = |first: &str, second: &str| {
        format!("phases = [{{ name = 'a', episodes = 3, {first} }}, {{ name = 'b', episodes = 2, {second} }}]")
    };
    let schedule = |ramp: &str| format!("schedule.'out.bias' = {{ {ramp} }}");
    assert_eq!(biases(&phases("frozen = true", "set.'out.bias' = 1")), [8.0, 8.0, 8.0, 1.0, 1.0]);
    assert_eq!(biases(&phases(&schedule("to = 2"), "frozen = true")), [8.0, 5.0, 2.0, 2.0, 2.0]);
    assert_eq!(
        biases(&phases(&schedule("to = 2, curve = 'geometric'"), &schedule("factor = 3"))),
        [8.0, 4.0, 2.0, 2.0, 6.0]
    );
    assert_eq!(
        biases(&phases(&schedule("from = 0, to = 4, through = 'b'"), "frozen = true")),
        [0.0, 1.0, 2.0, 3.0, 4.0]
    );
    let swept =
        phases(&schedule("factor = 0.25, curve = 'geometric'"), "set.'out.bias' = 7") + "\nsweep.'out.bias' = [4, 40]";
    assert_eq!(biases(&swept), [4.0, 2.0, 1.0, 7.0, 7.0, 40.0, 20.0, 10.0, 7.0, 7.0]);
}

#[test]
fn a_default_follows_its_parameter_until_it_is_set_itself() {
    let model = Model::new(1.0, 1.0)
        .population("out", Population::new("lif", 1).param("tau_m", f64::INFINITY))
        .phase(Phase::new("a").set("out.v_rest", -1.0))
        .phase(Phase::new("b").set("out.v", 0.5))
        .phase(Phase::new("c").set("out.v_rest", -2.0));
    assert_eq!(run_everywhere(&model.record_state("out.v")).floats("out.v").unwrap().values, [-1.0, 0.5, 0.5]);
}

fn learner(norm: Norm, neurons: Neurons) -> Model {
    let out = Population::new("alif", 3).param("v_th", vec![1.0, 1.0, 1e6]).keep("theta");
    let learn = Projection::new("x", "out", Value::uniform(0.0, 0.1)).plasticity(Plasticity::stdp());
    (Model::new(1.0, 60.0).input("x", Input::poisson(70, 60.0)).population("out", out))
        .projection("learn", learn.normalize(Normalize { norm, to: 2.0, neurons }))
}

#[test]
fn one_switch_freezes_weights_kept_variables_and_normalisation() {
    let model = learner(Norm::L1, Neurons::All)
        .phase(Phase::new("first").frozen(true).episodes(3))
        .phase(Phase::new("train").episodes(2))
        .phase(Phase::new("test").frozen(true).episodes(6))
        .phase(Phase::new("bare").frozen(true).episodes(4).set("out.theta", 0.25))
        .record_counts("out");
    for engine in engines() {
        let mut simulation = start(&model, engine);
        let mut after = |steps| {
            simulation.advance(steps).unwrap();
            (simulation.weights("learn").unwrap(), simulation.state("out.theta").unwrap())
        };
        let (initial, first, trained) = (after(0), after(180), after(120));
        assert!(initial == first && trained.0 != first.0 && trained.1[0] > 0.0);
        assert_eq!(after(6 * 60 - 30), trained);
        assert_eq!(after(30 + 4 * 60), (trained.0, vec![0.25; 3]));
        let results = simulation.run().unwrap();
        assert!(results.integers("out.counts").unwrap().values.chunks(3).all(|counts| counts[0] > 0));
    }
}

#[test]
fn normalisation_scales_the_chosen_neurons_to_their_norm() {
    for (norm, power) in [(Norm::L1, 1), (Norm::L2, 2)] {
        for neurons in [Neurons::All, Neurons::Fired] {
            let results = run_everywhere(&learner(norm, neurons));
            let weights = &results.floats("learn.weights").unwrap().values;
            let size = |neuron: usize| {
                weights[neuron..]
                    .iter()
                    .step_by(3)
                    .map(|w| f64::from(*w).powi(power))
                    .sum::<f64>()
                    .powf(1.0 / f64::from(power))
            };
            assert_close(size(0), 2.0, 2e-6);
            assert_eq!((size(2) - 2.0).abs() < 2e-6, neurons == Neurons::All, "the silent neuron has {}", size(2));
        }
    }
}

#[test]
fn a_winner_resets_its_rivals_or_everyone() {
    for (competition, v, theta) in [
        (WinnerTakeAll::Off, [0.5, 0.0, 0.0, 0.0], [0.0, 0.1, 0.1, 0.1]),
        (WinnerTakeAll::On, [0.5, 0.0, 0.0, 0.0], [0.0, 0.0, 0.1, 0.0]),
        (WinnerTakeAll::ResetAll, [0.0; 4], [0.0, 0.0, 0.1, 0.0]),
    ] {
        let model = (echo(1).population("wta", Population::new("alif", 4).winner_take_all(competition)))
            .projection("kick", Projection::new("x", "wta", vec![0.5, 1.25, 1.5, 1.5]))
            .record_state("wta.v")
            .record_state("wta.theta");
        let results = run_everywhere(&model);
        assert_eq!(results.floats("wta.v").unwrap().values[..4], v, "{competition:?}");
        assert_eq!(results.floats("wta.theta").unwrap().values[..4], theta, "{competition:?}");
    }
}

#[test]
fn an_episode_starts_as_a_fresh_network_would() {
    let model = (echo(1).population("late", Population::new("alif", 1).param("t_ref", 9.0).param("bias", 15.0)))
        .projection("slow", Projection::new("late", "late", 5.0))
        .record_state("late.v")
        .record_state("late.theta");
    let results = run_everywhere(&model.episodes(3));
    for name in ["late.v", "late.theta"] {
        let values = &results.floats(name).unwrap().values;
        assert!(values[0] != values[1] && *values == values[..2].repeat(3), "{name}: {values:?}");
    }
}

#[test]
fn neurons_take_labels_and_vote() {
    // Only the first three neurons fire while labelling, so the fourth sample gets no vote.
    let test = |labels: [u8; 4]| {
        let mut test = Phase::new("test").frozen(true).readout(ReadoutRole::Test);
        test.labels = Some(Array::from_bytes(&[4], labels.to_vec()).into());
        let label = Phase::new("label").frozen(true).samples([0, 3]).readout(ReadoutRole::Label);
        echo(4).readout("out", Array::from_bytes(&[4], vec![7, 0, 7, 0])).phase(label).phase(test)
    };
    assert_eq!(run_everywhere(&test([7, 0, 7, 0])).summary.accuracy, Some(0.75));
    assert_eq!(run_everywhere(&test([7, 7, 0, 7])).summary.accuracy, Some(0.25));
    let swept = run(&test([7, 0, 7, 0]).sweep("out.v_th", [1.0, 2.0]), Engine::Cpu);
    assert_eq!(swept.summary.phases[1].accuracy_by_trial, Some(vec![0.75, 0.0]));
}
