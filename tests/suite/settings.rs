//! A setting does what it says. One that cannot, given the rest of the model, is refused.

use spikelet::model::*;

use crate::support::{Project, assert_close, assert_refused, parse, run_everywhere, spikes_at};

fn counts(model: &Model) -> Vec<u32> {
    run_everywhere(model).integers("p.counts").unwrap().values.clone()
}

/// It fires every `tau*ln(2)`, rounded up to whole steps.
const DERIVED: &str = "dt = 1
duration = 200
record.counts = ['p']
populations.p = { size = 2, model = 'm', params = { c = [200, 400] } }
[models.m]
params = { c = 200, g = 10, slow = 'c/g', tau = 'slow' }
state = { v = 0 }
equations = 'dv/dt = (2 - v)/tau'
threshold = 'v > 1'
reset = 'v = 0'";

#[test]
fn a_default_follows_the_parameters_that_it_is_derived_from_until_a_phase_changes_it() {
    let model = parse(DERIVED)
        .phase(Phase::new("a"))
        .phase(Phase::new("b").set("p.g", 40.0))
        .phase(Phase::new("c").episodes(2).schedule("p.tau", Ramp { factor: Some(3.0), ..Ramp::default() }))
        .phase(Phase::new("d").set("p.g", 1.0));
    let taus = [20.0, 40.0, 5.0, 10.0, 5.0, 10.0, 15.0, 30.0, 15.0, 30.0];
    assert_eq!(counts(&model), taus.map(|tau| 200 / (tau * std::f64::consts::LN_2).ceil() as u32));
}

#[test]
fn an_initial_value_and_a_rule_follow_what_they_are_derived_from() {
    let model = parse(
        "dt = 1
        duration = 1
        models.m = { params = { b = 2 }, state = { v = 1, u = 'b*v' }, equations = [] }
        rules.r = { params = { a = 0.1, twice = '2*a' }, up = 'x*twice' }
        populations.p = { size = 1, model = 'm' }
        projections.c = { from = 'x', to = 'p', weight = 0, plasticity.rule = 'r' }
        record = { state = ['p.u'], weights = ['c'] }
        phases = [{ name = 'a' }, { name = 'b', set = { 'p.b' = 3, 'c.a' = 0.2 } }, { name = 'c', set = { 'p.v' = 5 } }]",
    );
    let results = run_everywhere(&model.input("x", spikes_at(1, &[(0.0, 0)])));
    assert_eq!(results.floats("p.u").unwrap().values, [2.0, 3.0, 15.0]);
    assert_close(results.floats("c.weights").unwrap().values[0].into(), 0.2 + 0.4 + 0.4, 1e-6);
}

/// `v` is a sine that stays above 0.5 for a third of each of its ten periods.
fn oscillator(threshold: &str, reset: &str, population: &str) -> u32 {
    counts(&parse(&format!(
        "dt = 0.1
        duration = 200
        record.counts = ['p']
        populations.p = {{ size = 1, model = 'm', {population} }}
        [models.m]
        state = {{ v = 0, ca = 0 }}
        equations = ['dv/dt = 2*pi/20*cos(2*pi*t/20)', 'dca/dt = -ca/100']
        threshold = '{threshold}'
        reset = '{reset}'"
    )))[0]
}

#[test]
fn a_reset_that_leaves_the_threshold_alone_fires_once_for_each_crossing() {
    assert_eq!(oscillator("v > 0.5", "ca += 1", ""), 10);
    assert_eq!(oscillator("v > 0.5", "ca += 1", "params.t_ref = 2"), 10);
    // One that moves the threshold, however little, is asked again in each step.
    assert!(oscillator("v > 0.5 + ca", "ca += 0.001", "") > 300);
}

/// The neuron of Masquelier, Guyonneau and Thorpe (2008) draws its own spike.
#[test]
fn a_reset_above_the_threshold_is_fine_while_refractoriness_lets_v_fall() {
    let project = Project::new(
        "dt = 0.1
        duration = 100
        populations.p = { size = 1, model = 'm', params.t_ref = 5, refractory = 'integrate' }
        [models.m]
        state = { v = 600, a = 0 }
        equations = 'dv/dt = -v/10 - 600*a; da/dt = -a/2.5'
        threshold = 'v > 500'
        reset = 'v = 1000; a = 1'",
    );
    assert_eq!(project.run(&[]).unwrap().summary.spikes["p"], 1);
    for change in ["populations.p.refractory=hold", "populations.p.params.t_ref=0"] {
        assert_refused(project.run(&[change]), "not below the threshold");
    }
}

#[test]
fn samples_side_by_side_meet_one_network() {
    let network = |per_trial: bool| {
        let ramp = Array::new(&[9, 1], (0..9).map(|k| f64::from(k) / 8.0).collect());
        let cells =
            Population::new("lif", 20).param("bias", Value::uniform(1.0, 2.0)).init("v", Value::uniform(0.0, 1.0));
        Model::new(1.0, 50.0)
            .trials(if per_trial { 9 } else { 1 })
            .input("x", Input::features(1, ramp).code(Code::Direct).per_trial(per_trial))
            .population("p", cells)
            .projection("c", Projection::new("x", "p", Value::normal(0.0, 1.0)))
            .record_counts("p")
    };
    assert_eq!(counts(&network(true)), counts(&network(false)));
}

const PLAIN: &str = "dt = 1
duration = 10
models.bare = { params = { c = 1, tau = '10*c', spare = 1 }, state = { v = 0 }, equations = 'dv/dt = -v/tau' }
rules.bare = { params = { a = 0.1, spare = 1 }, up = 'y*a' }
inputs.x = { size = 20, poisson = 50 }
populations = { p = { size = 3 }, q = { size = 1, model = 'bare' } }
projections.c = { from = 'x', to = 'p', weight = 0.2, plasticity.rule = 'stdp' }
phases = [{ name = 'a', episodes = 2 }, { name = 'b' }]";

#[track_caller]
fn assert_all_refused(cases: &[(&str, &str, &str)]) {
    let project = Project::new(PLAIN);
    for (overrides, key, cause) in cases {
        let outcome = project.run(&Vec::from_iter(overrides.split(' ')));
        let error = outcome.map_or_else(|error| error, |_| "no error".into());
        assert!(error.contains(&format!("{key}: ")) && error.contains(cause), "{overrides} gave {error}");
    }
}

#[test]
fn a_setting_that_nothing_uses_is_refused() {
    assert_all_refused(&[
        ("populations.q.params.bias=2", "q.params.bias", "the current `i`"),
        ("populations.q.params.i_noise=2", "q.params.i_noise", "the current `i`"),
        ("sweep.q.bias=[0,1]", "sweep.\"q.bias\"", "the current `i`"),
        ("phases.b.set.q.spare=2", "set.\"q.spare\"", "no equation"),
        ("populations.q.params={c=2,tau=5}", "q.params.c", "no equation"),
        ("populations.q.params.t_ref=2", "q.params.t_ref", "never refractory"),
        ("populations.q.params.rel_rise=2", "q.params.rel_rise", "no `threshold`"),
        ("populations.p.params.tau_rel=2", "p.params.tau_rel", "`rel_rise`"),
        ("populations.p.refractory=integrate", "p.refractory", "`t_ref`"),
        ("populations.q.winner_take_all=true", "q.winner_take_all", "never compete"),
        ("populations.q.model=hh populations.q.winner_take_all='reset_all'", "q.winner_take_all", "the reset of `v`"),
        ("projections.c.plasticity={rule='bare',spare=2}", "plasticity.spare", "neither `up` nor `down`"),
        ("projections.c.plasticity={rule='bare',pairing='nearest'}", "plasticity.pairing", "no trace"),
        ("projections.c.plasticity={rule='bare',same_step='potentiate'}", "plasticity.same_step", "no trace"),
        ("phases.b.frozen=true phases.b.set.c.lr=2", "set.\"c.lr\"", "does not learn"),
        ("phases.a.frozen=true phases.b.frozen=true sweep.c.lr=[1,2]", "sweep.\"c.lr\"", "does not learn"),
    ]);
    let harmless = ["populations.q.params={bias=0,c=2}", "populations.p.params={rel_rise=1,tau_rel=2}"];
    Project::new(PLAIN).run(&harmless).unwrap();
}

#[test]
fn a_setting_that_another_undoes_is_refused() {
    assert_all_refused(&[
        ("projections.c.weight={uniform=[0,5]}", "c.weight", "outside `w_min` and `w_max`"),
        ("projections.c.weight={normal=[0,0.1]}", "c.weight", "`clip`"),
        ("projections.c.normalize={norm='l1',to=78}", "normalize.to", "3.900 times the largest norm"),
        ("projections.c.normalize={norm='l2',to=2} projections.c.connect={in_degree=3}", "normalize.to", "3 weights"),
        ("projections.c.normalize={norm='l1',to=1} phases.b.set.c.norm=21", "set.\"c.norm\"", "the largest norm"),
        ("projections.c.normalize={norm='l1',to=1} projections.c.plasticity.w_min=0.1", "normalize.to", "smallest"),
        ("projections.d={from='x',to='p',weight=-1,sign=-1}", "d.weight", "they would excite"),
        ("projections.d={from='x',to='p',weight=-1,synapse={kind='alpha',tau=2,reversal=-1}}", "d.weight", "positive"),
        ("sweep.p.bias=[1,2] phases.a.set.p.bias=3", "set.\"p.bias\"", "replaces the sweep's values"),
        ("phases.a.set.p.bias=3 phases.a.schedule.p.bias={from=1,to=2}", "schedule.\"p.bias\"", "its `from`"),
        ("phases.b.schedule.p.bias={to=2}", "schedule.\"p.bias\"", "there is only one"),
    ]);
    Project::new(PLAIN).run(&["projections.c.weight={normal=[0,0.1],clip=[0,1]}"]).unwrap();
}

#[test]
fn times_in_seconds_are_refused() {
    let cases = [
        ("projections.c.delay={uniform=[0.001,0.02]}", "c.delay"),
        ("populations.p.params.t_ref=0.002", "params.t_ref"),
        ("populations.p.params.t_ref=[0.001,0.002,0.003]", "params.t_ref"),
        ("populations.p.params.t_ref={uniform=[0.001,0.005]}", "params.t_ref"),
        ("sweep.p.t_ref=[0,0.002]", "sweep.\"p.t_ref\""),
        ("phases.b.set.p.t_ref=0.002", "set.\"p.t_ref\""),
        ("projections.c.short_term={u=0.5,tau_rec=0.1}", "short_term.tau_rec"),
        ("projections.c.plasticity.tau_pre=0.02", "plasticity.tau_pre"),
        ("inputs.x.wave={kind='ramp',points=[[0,0],[0.01,1]]}", "x.wave"),
    ];
    assert_all_refused(&cases.map(|(overrides, key)| (overrides, key, "times are in ms")));
    Project::new(PLAIN).run(&["projections.c.plasticity.tau_pre=0.02", "expect=['coarse_step']"]).unwrap();
}

#[test]
fn a_pulse_whose_charge_rounding_would_change_is_refused() {
    let wave = "inputs.x.wave={kind='pulses',width=2,period=5}";
    assert_all_refused(&[
        ("projections.c.synapse={kind='pulse',width=2.5}", "synapse.width", "would last 3 ms"),
        (&format!("{wave} inputs.x.wave.width=0.5"), "wave.width", "would last 1 ms"),
        (&format!("{wave} sweep.x.width=[1,1.4]"), "wave.width", "would last 1 ms"),
    ]);
    Project::new(PLAIN).run(&[wave, "projections.c.synapse={kind='pulse',width=2.01}"]).unwrap();
}
