//! What can be swept, and what a sweep measures.

use spikelet::{Engine, Model, OutputFolder};

use crate::support::{Project, assert_close, parse, run, run_everywhere};

const MODEL: &str = "dt = 0.5\nduration = 60\nepisodes = 2\ntrials = 2
inputs.x = { size = 12, poisson = 300, wave = { kind = 'sine', frequency = 20, mean = 1 } }
inputs.y = { size = 1, wave = { kind = 'pulses', width = 2, period = 10 } }
populations.out.size = 5
projections.q = { from = 'y', to = 'out', weight = 2 }
[projections.p]
from = 'x'\nto = 'out'\nweight.uniform = [0, 0.2]\nplasticity.rule = 'stdp'\nnormalize = { norm = 'l1', to = 1.5 }
synapse = { kind = 'conductance', tau = 3, reversal = 2 }";

#[test]
fn a_point_of_a_sweep_is_the_model_with_that_number() {
    for (parameter, key, values) in [
        ("p.scale", "projections.p.scale", [0.5, 3.0]),
        ("p.tau", "projections.p.synapse.tau", [2.0, 7.0]),
        ("p.reversal", "projections.p.synapse.reversal", [1.5, 4.0]),
        ("p.norm", "projections.p.normalize.to", [1.0, 2.5]),
        ("x.frequency", "inputs.x.wave.frequency", [5.0, 80.0]),
        ("y.width", "inputs.y.wave.width", [1.0, 6.0]),
    ] {
        let swept = run_everywhere(&parse(MODEL).sweep(parameter, values)).trial_digests;
        let alone = values.map(|value| Model::parse(MODEL, "", &[format!("{key}={value}")]).unwrap());
        assert_eq!(swept, alone.map(|model| run(&model, Engine::Cpu).trial_digests).concat(), "{parameter}");
        assert_ne!(swept[0], swept[2], "{parameter}");
    }
}

#[test]
fn ranges_are_linear_or_geometric() {
    let range =
        |keys: &str| Model::parse(MODEL, "", &[format!("sweep.out.bias={{ {keys} }}")]).map(|m| m.sweep[0].clone());
    assert_eq!(range("from = 0.1, to = 0.4, count = 4").unwrap(), [0.1, 0.2, 0.3, 0.4]);
    assert_eq!(range("from = 100, to = 0.1, count = 4, curve = 'geometric'").unwrap(), [100.0, 10.0, 1.0, 0.1]);
    assert!(
        range("from = 0, to = 1, count = 4, curve = 'geometric'").is_err()
            && range("from = 0, to = 1, count = 1").is_err()
    );
}

#[test]
fn a_saved_sweep_keeps_the_order_of_its_ranges_and_lists() {
    let model = parse(&format!("{MODEL}\n[sweep]\n'p.tau' = {{ from = 1, to = 3, count = 3 }}\n'p.scale' = [1, 2]"));
    assert_eq!(Vec::from_iter(parse(&model.source().unwrap()).sweep), Vec::from_iter(model.sweep));
}

#[test]
fn the_statistics_tell_a_clock_from_poisson_spikes() {
    let model = parse(
        "dt = 0.1\nduration = 10000\ninputs.x = { size = 25, poisson = 20 }
        populations = { clock = { size = 25, params.bias = 2 }, random = { size = 25 } }
        projections.p = { from = 'x', to = 'random', connect = 'one_to_one', weight = 2 }
        sweep.'clock.tau_m' = [20]",
    );
    let statistics = run(&model, Engine::Cpu).trial_statistics().unwrap();
    let period = 20.0 * 2f64.ln();
    let expected = [
        (1000.0 / period, 0.3),
        (period, 0.1),
        (0.0, 1e-6),
        (1.0, 1e-6),
        (20.0, 1.0),
        (50.0, 25.0),
        (1.0, 0.05),
        (0.2, 0.02),
    ];
    assert_eq!(statistics.len(), expected.len());
    statistics
        .iter()
        .zip(expected)
        .for_each(|((_, found), (value, tolerance))| assert_close(found[0], value, tolerance));
}

#[test]
fn a_last_bin_that_is_cut_short_is_no_synchrony() {
    let model = parse(
        "dt = 0.1\nduration = 21\nepisodes = 100\ninputs.x = { size = 400, poisson = 100 }\npopulations.a.size = 400
        projections.p = { from = 'x', to = 'a', connect = 'one_to_one', weight = 2 }\nsweep.'a.tau_m' = [20]",
    );
    assert_close(run(&model, Engine::Cpu).trial_statistics().unwrap()[3].1[0], 0.05, 0.01);
}

#[test]
fn a_sweep_of_any_size_has_its_statistics_unless_told_not_to() {
    let project = Project::new(
        "dt = 1\nduration = 10000\npopulations.a.size = 2\nsweep.'a.bias' = { from = 1.1, to = 2, count = 4096 }",
    );
    let known = |overrides: &[&str]| {
        let statistics = project.run(overrides).unwrap().trial_statistics().unwrap();
        Vec::from_iter(statistics.iter().map(|(_, values)| values.iter().filter(|x| x.is_finite()).count()))
    };
    assert_eq!((known(&[]), known(&["record.statistics=false"])), (vec![4096; 4], vec![4096, 0, 0, 0]));
}

#[test]
fn the_table_has_a_row_for_each_trial_and_no_formula() {
    let project =
        Project::new("dt = 1\nduration = 30\ntrials = 2\npopulations.-A1.size = 1\nsweep.'-A1.bias' = [0, 2]");
    project.run(&[]).unwrap().save(&OutputFolder::claim(project.path("out")).unwrap()).unwrap();
    assert_eq!(
        std::fs::read_to_string(project.path("out/trials.csv")).unwrap(),
        "trial,'-A1.bias,'-A1.rate_hz,'-A1.first_spike_ms,'-A1.isi_cv,'-A1.synchrony\n\
         0,0.0,0.0,,,\n1,0.0,0.0,,,\n2,2.0,66.666664,13.0,,\n3,2.0,66.666664,13.0,,\n"
    );
}

#[test]
fn parts_that_made_other_checks_join_to_the_whole_runs_diagnosis() {
    let model = parse(
        "dt = 1\nduration = 300\nsweep.'b.bias' = [0, 0.3]
        populations = { a = { size = 2, params.bias = 2 }, b = { size = 2 }, c = { size = 2, params.bias = 99 } }
        projections.p = { from = 'a', to = 'b', weight = 2 }",
    );
    let parts = [0, 1].map(|trial| {
        let mut options = spikelet::Options::from(Engine::Cpu);
        options.trials = Some(trial..trial + 1);
        run(&model, options)
    });
    let (whole, project) = (run(&model, Engine::Cpu).summary.diagnosis, Project::new(""));
    assert!(!whole.is_empty());
    parts[0].save(&OutputFolder::claim(project.path("out")).unwrap()).unwrap();
    assert!(spikelet::Results::join([spikelet::Results::load(project.path("out")).unwrap()]).is_err());
    assert_eq!(spikelet::Results::join(parts).unwrap().summary.diagnosis, whole);
}
