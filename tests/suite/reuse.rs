//! What a run has learned is saved, loaded into another model, and classifies new data.

use spikelet::OutputFolder;

use crate::support::{Project, npy};

const MODEL: &str = r#"dt = 1.0
duration = 40.0
inputs.x = { size = 12, features = "train.npy", max_rate = 400.0 }
populations.out = { size = 9, model = "alif", keep = ["theta"], params = { tau_theta = 1e5, theta_plus = 0.01 }, winner_take_all = "reset_all" }
readout = { population = "out", labels = "train_labels.npy" }
phases = [
    { name = "train", episodes = 300 },
    { name = "label", frozen = true, readout = "label" },
    { name = "test", frozen = true, readout = "test", data = { x = "new.npy" }, labels = "new_labels.npy" },
]

[projections.learn]
from = "x"
to = "out"
weight = { uniform = [0.0, 0.2] }
plasticity = { rule = "stdp", a_plus = 0.002, a_minus = 0.0 }
normalize = { norm = "l2", to = 0.4 }
"#;

const PREDICT: &str = "phases=[{name='new', frozen=true, readout='predict', data={x='new.npy'}}]";

fn project(changes: &[&str]) -> Project {
    let mut project = Project::new(MODEL);
    for (name, classes) in [("train", Vec::from_iter((0..60).map(|k| k % 3))), ("new", vec![2u8, 2, 0, 1, 0])] {
        let rows = Vec::from_iter(classes.iter().flat_map(|class| (0..12).map(move |k| f64::from(k / 4 == *class))));
        project = project.with(&format!("{name}.npy"), npy(&[classes.len() as u64, 12], npyz::Order::C, &rows));
        project = project.with(&format!("{name}_labels.npy"), npy(&[classes.len() as u64], npyz::Order::C, &classes));
    }
    let results = project.run(changes).unwrap();
    assert_eq!(results.summary.accuracy, Some(1.0));
    results.save(&OutputFolder::claim(project.path("saved")).unwrap()).unwrap();
    project
}

#[test]
fn weights_thresholds_and_either_classifier_are_loaded_and_answer_new_data() {
    for classifier in ["readout.classifier=vote", "readout.classifier=linear"] {
        let project = project(&[classifier]);
        let (trained, loaded) =
            (project.run(&[classifier]).unwrap(), project.run(&[classifier, "load=saved", PREDICT]).unwrap());
        assert_eq!(loaded.signed("new.predictions").unwrap().values, [2, 2, 0, 1, 0]);
        assert_eq!(loaded.summary.accuracy, None);
        for name in ["learn.weights", "out.theta.final"] {
            assert_eq!(loaded.floats(name).unwrap(), trained.floats(name).unwrap());
        }
    }
}

#[test]
fn a_model_with_a_further_layer_loads_a_chosen_trial_of_the_parts_that_it_names() {
    let project = project(&["trials=2"]);
    let further =
        ["populations.top.size=2", "projections.up={from='out',to='top',weight=0.5,plasticity={rule='stdp'}}"];
    let run = |load: &str| project.run(&[&further[..], &[PREDICT, load]].concat());
    assert!(run("load=saved").unwrap_err().contains("the run had 2 trials"));
    assert!(run("load={from='saved',trial=1}").unwrap_err().contains("list the parts to load in `load.only`"));
    let loaded = run("load={from='saved',trial=1,only=['learn','readout']}").unwrap();
    let trained = project.run(&["trials=2"]).unwrap();
    assert_eq!(loaded.floats("learn.weights").unwrap().values, trained.floats("learn.weights").unwrap().values[108..]);
    assert_eq!(loaded.floats("out.theta.final").unwrap().values, [0.0; 9]);
}

#[test]
fn weights_of_another_shape_or_wiring_are_refused() {
    let sparse = "projections.learn.connect={in_degree=9}";
    let project = project(&[sparse]);
    assert!(project.run(&[sparse, "load=saved", PREDICT]).is_ok());
    assert!(
        project
            .run(&[sparse, "load=saved", "seed=1"])
            .unwrap_err()
            .contains("the loaded weights belong to other wiring")
    );
    assert!(
        project
            .run(&["load=saved"])
            .unwrap_err()
            .contains("saved with the shape [1, 81], but a trial of this model has [12, 9]")
    );
}
