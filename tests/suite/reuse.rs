//! What a run has learned is saved, loaded into another model, and classifies new data.

use spikelet::{Engine, Model, OutputFolder};

use crate::support::{Project, assert_refused, npy, run_everywhere, start};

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
            .run(&["projections.learn.connect={total=81}", "load=saved"])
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

#[test]
fn what_was_learned_is_loaded_into_a_model_that_no_longer_learns() {
    let project = project(&[]);
    let fixed = ["projections.learn={from='x',to='out',weight=0}", "populations.out.keep=[]", "load=saved", PREDICT];
    let mut loaded = start(&Model::load_with(project.path("model.toml"), &fixed).unwrap(), Engine::Cpu);
    let trained = project.run(&[]).unwrap();
    assert_eq!(loaded.weights("learn").unwrap(), trained.floats("learn.weights").unwrap().values);
    assert_eq!(loaded.state("out.theta").unwrap(), trained.floats("out.theta.final").unwrap().values);
    // That run passes its weights on, but it kept no thresholds.
    loaded.run().unwrap().save(&OutputFolder::claim(project.path("second")).unwrap()).unwrap();
    let third = |load| project.run(&[fixed[0], fixed[1], load, PREDICT]);
    assert_refused(third("load=second"), "out.theta.final.npy");
    let passed_on = third("load={from='second',only=['learn','readout']}").unwrap();
    assert_eq!(passed_on.floats("learn.weights").unwrap(), trained.floats("learn.weights").unwrap());
    let other = project.with("model.toml", "dt = 1\nduration = 1\nload = 'saved'\npopulations.other.size = 1");
    assert_refused(other.run(&[]), "learned nothing for a part of this model");
}

/// From rest, a neuron with `tau_m = 10` and a bias `b` reaches 1 after `10 ln(b / (b - 1))` ms.
#[test]
fn a_loaded_run_brings_what_its_phases_and_its_sweep_made_of_the_parameters() {
    let project = Project::new(
        "dt = 1\nduration = 100\npopulations.p = { size = 1, params = { tau_m = 10, bias = 1.25 } }\nrecord.counts = ['p']",
    );
    let spikes = |bias: f64| (100.0 / (10.0 * (bias / (bias - 1.0)).ln()).ceil()) as u32;
    let last_count = |changes: &[&str], folder: &str| {
        let results = run_everywhere(&Model::load_with(project.path("model.toml"), changes).unwrap());
        results.save(&OutputFolder::overwrite(project.path(folder)).unwrap()).unwrap();
        *results.integers("p.counts").unwrap().values.last().unwrap()
    };
    let phases = "phases=[{name='fit', episodes=2, schedule.'p.bias'.factor=1.2}, {name='test', set.'p.bias'=3}]";
    assert_eq!(last_count(&[phases], "set"), spikes(3.0));
    assert_eq!(last_count(&["load=set"], "second"), spikes(3.0));
    assert_eq!(last_count(&["load=second"], "any"), spikes(3.0));
    assert_eq!(last_count(&["load=set", "phases=[{name='test'}]"], "any"), spikes(3.0));

    let schedule = "phases=[{name='fit', episodes=2, schedule.'p.bias'.factor=2}]";
    assert_eq!(last_count(&["sweep.p.bias=[1.1, 2]", schedule], "swept"), spikes(4.0));
    let load = "load={from='swept', trial=1}";
    assert_eq!(last_count(&[load], "second"), spikes(4.0));
    assert_eq!(last_count(&["load=second"], "any"), spikes(4.0));
    assert_eq!(last_count(&[load, "phases=[{name='fit'}]"], "any"), spikes(2.0), "as that phase began");
    // The first release saved the model, and no record of what became of the parameters.
    for (run, changes) in [("set", &[phases][..]), ("swept", &["sweep.p.bias=[1.1, 2]", schedule])] {
        let source = Model::load_with(project.path("model.toml"), changes).unwrap().source().unwrap();
        std::fs::write(project.path(run).join("model.toml"), source).unwrap();
        let path = project.path(run).join("summary.json");
        let mut summary: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        summary.as_object_mut().unwrap().remove("varied").unwrap();
        std::fs::write(path, summary.to_string()).unwrap();
    }
    assert_eq!(last_count(&["load=set"], "any"), spikes(3.0));
    assert_eq!(last_count(&[load], "any"), spikes(4.0));
    assert_refused(project.run(&["load=swept"]), "the run had 2 trials");
    assert_refused(project.run(&[load, "populations.p.params.bias=2"]), "learned nothing for a part of this model");
}

#[test]
fn weights_are_loaded_only_between_the_neurons_that_they_joined() {
    let project = Project::new(
        "dt = 1\nduration = 9\ninputs = { x = { size = 8, poisson = 50 }, y = { size = 8, poisson = 50 } }\npopulations.p.size = 6
        projections.c = { from = 'x[0:4]', to = 'p[0:3]', weight = 0.1, plasticity.rule = 'stdp' }",
    );
    project.run(&[]).unwrap().save(&OutputFolder::claim(project.path("saved")).unwrap()).unwrap();
    assert!(project.run(&["load=saved"]).is_ok());
    for moved in ["projections.c.from='x[4:8]'", "projections.c.from='y[0:4]'", "projections.c.to='p[3:6]'"] {
        assert_refused(project.run(&["load=saved", moved]), "the loaded weights belong to");
    }
}

#[test]
fn static_weights_that_a_program_has_set_are_saved_and_loaded() {
    let project = Project::new(
        "dt = 1\nduration = 2\ninputs.x = { size = 2, poisson = 50 }\npopulations.p.size = 1
        projections.c = { from = 'x', to = 'p', weight = 0.1 }",
    );
    let begin = |changes: &[&str]| start(&Model::load_with(project.path("model.toml"), changes).unwrap(), Engine::Cpu);
    let mut trained = begin(&[]);
    trained.set_weights("c", &[0.5, 0.25]).unwrap();
    trained.run().unwrap().save(&OutputFolder::claim(project.path("saved")).unwrap()).unwrap();
    assert_eq!(begin(&["load=saved"]).weights("c").unwrap(), [0.5, 0.25]);
}

#[test]
fn a_loaded_trial_brings_the_draws_that_it_learned_with() {
    let project = Project::new(
        "dt = 1\nduration = 20\ninputs.x = { size = 9, poisson = 200 }
        populations.pool = { size = 7, params.tau_m.uniform = [5, 30], init.v.uniform = [0, 1] }
        projections.learn = { from = 'x', to = 'pool', weight = 0.2, plasticity.rule = 'stdp' }
        projections.loop = { from = 'pool', to = 'pool', connect.in_degree = 2, weight.normal = [0, 1], delay.uniform = [1, 5] }",
    );
    let network = |changes: &[&str], trial: usize, folder: &str| {
        let model = Model::load_with(project.path("model.toml"), changes).unwrap();
        run_everywhere(&model).save(&OutputFolder::claim(project.path(folder)).unwrap()).unwrap();
        let mut simulation = start(&model, Engine::Cpu);
        let [tau, v, rest] = ["pool.tau_m", "pool.v", "pool.v_rest"].map(|name| simulation.parameter(name).unwrap());
        let (synapses, weights) = (simulation.synapses("loop").unwrap(), simulation.weights("loop").unwrap());
        let own = |values: &[f64]| values[7 * trial..][..7].to_vec();
        ((own(&tau), synapses.edges, synapses.delays, weights[14 * trial..][..14].to_vec()), own(&v), own(&rest))
    };
    let (trained, ..) = network(&["trials=3", "sweep.pool.bias=[0, 0]"], 5, "first");
    let second =
        ["load={from='first',trial=5}", "seed=7", "trials=2", "populations.pool.params.v_rest.normal=[0, 0.1]"];
    let [one, other] = [(0, "second"), (1, "again")].map(|(trial, folder)| network(&second, trial, folder));
    assert_eq!([&one.0, &other.0], [&trained; 2]);
    assert!(one.1 != other.1 && one.2 != other.2, "initial values and new draws are each trial's own");
    assert_eq!(network(&["load={from='second',trial=1}", "seed=8"], 0, "third").0, trained);
}
