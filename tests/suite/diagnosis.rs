//! Each finding is raised by a broken model, and goes when its advice is followed.

use spikelet::model::Symptom::{self, *};
use spikelet::{Engine, Finding, Model};

use crate::support::{root, run, run_everywhere, shipped};

const LAYERS: &str = "dt = 1\nduration = 1000\ninputs.x = { size = 50, poisson = 40 }
populations = { a = { size = 20 }, b = { size = 20 }, c = { size = 20 } }
projections.xa = { from = 'x', to = 'a', weight.uniform = [0, 0.1] }
projections.ab = { from = 'a', to = 'b', weight.uniform = [0, 0.15] }
projections.bc = { from = 'b', to = 'c', weight.uniform = [0, 0.15] }";

fn model(text: Option<&str>, changes: &[&str]) -> Model {
    match text {
        Some(text) => Model::parse(text, "model.toml", changes).unwrap(),
        None => shipped("examples/two_patterns.toml", &[&["trials=5"], changes].concat()),
    }
}

/// `mend` is the value for the key that the finding names, and `more` is what else its advice asks for.
fn check(text: Option<&str>, faults: &[&str], (symptom, key): (Symptom, &str), mend: &str, more: &[&str]) -> Finding {
    let findings = run_everywhere(&model(text, faults)).summary.diagnosis;
    let finding = findings.iter().find(|finding| finding.symptom == symptom).unwrap_or_else(|| panic!("{findings:?}"));
    assert!(finding.key == key && finding.advice.contains(key) && !finding.message.contains('#'), "{finding:?}");
    let mended = model(text, &[faults, &[&format!("{key}={mend}")], more].concat());
    assert_eq!(run(&mended, Engine::Cpu).summary.diagnosis, []);
    finding.clone()
}

#[test]
fn only_the_first_silent_layer_is_blamed() {
    let faults = ["projections.xa.scale=0.25"];
    assert_eq!(run(&model(Some(LAYERS), &faults), Engine::Cpu).summary.diagnosis.len(), 1);
    check(Some(LAYERS), &faults, (Silent, "projections.xa.scale"), "1", &[]);
    let alone = "dt = 1\nduration = 100\npopulations.a = { size = 1, params.bias = 0.5 }";
    check(Some(alone), &[], (Silent, "populations.a.params.bias"), "2", &[]);
}

#[test]
fn activity_dies_between_layers() {
    let finding = check(Some(LAYERS), &["projections.ab.scale=0.2"], (DiesOut, "projections.ab.scale"), "0.8", &[]);
    assert_eq!(finding.subject, "b");
}

#[test]
fn a_population_saturates() {
    let faults = ["populations.a.params.t_ref=4", "projections.xa.scale=10", "projections.ab.scale=0.5"];
    let finding = check(Some(LAYERS), &faults, (Saturated, "projections.xa.scale"), "2.5", &[]);
    assert!((140.0..=200.0).contains(&finding.measured));
}

#[test]
fn neurons_are_dead() {
    let faults = ["populations.c.params.v_th={ at = [0, 1, 2, 3, 4, 5, 6, 7], value = 5, otherwise = 1 }"];
    assert_eq!(check(Some(LAYERS), &faults, (DeadNeurons, "projections.bc.scale"), "4", &[]).measured, 0.4);
}

#[test]
fn one_neuron_wins_everything() {
    let plain = "populations.out={ size = 2, winner_take_all = true }";
    let adaptive = ["populations.out.keep=['theta']", "populations.out.params.tau_theta=4000"];
    check(
        None,
        &[plain, "projections.learn.weight={ uniform = [0.25, 0.2501] }"],
        (OneWinner, "populations.out.model"),
        "alif",
        &adaptive,
    );
}

#[test]
fn samples_evoke_no_spike() {
    let text = "dt = 1\nduration = 50\nepisodes = 40\ninputs.x = { size = 40, spikes = 'PATTERNS' }
        populations.out = { size = 1 }
        projections.p = { from = 'x', to = 'out', weight = WEIGHTS, plasticity = { rule = 'stdp', a_plus = 1e-4, a_minus = 1e-4 } }";
    let weights = format!("{:?}", [[0.2; 20], [0.03; 20]].concat());
    let text =
        text.replace("PATTERNS", root().join("examples/patterns.csv").to_str().unwrap()).replace("WEIGHTS", &weights);
    assert_eq!(check(Some(&text), &[], (Unanswered, "projections.p.scale"), "4", &[]).measured, 0.5);
}

#[test]
fn neurons_answer_the_same_samples() {
    let faults = [
        "populations.out.winner_take_all=false",
        "projections.inhibit.weight=0",
        "populations.out.params.theta_plus=0.02",
    ];
    let finding = check(
        None,
        &faults,
        (SameAnswers, "populations.out.winner_take_all"),
        "reset_all",
        &["populations.out.params.theta_plus=0.2"],
    );
    assert_eq!(finding.measured, 1.0);
}

#[test]
fn weights_pile_up_or_stand_still() {
    let rule = |keys: &str| format!("projections.xa.plasticity={{ rule = 'stdp', w_max = 0.1, {keys} }}");
    let (key, long) = (|name: &str| format!("projections.xa.plasticity.{name}"), "duration=4000");
    check(Some(LAYERS), &[&rule("a_minus = 1e-4"), long], (AtBound, &key("a_minus")), "1.05e-3", &[]);
    let driven = "populations.a.params.bias=2";
    check(Some(LAYERS), &[&rule("a_plus = 1e-4"), driven, long], (AtBound, &key("a_plus")), "1.2e-3", &[]);
    check(Some(LAYERS), &[&rule("lr = 1e-3")], (NotLearning, &key("lr")), "0.1", &[]);
}

#[test]
fn the_step_is_coarse() {
    let text =
        "dt = 1\nduration = 100\npopulations.a = { size = 1, method = 'euler', params = { tau_m = 2.5, bias = 1.5 } }";
    assert_eq!(check(Some(text), &[], (CoarseStep, "dt"), "0.25", &[]).measured, 0.4);
    assert_eq!(spikelet::outline(&model(Some(text), &[]), &Default::default()).unwrap().diagnosis.len(), 1);
    let expecting = run(&model(Some(text), &["expect=['coarse_step']"]), Engine::Cpu).summary.diagnosis;
    assert!(expecting[0].expected && expecting[0].to_string().ends_with("as the model expects"));
}

#[test]
fn healthy_examples_and_sweeps_with_a_silent_corner_get_no_finding() {
    let names = [
        "one_neuron",
        "relay",
        "lif_rates",
        "step_size",
        "four_neurons",
        "delay_lines",
        "fixed_point",
        "sequence",
        "two_patterns",
    ];
    for name in names {
        assert_eq!(run(&shipped(&format!("examples/{name}.toml"), &[]), Engine::Cpu).summary.diagnosis, [], "{name}");
    }
}
