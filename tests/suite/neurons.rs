//! Users' own equations, the integration methods, synapses with kinetics, and divergence.

use spikelet::model::*;
use spikelet::{Engine, Simulation};

use crate::random_model::Dice;
use crate::support::{Project, assert_close, engines, parse, run_everywhere, spikes_at};

const OWN: &str = r#"dt = 0.125
duration = 2.0
record.state = ["cell.v"]
populations.cell = { size = 1, model = "own" }

[models.own]
params = { k = 1.0 }
state = { v = 0.1, g = 0.0 }
equations = ["dv/dt = k*v*(1 - v) + g"]
threshold = "v > 2"
reset = ["v = 0"]
"#;

fn own(overrides: &[&str]) -> Model {
    Model::parse(OWN, "model.toml", overrides).unwrap()
}

fn last_v(model: &Model) -> f64 {
    f64::from(*run_everywhere(model).floats("cell.v").unwrap().values.last().unwrap())
}

fn one_spike() -> Input {
    spikes_at(1, &[(0.0, 0)])
}

#[test]
fn errors_fall_with_the_order_of_the_method() {
    let logistic = 1.0 / (1.0 + 9.0 * (-2f64).exp());
    for (method, dt, order) in [("euler", 0.125, 1.0), ("splitting", 0.125, 2.0), ("rk4", 0.5, 4.0)] {
        let error =
            |dt: f64| last_v(&own(&[&format!("populations.cell.method={method}"), &format!("dt={dt}")])) - logistic;
        assert_close((error(dt) / error(dt / 2.0)).log2(), order, 0.3);
    }
}

#[test]
fn exact_solves_an_oscillator_at_any_step() {
    let equations = "models.own.equations=['dv/dt = g', 'dg/dt = -k**2*v']";
    for dt in ["dt=0.01", "dt=2"] {
        assert_close(last_v(&own(&[equations, dt, "populations.cell.params.k=4"])), 0.1 * 8f64.cos(), 1e-6);
    }
}

#[test]
fn an_exponential_synapse_follows_its_closed_form_also_at_equal_time_constants() {
    let taus = [5.0, 10.0, 10.000_001];
    let model = (Model::new(0.5, 40.0).input("x", one_spike()).record_state("cell.v"))
        .population("cell", Population::new("lif", 3).param("tau_m", taus.to_vec()))
        .projection("psp", Projection::new("x", "cell", 1.0).synapse(Synapse::Exponential { tau: 10.0 }));
    for (step, v) in run_everywhere(&model).floats("cell.v").unwrap().values.chunks(3).enumerate() {
        let t = 0.5 * step as f64;
        let alpha = t / 10.0 * (-t / 10.0).exp();
        for (v, expected) in v.iter().zip([2.0 * ((-t / 10.0).exp() - (-t / 5.0).exp()), alpha, alpha]) {
            assert_close(f64::from(*v), expected, 2e-6);
        }
    }
}

#[test]
fn a_conductance_pulls_towards_its_reversal_and_equal_kinetics_share_a_variable() {
    let synapse = Synapse::Conductance { tau: 1e12, reversal: -4.0 };
    let model = (Model::new(1.0, 6.0).input("x", one_spike()).population("cell", Population::new("lif", 1)))
        .projection("a", Projection::new("x", "cell", 1.0).synapse(synapse.clone()))
        .projection("b", Projection::new("x", "cell", 2.0).synapse(synapse))
        .record_state("cell.v")
        .record_state("cell.a.g");
    assert_close(last_v(&model), -3.0 * (1.0 - (-5.0 * 4.0 / 20f64).exp()), 2e-6);
    assert_eq!(run_everywhere(&model).floats("cell.a.g").unwrap().values[0], 3.0);
}

#[test]
fn a_synapse_can_add_to_any_variable() {
    let model = (own(&["populations.cell.params.k=0"]).input("x", one_spike()))
        .projection("jump", Projection::new("x", "cell", 0.5).synapse(Synapse::Target("g".into())));
    assert_close(last_v(&model), 0.1 + 0.5 * (2.0 - 0.125), 1e-6);
}

#[test]
fn a_model_with_no_reset_fires_only_when_its_threshold_turns_true() {
    let model = parse(
        "dt = 0.1\nduration = 13\nrecord.spikes = ['cell']\npopulations.cell = { size = 1, model = 'wave' }
        models.wave = { state = { v = 1, u = 0 }, equations = ['dv/dt = u', 'du/dt = -v'], threshold = 'v > 0' }",
    );
    // The cosine rises through 0 at 4.71 and at 10.996.
    assert_eq!(run_everywhere(&model).integers("cell.spikes").unwrap().values, [0, 0, 47, 0, 0, 0, 109, 0]);
}

#[test]
fn small_steps_add_up_where_no_parameter_says_that_they_are_small() {
    let slow = |equation: &str| last_v(&own(&[equation, "models.own.state={v=-65,g=1}", "dt=0.1", "duration=1000"]));
    assert_close(slow("models.own.equations=['dv/dt = 0.001']"), -64.0, 1e-5);
    assert_close(slow("models.own.equations=['dv/dt = g*(-64 - v)/1e5']"), -64.0 - (-0.01f64).exp(), 1e-5);
}

#[test]
fn a_loser_is_reset_from_its_own_variables_and_defaults_follow_phases() {
    let model = own(&[
        "models.own.params={k=1,jump='k/2'}",
        "models.own.reset=['g += jump', 'v = -g']",
        "populations.cell={model='own',size=2,winner_take_all=true,init.v=3}",
        "phases=[{name='only',set.'cell.k'=0.25}]",
    ]);
    assert_eq!(run_everywhere(&model).floats("cell.v").unwrap().values[..2], [-0.125, 0.0]);
}

#[test]
fn divergence_names_the_same_place_on_every_engine() {
    let runaway = [
        "models.own.equations=['dv/dt = -k*v*v']",
        "populations.cell.size=3",
        "populations.cell.init.v=[0.1,-8,0.1]",
        "populations.cell.method=euler",
    ];
    let frozen = "phases=[{name='calm',episodes=2,set.'cell.k'=0},{name='wild',episodes=9,frozen=true,set.'cell.k'=1}]";
    let undefined = ["models.own.equations=['dv/dt = 1/(1 - k + bias) + log(k)']"];
    for (model, expected) in [
        (own(&runaway), "neuron 1 of `cell` diverged in step 6 of episode 0, in trial 0; try a smaller `dt`"),
        (own(&[&runaway[..], &[frozen]].concat()), "neuron 1 of `cell` diverged in step 6 of episode 2"),
        (own(&["models.own.equations=['dv/dt = log(g)']"]), "neuron 0 of `cell` diverged in step 0"),
        (own(&["models.own.equations=['dv/dt = 99 + (v - 1)**k']"]), "diverged in step 0"),
        (
            own(&["models.own.equations=['dv/dt = 1']", "models.own.reset=['v = 0', 'g = log(g)']"]),
            "diverged in step 15",
        ),
        (
            own(&[
                "populations.cell.method=rk4",
                "populations.cell.params.k=24",
                "models.own.equations=['dv/dt = -k*v']",
            ]),
            "would blow up",
        ),
        (own(&undefined), "cannot be simulated"),
    ] {
        for engine in engines() {
            let error = Simulation::new(&model, &engine.into()).and_then(Simulation::run).unwrap_err().to_string();
            assert!(error.contains(expected), "on {engine}: {error}");
        }
    }
}

#[test]
fn faults_in_equations_name_their_line() {
    let error = |from: &str, to: &str| Project::new(&OWN.replace(from, to)).run(&[]).unwrap_err();
    let projection =
        |synapse| format!("\nprojections.p = {{ from = 'cell', to = 'cell', weight = 1, synapse = {synapse} }}\n\n");
    for (from, to, expected) in [
        ("k*v*", "kk*v*", "model.toml:9: models.own.equations.0: there is no name `kk`"),
        ("k*v*", "v^2*", "a power is written `**`"),
        ("k*v*", &"(".repeat(9999), "at most 500 characters"),
        ("dv/dt", "dx/dt", "there is no variable `x`"),
        ("v > 2", "v + 2", "model.toml:10: models.own.threshold: it must be a comparison"),
        ("v = 0\"", "k = 0\"", "model.toml:11: models.own.reset.0: there is no variable `k`"),
        ("v = 0\"", "v = 3*k\"", "the reset is not below the threshold"),
        ("k = 1.0", "k = 'v'", "models.own.params.k: there is no name `v`"),
        ("g = 0.0", "k = 0.0", "models.own.state.k: the name `k` is taken"),
        ("size = 1", "size = 1, method = 'exact'", "not linear enough"),
        ("size = 1", "size = 1, reset = 'soft'", "can make it soft"),
        ("\n\n", &projection("'current'"), "the target's equations have no `i`"),
        ("\n\n", &projection("{ target = 'gg' }"), "did you mean `g`?"),
        ("\n\n", &projection("'exponential'"), "tau = ..."),
    ] {
        assert!(error(from, to).contains(expected), "{}", error(from, to));
    }
}

#[test]
fn random_equations_cause_no_panic_and_no_nan() {
    let (mut dice, mut ran) = (Dice::new(0), 0);
    let operands = [
        "v",
        "g",
        "k",
        "i",
        "0",
        "2",
        "1e30",
        "exp(v)",
        "log(k - v)",
        "(v - g)",
        "-v",
        "min(v, 1)",
        "exprel(g)",
        "(",
        "é",
    ];
    for _ in 0..3000 {
        let mut formula = || {
            (0..dice.below(4)).fold(dice.pick(&operands).to_owned(), |text, _| {
                text + dice.pick(&["+", "-", "*", "/", "**", "<"]) + dice.pick(&operands)
            })
        };
        let equations = format!("models.own.equations=['dv/dt = {}', 'dg/dt = {}']", formula(), formula());
        let method = format!(
            "populations.cell.method={}",
            dice.pick(&["exact", "exponential_euler", "euler", "rk4", "splitting"])
        );
        if let Ok(results) =
            Simulation::new(&own(&[&equations, &method]), &Engine::Cpu.into()).and_then(Simulation::run)
        {
            assert!(results.floats("cell.v").unwrap().values.iter().all(|v| v.is_finite()), "{equations}");
            ran += 1;
        }
    }
    assert!(ran > 300, "only {ran} ran");
}

#[test]
fn a_resonator_rings_and_fires_for_spikes_a_period_apart() {
    let kicked = |times: &[(f64, u32)]| {
        let model = Model::new(0.5, 60.0)
            .input("x", spikes_at(1, times))
            .population("cell", Population::new("resonate", 1))
            .projection("kick", Projection::new("x", "cell", 0.8));
        run_everywhere(&model.record_state("cell.v"))
    };
    for (step, v) in kicked(&[(0.0, 0)]).floats("cell.v").unwrap().values.iter().enumerate() {
        let t = 0.5 * step as f64;
        assert_close((*v).into(), 0.8 * (-t / 20.0).exp() * (std::f64::consts::TAU * t / 25.0).cos(), 1e-5);
    }
    assert_eq!([12.5, 25.0].map(|gap| kicked(&[(0.0, 0), (gap, 0)]).summary.spikes["cell"]), [0, 1]);
}
