//! The `cpu` engine leaves out neurons at rest, the delays that no spike uses, and draws that another slice makes.
//! Random models are too small and too
//! lively to lean on that, so these do, and must still give the reference engine's bits.

use spikelet::{Engine, Model, Options, Schedule};

use crate::support::{difference, run, start};

/// Few neurons get any input, and those fall asleep again within tens of steps.
const QUIET: &str = r#"
    dt = 1.0
    duration = 700.0
    inputs.x = { size = 6, poisson = 15.0 }
    populations.cells = { size = 300, params = { tau_m = 0.3, t_ref = 9.0 } }
    projections.drive = { from = "x", to = "cells", connect.total = 30, weight = 1.5 }
    projections.p = { from = "cells", to = "cells", connect.total = 500, weight.uniform = [0.0, 1.3], delay = 2.0 }
    record = { spikes = ["cells"], counts = ["cells"], state = [{ of = "cells.v", every = 7 }] }
"#;

/// Most branches have no synapse, and some delays between the shortest and the longest are missing.
const DELAYED: &str = r#"
    dt = 1.0
    duration = 150.0
    episodes = 2
    inputs.x = { size = 5, poisson = 150.0 }
    populations.cells = { size = 40, params.bias = 1.2, init.v.uniform = [0.0, 1.0] }
    projections.drive = { from = "x", to = "cells", connect.total = 25, weight = 0.2, delay.uniform = [0.0, 50.0] }
    projections.p = { from = "cells", to = "cells", connect.total = 40, weight = 0.2, delay.uniform = [3.0, 45.0] }
    rules.crossed = { up = "x * v * 0.01", down = "y * pre * 0.01", source_traces.pre = 9000 }
    record = { spikes = ["cells"], weights = ["p"] }
"#;

/// Runs whole on each schedule, and then in parts, between which the state is written, and restored after a detour.
fn check(text: &str, overrides: &[&str]) {
    let model = Model::parse(text, "model.toml", overrides).unwrap_or_else(|error| panic!("{error}"));
    let in_parts = |options: &Options| {
        let mut simulation = start(&model, options.clone());
        for steps in [0, 1, 20, 33, 60] {
            simulation.advance(steps).unwrap();
            let mut v = simulation.state("cells.v").unwrap();
            v.iter_mut().step_by(steps as usize + 1).for_each(|v| *v = 0.4);
            simulation.set_state("cells.v", &v).unwrap();
            simulation.advance(2).unwrap();
            if steps > 20 {
                let snapshot = simulation.snapshot().unwrap();
                simulation.advance(simulation.remaining_steps().min(57)).unwrap();
                simulation.restore(&snapshot).unwrap();
            }
        }
        simulation.run().unwrap()
    };
    let (whole, parts) = (run(&model, Engine::Reference), in_parts(&Engine::Reference.into()));
    assert!(whole.summary.rates_hz.values().all(|rate| *rate > 0.5), "{:?}", whole.summary.rates_hz);
    for schedule in [Schedule::Neurons, Schedule::Slices, Schedule::Trials] {
        let mut options = Options::from(schedule);
        options.threads = Some(3);
        assert_eq!(difference(&whole, &run(&model, options.clone())), None, "{schedule} with {overrides:?}");
        assert_eq!(difference(&parts, &in_parts(&options)), None, "{schedule} in parts, with {overrides:?}");
    }
}

#[test]
fn neurons_that_sleep_miss_nothing() {
    let variants: [&[&str]; 7] = [
        &[],
        &["record.state=[{ of = 'cells.v[100:200]' }]"],
        // Bursts wake most of them.
        &["projections.p.connect.total=900", "projections.p.delay={ uniform = [1.0, 6.0] }"],
        &["projections.p.short_term={ u = 0.9, tau_rec = 20.0 }", "trials=2"],
        // Some never rest, and the others rest away from zero.
        &["populations.cells.params.bias={ uniform = [0.0, 1.05] }"],
        &["duration=130", "phases=[{ name = 'a', episodes = 12, frozen = true }]"],
        &["duration=130", "phases=[{ name = 'a' }, { name = 'b', set = { 'cells.bias' = 1.2 } }, { name = 'c' }]"],
    ];
    variants.iter().for_each(|overrides| check(QUIET, overrides));
}

#[test]
fn branches_that_share_a_history_learn_as_if_each_had_its_own() {
    let rules = [
        "rule = 'stdp'",
        "rule = 'stdp', same_step = 'potentiate', pairing = 'nearest', bounds = 'soft'",
        "rule = 'stdp', saturation = 5.0",
        "rule = 'stdp', reward = 'x1', tau_eligibility = 30.0",
        "rule = 'crossed'",
    ];
    for (rule, trials) in rules.into_iter().zip([1, 3, 2, 1, 2]) {
        let [drive, p] = ["drive", "p"].map(|name| format!("projections.{name}.plasticity={{ {rule} }}"));
        check(DELAYED, &[&drive, &p, &format!("trials={trials}"), "inputs.x1={ size = 1, poisson = 50.0 }"]);
    }
    check(DELAYED, &["projections.p.short_term={ u = 0.5, tau_rec = 30.0, tau_facil = 50.0 }"]);
    check(DELAYED, &["projections.p.plasticity.rule=stdp", "duration=30", "episodes=8"]);
}

#[test]
fn slices_that_draw_for_each_other_get_the_spikes_of_one_that_draws_alone() {
    // Rare spikes are picked out, and the others counted. Channels with no rate are left out.
    for rate in ["5.0", "900.0", "{ uniform = [0.0, 20.0] }", "{ normal = [0.0, 300.0], clip = [0.0, 900.0] }"] {
        let input = format!("inputs.x={{ size = 150, poisson = {rate} }}");
        check(DELAYED, &[&input, "projections.drive.connect.total=600", "projections.drive.weight=0.02"]);
        check(DELAYED, &[&input, "projections.p.delay=200", "projections.drive.plasticity.rule=stdp", "trials=2"]);
    }
}
