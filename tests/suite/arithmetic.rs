//! Expressions at the limits of `f32` are right or stop the run, alike on every engine.
//! `src/equations/checked.rs` tests each single operation over every exponent.

use spikelet::{Model, Simulation};

use crate::support::{assert_close, engines, parse, run_everywhere, spikes_at};

/// After its one step, each neuron's `v` is the expression's value for its `x`.
fn evaluating(expression: &str, x: &[f64]) -> Model {
    parse(&format!(
        "dt = 1\nduration = 1\nrecord.state = ['cell.v']
        populations.cell = {{ size = {}, model = 'own', method = 'euler', init.x = {x:?} }}
        models.own = {{ params.k = -1, state = {{ v = 0, x = 0 }}, equations = 'dv/dt = {expression}' }}",
        x.len()
    ))
}

#[track_caller]
fn assert_stops(model: &Model, expected: &str) {
    for engine in engines() {
        let error = Simulation::new(model, &engine.into()).and_then(Simulation::run).map(drop).unwrap_err().to_string();
        assert!(error.contains(expected), "on {engine}: {error}");
    }
}

#[test]
fn what_saturates_is_right_for_any_argument() {
    type Exact = fn(f64) -> f64;
    let x = [-1e14, -500.0, -100.0, -80.0, -50.0, -1.0, 0.5, 39.0, 50.0, 70.0, 80.0, 88.5, 100.0, 500.0, 1e14];
    let cases: [(&str, Exact); 7] = [
        ("exp(x)/(1 + exp(x))", |x| 1.0 / (1.0 + (-x).exp())),
        ("1/(1 + 0.28*exp(-x))", |x| 1.0 / (1.0 + 0.28 * (-x).exp())),
        ("(exp(2*x) - 1)/(exp(2*x) + 1)", f64::tanh),
        ("x/(exp(x) - 1)", |x| x / x.exp_m1()),
        ("x**2/(1 + x**2)", |x| x * x / (1.0 + x * x)),
        ("min(exp(x), 5) + tanh(x**3)", |x| x.exp().min(5.0) + x.powi(3).tanh()),
        ("where(x > 0, log(x), 1/x)", |x| if x > 0.0 { x.ln() } else { 1.0 / x }),
    ];
    for (expression, exact) in cases {
        let results = run_everywhere(&evaluating(expression, &x));
        for (found, expected) in results.floats("cell.v").unwrap().values.iter().zip(x.map(exact)) {
            let error = (f64::from(*found) - expected).abs();
            assert!(error <= 2e-6 * expected.abs() + 1e-30, "{expression} is {found}, not {expected}");
        }
    }
}

#[test]
fn a_failed_operation_stops_the_run_where_the_rest_would_hide_it() {
    for (expression, x) in [
        ("clip(1/x, -5, 5)", 0.0),
        ("min(x**-2, 5)", 0.0),
        ("min(x**(k/2), 5)", 0.0),
        ("(x/x > 0)", 0.0),
        ("log(1 + exp(x))", 100.0),
        ("exp(x)/exp(x - 1)", 100.0),
        ("exp(x)/exp(x + 5)", -75.0),
        ("(exp(x) > exp(x - 1))", 100.0),
        ("tanh(exp(x) - exp(x + 1))", 100.0),
        ("min(exp(x)*1e-30, 1e12)", 90.0),
        ("exp(-x)*exp(x - 1)", 75.0),
        ("sin(x)", 1e9),
    ] {
        assert_stops(&evaluating(expression, &[1.0, x]), "neuron 1 of `cell` diverged in step 0");
    }
    for expression in ["max(log(k), 0)", "where(sqrt(k) > 1, 1, 2)"] {
        assert_stops(&evaluating(expression, &[0.0]), "cannot be simulated");
    }
}

/// The source fires in steps 2 and 6, and makes the target fire.
fn learning(up: &str) -> Model {
    let model = parse(&format!(
        "dt = 1\nduration = 10\npopulations.cell.size = 1
        rules.own = {{ source_traces.pre = 20, target_traces.post = 20, up = '{up}' }}
        inputs.x = {{ size = 1, poisson = 0 }}
        projections.p = {{ from = 'x', to = 'cell', weight = 2, plasticity = {{ rule = 'own', w_max = 10 }} }}"
    ));
    model.input("x", spikes_at(1, &[(2.0, 0), (6.0, 0)]))
}

#[test]
fn a_rule_with_no_value_stops_the_run() {
    for (up, place) in [
        ("y*pre*0.001/post", "target 0 in step 2"),
        ("y*log(pre)", "source 0 in step 0"),
        ("x*sqrt(0.5 - pre)", "source 0 in step 6"),
        ("y*exp(70*post)", "target 0 in step 6"),
    ] {
        assert_stops(&learning(up), &format!("the rule of `p` has no value, or a huge one, for {place}"));
    }
    let mut delayed = learning("x*sqrt(0.5 - pre)").input("x", spikes_at(3, &[(0.0, 1), (1.0, 1)]));
    let projection = delayed.projections.remove("p").unwrap().delay(vec![2.0, 1.0, 3.0]);
    assert_stops(&delayed.projection("p", projection), "for source 1 in step 2");
}

#[test]
fn a_rule_needs_a_value_only_where_it_acts() {
    let trace = (-0.2f64).exp();
    for (up, change) in [
        ("y*where(post > 0, 1/post, 0)", 1.0 / trace),
        ("x*log(x + pre)", trace.ln_1p()),
        ("y*exp(200*post)/(1 + exp(200*post))", 1.5),
    ] {
        let results = run_everywhere(&learning(up));
        assert_close(results.floats("p.weights").unwrap().values[0].into(), 2.0 + change, 1e-5);
    }
}

#[test]
fn a_leaky_neuron_whose_input_overflows_stops_the_run() {
    let model = parse(
        "dt = 1\nduration = 5\npopulations.cell = { size = 1, params.r = 1e12 }
        inputs.x = { size = 1, wave = { kind = 'steps', points = [[0, 1]] }, amplitude = 1e15 }
        projections.p = { from = 'x', to = 'cell', weight = -1e15 }",
    );
    assert_stops(&model, "`cell.v` of neuron 0 grew past the range of f32");
}
