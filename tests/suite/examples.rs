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

#[test]
fn the_model_in_the_readme_learns() {
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    let text = readme.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    let results = run(&crate::support::parse(text), Options::default());
    assert!(results.floats("learn.weights").unwrap().values.iter().any(|weight| *weight > 0.1));
}

/// The example, reading from `folder`.
fn mnist(folder: &std::path::Path, overrides: &[&str]) -> Model {
    let text = std::fs::read_to_string(root().join("examples/mnist.toml")).unwrap().replace("../data/mnist/", "");
    Model::parse(&text, folder.join("mnist.toml"), overrides).unwrap()
}

#[test]
fn mnist_says_how_to_get_its_data() {
    let empty = tempfile::tempdir().unwrap();
    let error = Simulation::new(&mnist(empty.path(), &[]), &Options::default()).err().unwrap().to_string();
    assert!(error.contains("train-images-idx3-ubyte.gz") && error.contains("curl"), "{error}");
}

#[test]
fn mnist_reaches_its_accuracy() {
    let Some(folder) = data_folder("mnist") else { return };
    let summary = run(&mnist(&folder, &[]), Engine::Cpu).summary;
    assert_eq!(Vec::from_iter(summary.phases.iter().map(|phase| phase.episodes)), [60_000, 60_000, 10_000]);
    assert!(summary.accuracy >= Some(0.93), "{:?}", summary.accuracy);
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
    for check in spikelet::verify(&mnist(&folder, &slice), &Options::default(), |_| {}).unwrap() {
        assert!(check.outcome.passed(), "{}: {}", check.backend, check.outcome);
    }
}
