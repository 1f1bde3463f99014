//! Named expressions, time, noise, presets and refractoriness.

use spikelet::model::*;
use spikelet::{Engine, Results};

use crate::support::{Project, assert_close, mean_and_variance, parse, run, run_everywhere};

fn own(top: &str, model: &str, population: &str) -> String {
    format!(
        "{top}\n[models.own]\n{model}\n[populations.out]\nmodel = 'own'\n{population}\n[record]\nstate = ['out.v']\nspikes = ['out']"
    )
}

fn steps(results: &Results) -> Vec<u32> {
    results.integers("out.spikes").unwrap().values.chunks(4).map(|spike| spike[2]).collect()
}

#[test]
fn functions_and_named_expressions_mean_what_they_say() {
    let model = "state = { v = 0 }
        threshold = 't > -1'
        reset = ['v = whole']
        equations = [
            'whole = wave + where(x > 0 and x != 1, sqrt(x) + log(x), tanh(x)) + (x == 1 or x < -1.75)',
            'wave = clip(sin(pi*x), -0.5, 2)*cos(x)',
            'x = t - 2',
        ]";
    let results = run_everywhere(&parse(&own("dt = 0.125\nduration = 5", model, "size = 1")));
    for (step, found) in results.floats("out.v").unwrap().values.iter().enumerate() {
        let x = step as f64 / 8.0 - 2.0;
        let branch = if x > 0.0 && x != 1.0 { x.sqrt() + x.ln() } else { x.tanh() };
        let wave = (std::f64::consts::PI * x).sin().max(-0.5) * x.cos();
        assert_close((*found).into(), wave + branch + f64::from(x == 1.0 || x < -1.75), 2e-6);
    }
}

#[test]
fn time_falls_on_its_step_and_rk4_follows_it_within_one() {
    let clock = "params = { due = 0 }\nstate = { v = 0 }\nequations = ['dv/dt = cos(t)']\nthreshold = 't >= due'";
    let due = Vec::from_iter((1..=300).map(|k| f64::from(k) / 10.0));
    let results = run_everywhere(&parse(&own(
        "dt = 0.1\nduration = 30.1",
        clock,
        &format!("size = 300\nmethod = 'rk4'\nparams.due = {due:?}"),
    )));
    assert_eq!(steps(&results), Vec::from_iter(1..=300));
    assert_close((*results.floats("out.v").unwrap().values.last().unwrap()).into(), 30.1f64.sin(), 1e-5);
}

#[test]
fn the_same_input_gives_the_same_answer_past_the_steps_that_f32_can_count() {
    const LATE: u32 = (1 << 24) + 1;
    let answer = |first: u32| {
        let start = f64::from(first) * 0.1;
        let model = Model::new(0.1, start + 20.0)
            .input("x", Input::wave(1, Wave::Pulses { start, width: 0.7, period: Some(1.3), count: None }))
            .population("out", Population::new("lif", 1).param("t_ref", 0.9))
            .projection("p", Projection::new("x", "out", 30.0).delay(0.4))
            .record_spikes("out");
        Vec::from_iter(steps(&run(&model, Engine::Cpu)).into_iter().map(|step| step - first))
    };
    assert!(answer(0).len() > 5);
    assert_eq!(answer(0), answer(LATE));
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn noise_has_its_variance_at_any_step_and_each_name_is_independent() {
    for dt in [0.05, 1.0] {
        let top = format!("dt = {dt}\nduration = 40\nepisodes = 2");
        let ends = |model: Model| {
            let v = run_everywhere(&model).floats("out.v").unwrap().values.clone();
            let [first, second] = [v.len() / 2, v.len()].map(|end| v[end - 3000..end].to_vec());
            assert_ne!(first, second);
            mean_and_variance([first, second].concat().into_iter().map(f64::from))
        };
        let model = "state = { v = 0 }\nequations = ['dv/dt = -v/5 + 0.3*xi + 0.4*xi_2']\nthreshold = 'v > 99'";
        let (mean, variance) = ends(parse(&own(&top, model, "size = 3000")));
        assert!(mean.abs() < 0.04 && (variance - 0.25 * 2.5).abs() < 0.04, "{mean} and {variance}");
        let cells = Population::new("lif", 3000).param("tau_m", 5.0).param("v_th", 99.0).param("i_noise", 2.0);
        assert_close(ends(parse(&own(&top, model, "size = 1")).population("out", cells)).1, 0.4, 0.025);
    }
}

#[test]
fn a_model_names_the_variables_that_refractoriness_holds() {
    let model = |hold: &str| {
        let text =
            "state = { v = 0, w = 0 }\nequations = ['dv/dt = 1', 'dw/dt = 1']\nthreshold = 'v >= 2'\nreset = ['v = 0']";
        let model = parse(&own("dt = 1\nduration = 6", &format!("{text}\n{hold}"), "size = 1\nparams.t_ref = 3"));
        let results = run_everywhere(&model.record_state("out.w"));
        ["out.v", "out.w"].map(|name| results.floats(name).unwrap().values[4])
    };
    assert_eq!(["", "hold = ['w']", "hold = ['v', 'w']"].map(model), [[0.0, 5.0], [3.0, 2.0], [0.0, 2.0]]);
}

#[test]
fn relative_refractoriness_raises_the_threshold_after_the_absolute_period() {
    let cell = Population::new("lif", 1).param("tau_m", 0.001).param("bias", 2.0).param("t_ref", 2.0);
    let model = Model::new(0.01, 30.0).population("out", cell.param("rel_rise", 4.0).param("tau_rel", 5.0));
    let interval = 200 + (500.0 * 4f64.ln()).ceil() as u32;
    assert_eq!(steps(&run_everywhere(&model.record_spikes("out"))), [0, interval, 2 * interval, 3 * interval]);
}

fn intervals(cell: Population) -> Vec<f64> {
    let spikes = steps(&run_everywhere(&Model::new(0.05, 300.0).population("out", cell).record_spikes("out")));
    spikes.windows(2).map(|pair| f64::from(pair[1] - pair[0]) * 0.05).collect()
}

#[test]
fn presets_give_the_classic_firing_types_and_yield_to_parameters() {
    let preset = |name| Population::new("izhikevich", 1).preset(name).param("bias", 10.0);
    let [regular, bursting, chattering, fast] =
        ["regular_spiking", "intrinsically_bursting", "chattering", "fast_spiking"].map(|name| intervals(preset(name)));
    assert!(regular[0] > 15.0 && regular[2] > 1.5 * regular[0], "{regular:?}");
    assert!(bursting[..2].iter().all(|gap| *gap < 6.0) && bursting[3..].iter().all(|gap| *gap > 25.0), "{bursting:?}");
    assert!(
        chattering[8..].iter().any(|gap| *gap < 3.0) && chattering[8..].iter().any(|gap| *gap > 40.0),
        "{chattering:?}"
    );
    assert!(fast.iter().all(|gap| *gap < 9.0), "{fast:?}");
    assert_eq!(intervals(preset("fast_spiking").param("a", 0.02).param("d", 8.0)), regular);
}

#[test]
fn a_silenced_neuron_does_not_run_away() {
    let cells = Population::new("izhikevich", 2).param("bias", 10.0).silenced(Selection::Same(vec![0]));
    let results = run_everywhere(&Model::new(0.1, 50.0).population("out", cells).record_counts("out"));
    assert_eq!(results.integers("out.counts").unwrap().values, [0, 2]);
}

#[test]
fn adex_follows_a_fine_solution_in_f64_and_if_does_not_leak() {
    let (mut v, mut w, mut times) = (-70.6f64, 0.0, Vec::new());
    for step in 0..300_000 {
        let current = 30.0 * (-70.6 - v) + 60.0 * ((v + 50.4) / 2.0).exp() - w + 1000.0;
        (v, w) = (v + 0.001 * current / 281.0, w + 0.001 * (4.0 * (v + 70.6) - w) / 144.0);
        if v >= -40.4 {
            (v, w) = (-70.6, w + 80.5);
            times.push(f64::from(step) * 0.001);
        }
    }
    for method in [Method::Euler, Method::Rk4] {
        let found = intervals(Population::new("adex", 1).param("bias", 1000.0).method(method));
        assert_eq!(found.len() + 1, times.len());
        found.iter().zip(times.windows(2)).for_each(|(found, pair)| assert_close(*found, pair[1] - pair[0], 0.2));
    }
    intervals(Population::new("if", 1).param("bias", 0.0101))
        .into_iter()
        .for_each(|gap| assert_close(gap, 99.05, 1e-9));
}

#[test]
fn faults_in_named_expressions_noise_and_presets_name_their_key() {
    for (equations, population, expected) in [
        ("'a = b', 'b = 2*a', 'dv/dt = a'", "", "depends on itself"),
        ("'dv/dt = a', 'a = vv'", "", "models.own.equations.1: there is no name `vv`"),
        ("'dv/dt = -v : volt'", "", "remove `: volt`"),
        ("'dv/dt = 2*mV'", "", "unless it is a unit"),
        ("'dm/dt = 1'", "", "give it a first value under `state`"),
        ("'v = 1'", "", "write `dv/dt = ...`"),
        ("'t = 1'", "", "the name `t` is taken"),
        ("'dv/dt = v*xi'", "", "populations.out.method: the noise depends on the state"),
        ("'dv/dt = sqrt(v - 1)'", "", "neuron 0 of `out` diverged in step 0"),
        ("'dv/dt = 1'", "preset = 'fast'", "populations.out.preset: there is no preset `fast`"),
    ] {
        let model = format!("state = {{ v = 0 }}\nthreshold = 'v > 1'\nequations = [{equations}]");
        let error = Project::new(&own("dt = 1\nduration = 5", &model, &format!("size = 1\n{population}")))
            .run(&[])
            .unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn rates_as_papers_write_them_are_right_at_and_near_their_zero_over_zero() {
    let offsets = [0.0, 4e-6, -1e-4, 0.01, 3.0, -25.0];
    for rate in [
        "0.1*(v + 40)/(1 - exp(-(v + 40)/10))",
        "(-4 - 0.1*v)/(exp(-0.1*v - 4) - 1)",
        "-(half - v)/width/(-exp((half - v)/width) + 1)",
        "1/((exp(x) - 1)/x)",
    ] {
        let model = format!(
            "params = {{ half = -40, width = 10 }}\nstate = {{ v = 0, m = 0 }}
            equations = ['dm/dt = {rate}', 'x = -(v + 40)/10']"
        );
        let cells = format!("size = 6\ninit.v = {:?}", offsets.map(|offset| offset - 40.0));
        let results = run_everywhere(&parse(&own("dt = 1\nduration = 1", &model, &cells)).record_state("out.m"));
        for (found, v) in results.floats("out.m").unwrap().values.iter().zip(&results.floats("out.v").unwrap().values) {
            let x = -(f64::from(*v) + 40.0) / 10.0;
            assert_close((*found).into(), if x == 0.0 { 1.0 } else { x / x.exp_m1() }, 1e-6);
        }
        assert_eq!(results.summary.diagnosis, [], "a model with no threshold is not silent");
    }
    let other_zero = "state = { v = -30, m = 0 }\nequations = 'dm/dt = (v + 41)/(1 - exp(-(v + 40)/10))'";
    let results = run(&parse(&own("dt = 1\nduration = 1", other_zero, "size = 1")).record_state("out.m"), Engine::Cpu);
    assert_close(results.floats("out.m").unwrap().values[0].into(), 11.0 / (1.0 - (-1f64).exp()), 1e-5);
}

#[test]
fn equations_may_be_one_text() {
    let digest = |statements: &str| {
        let model = format!("state = {{ v = 0, w = 0 }}\nthreshold = 'v > 1'\n{statements}");
        run(&parse(&own("dt = 1\nduration = 50", &model, "size = 1")), Engine::Cpu).summary.digest
    };
    let text = "equations = '''
        dv/dt = (2 - v  # the leak
                 )/10 -
                w
        # Adaptation.
        dw/dt = 0.001
                - w/30
        '''
        reset = 'v = 0; w += 0.02'";
    let list = "equations = ['dv/dt = (2 - v)/10 - w', 'dw/dt = 0.001 - w/30']\nreset = ['v = 0', 'w += 0.02']";
    assert_eq!(digest(text), digest(list));
    assert_ne!(digest(text), digest(&list.replace("0.02", "0")));
}
