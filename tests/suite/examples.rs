//! The shipped examples and workloads do what they claim.

use spikelet::{Engine, Model, Options, Simulation};

use crate::support::{assert_close, data_folder, difference, has_exact_gpu, root, run, shipped};

#[test]
fn two_patterns_are_separated() {
    let model = shipped("examples/two_patterns.toml", &[]);
    let results = run(&model, Engine::Cpu);
    let counts = results.integers("out.counts").unwrap();
    assert_eq!(counts.shape, [4096, 400, 2]);
    let separated =
        counts.values.chunks(800).filter(|c| matches!(c, [.., (1..), 0, 0, (1..)] | [.., 0, (1..), (1..), 0])).count();
    assert!(separated * 100 >= 4096 * 99, "only {separated} trials separate the patterns");
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn the_trials_workload_agrees_with_other_simulators() {
    let mut model = shipped("workloads/trials.toml", &[]).record_weights("learn");
    let results = run(&model, Engine::Cpu);
    let weights = &results.floats("learn.weights").unwrap().values;
    assert_close(results.summary.rates_hz["out"], 46.9, 0.3);
    assert_close(weights.iter().map(|w| f64::from(*w)).sum::<f64>() / weights.len() as f64, 0.2869, 0.002);
    if has_exact_gpu() {
        model = model.trials(300).episodes(40);
        assert_eq!(difference(&run(&model, Engine::Cpu), &run(&model, Engine::Gpu)), None);
    }
}

/// An example, reading from `folder`.
fn reading(example: &str, folder: &std::path::Path, overrides: &[&str]) -> Model {
    let text = std::fs::read_to_string(root().join(format!("examples/{example}.toml"))).unwrap();
    let text = text.replace("../data/mnist/", "").replace("../data/fashion-mnist/", "");
    Model::parse(&text, folder.join("model.toml"), overrides).unwrap()
}

#[test]
fn mnist_says_how_to_get_its_data() {
    let empty = tempfile::tempdir().unwrap();
    let error = Simulation::new(&reading("mnist", empty.path(), &[]), &Options::default()).err().unwrap().to_string();
    assert!(error.contains("train-images-idx3-ubyte.gz") && error.contains("curl"), "{error}");
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn mnist_reaches_its_accuracy() {
    let Some(folder) = data_folder("mnist") else { return };
    let summary = run(&reading("mnist", &folder, &[]), Engine::Cpu).summary;
    assert_eq!(Vec::from_iter(summary.phases.iter().map(|phase| phase.episodes)), [60_000, 60_000, 10_000]);
    assert!(summary.accuracy >= Some(0.93) && summary.diagnosis.is_empty(), "{summary:?}");
}

#[test]
fn a_slice_of_mnist_is_equal_on_all_engines() {
    let Some(folder) = data_folder("mnist") else { return };
    let slice = [
        "phases.train.episodes=6",
        "phases.label.episodes=5",
        "phases.test.episodes=4",
        "phases.label.duration=80",
        "phases.test.duration=80",
    ];
    for check in spikelet::verify(&reading("mnist", &folder, &slice), &Options::default(), |_| {}).unwrap() {
        assert!(check.outcome.passed(), "{}: {}", check.backend, check.outcome);
    }
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn shrunken_image_examples_reach_their_floors() {
    let vote = ["phases.train.episodes=6000", "phases.label.episodes=3000", "phases.label.duration=100"];
    let linear = ["phases.train.episodes=500", "phases.label.episodes=3000"];
    let reward = ["phases.kernels.episodes=500", "phases.train.episodes=8000", "phases.refine.episodes=2000"];
    for (example, shrunken, floor) in [
        ("mnist_1600", &vote[..], 0.83),
        ("mnist_6400", &vote, 0.84),
        ("mnist_batch", &vote, 0.8),
        ("mnist_direct", &vote, 0.82),
        ("mnist_latency", &vote[..2], 0.74),
        ("mnist_lateral", &vote, 0.79),
        ("mnist_conv", &linear, 0.955),
        ("fashion_conv", &linear, 0.84),
        ("mnist_reward", &reward, 0.87),
    ] {
        let Some(folder) = data_folder(if example == "fashion_conv" { "fashion-mnist" } else { "mnist" }) else {
            continue;
        };
        let model = reading(example, &folder, &[shrunken, &["phases.test.episodes=1000"]].concat());
        let accuracy = run(&model, Engine::Cpu).summary.accuracy.unwrap();
        assert!(accuracy >= floor, "{example}: {accuracy}");
    }
}
