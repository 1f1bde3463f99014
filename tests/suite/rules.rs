//! Users' own rules, soft bounds, signs, and mini-batches.

use spikelet::model::*;
use spikelet::{Engine, Results};

use crate::support::{Project, assert_close, assert_refused, parse, run, run_everywhere, spikes_at};

/// One synapse, with arrivals and spikes of its target at given times.
pub fn pair(pre: &[f64], post: &[f64], weight: f64, plasticity: Plasticity) -> Model {
    let times = |times: &[f64]| spikes_at(1, &Vec::from_iter(times.iter().map(|time| (*time, 0))));
    Model::new(1.0, 100.0)
        .input("x", times(pre))
        .input("teacher", times(post))
        .population("out", Population::new("lif", 1).param("v_th", 50.0))
        .projection("force", Projection::new("teacher", "out", 100.0))
        .projection("learn", Projection::new("x", "out", weight).plasticity(plasticity))
}

pub fn learned(model: &Model) -> f64 {
    run_everywhere(model).floats("learn.weights").unwrap().values[0].into()
}

fn faded(gap: f64) -> f64 {
    (-gap / 20.0).exp()
}

#[test]
fn nearest_pairing_and_soft_bounds_follow_their_formulas() {
    let rule =
        || Plasticity::stdp().param("a_plus", 0.1).param("a_minus", 0.2).param("w_min", -1.0).param("w_max", 3.0);
    assert_close(learned(&pair(&[1.0, 6.0], &[9.0], 0.0, rule())), 0.1 * (faded(8.0) + faded(3.0)), 1e-6);
    assert_close(learned(&pair(&[1.0, 6.0], &[9.0], 0.0, rule().pairing(Pairing::Nearest))), 0.1 * faded(3.0), 1e-6);
    assert_close(learned(&pair(&[6.0], &[9.0], 0.0, rule().bounds(Bounds::Soft))), 0.1 * faded(3.0) * 0.75, 1e-6);
    assert_close(learned(&pair(&[9.0], &[6.0], 0.0, rule().bounds(Bounds::Soft))), -0.2 * faded(3.0) * 0.25, 1e-6);
}

#[test]
fn saturation_shrinks_each_change_by_the_earlier_ones_of_its_episode() {
    let rule = Plasticity::stdp().param("a_plus", 0.1).param("a_minus", 0.05).param("saturation", 20.0);
    let changes = [0.1 * faded(3.0), 0.1 * faded(8.0), -0.05 * (faded(7.0) + faded(2.0))];
    let (total, _) = changes.into_iter().fold((0.0, 0.0), |(total, so_far): (f64, f64), change| {
        let change = change / (1.0 + 20.0 * so_far);
        (total + change, so_far + change.abs())
    });
    let model = pair(&[1.0, 11.0], &[4.0, 9.0], 0.5, rule);
    assert_close(learned(&model), 0.5 + total, 1e-6);
    assert_close(learned(&model.episodes(3)), 0.5 + 3.0 * total, 1e-6);
}

#[test]
fn an_own_rule_reads_the_targets_variables_and_may_use_either_spike() {
    let rule =
        "params = { gain = 0.5 }\nsource_traces = { pre = 'gain*40' }\nup = 'gain*x*v/10'\ndown = '-y*(pre - 1)/8'";
    let model =
        pair(&[2.0], &[7.0], 0.25, Plasticity::new("own").param("lr", 2.0)).rule("own", toml::from_str(rule).unwrap());
    assert_close(learned(&model), 0.25 + 2.0 * (0.5 * 0.25 / 10.0 + (faded(5.0) - 1.0) / 8.0), 1e-6);
}

#[test]
fn sdsp_follows_the_potential_while_the_calcium_is_within_its_limits() {
    let rule = Plasticity::new("sdsp").param("a_plus", 0.1).param("a_minus", 0.2).param("v_gate", 0.4);
    let rule = rule.param("calcium_low", 0.5).param("calcium_up", 2.5).param("calcium_down", 1.5);
    let (one, two, three) = (&[1.0][..], &[1.0, 2.0][..], &[1.0, 2.0, 3.0][..]);
    for (spikes, up, down) in [(&[][..], 0.0, 0.0), (one, 0.1, 0.2), (two, 0.1, 0.0), (three, 0.0, 0.0)] {
        assert_close(learned(&pair(&[5.0], spikes, 0.5, rule.clone())), 0.5 + up, 1e-6);
        assert_close(learned(&pair(&[5.0], spikes, 0.3, rule.clone())), 0.3 - down, 1e-6);
    }
}

#[test]
fn a_negative_sign_delivers_magnitudes_as_inhibition() {
    let mut model =
        pair(&[0.0], &[], 0.5, Plasticity::new("inhibitory").param("target_rate", 5.0)).record_state("out.v");
    model.projections.get_mut("learn").unwrap().sign = Some(-1.0);
    let results = run_everywhere(&model.record_weights("learn"));
    assert_eq!(results.floats("out.v").unwrap().values[0], -0.5);
    assert_close(results.floats("learn.weights").unwrap().values[0].into(), 0.5 - 0.2, 1e-6);
}

#[test]
fn rules_that_cannot_be_run_are_refused_with_the_reason() {
    let project = Project::new(
        r#"dt = 1.0
        duration = 5.0
        populations.a.size = 2
        projections.p = { from = "a", to = "a", weight = 0.5, plasticity = { rule = "own" } }
        rules.own = { source_traces = { pre = 20 }, target_traces = { post = 20 }, up = "y*pre" }"#,
    );
    let inhibitory = "projections.p.plasticity={rule='inhibitory',target_rate=3}";
    for (changes, expected) in [
        (&["rules.own.up='y*(pre - post)'"][..], "rules.own.up: one factor has both `pre`, of the source, and `post`"),
        (&["rules.own.up='pre*post'"], "it would change every synapse in every step"),
        (&["rules.own.down='x*post + 1'"], "it would change every synapse in every step"),
        (&["rules.own.up='y*w'"], "a rule cannot read the weight"),
        (&["rules.own.up='y*pree'"], "did you mean `pre`?"),
        (&["rules.own.source_traces.pre=0"], "the time constant of `pre` is 0"),
        (&["projections.p.plasticity.rule=triplet"], "the key `a3_plus` is missing"),
        (&["projections.p.plasticity.tau_eligibility=5"], "it needs a `reward`"),
        (&["projections.p.plasticity.reward=a"], "`a` must have the size 1"),
        (&["projections.p.plasticity.reward={correct=1,wrong=0}"], "the phase needs `readout = \"reward\"`"),
        (&[inhibitory], "the inhibitory rule is on a synapse that excites"),
        (&[inhibitory, "projections.p.synapse={kind='conductance',tau=5,reversal=4}"], "a synapse that excites"),
        (&["phases=[{name='a',batch={size=8}}]"], "the key `reduce` is missing"),
        (&["phases=[{name='a',learn=['q']}]"], "there is no plastic projection `q`"),
    ] {
        let error = project.run(changes).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

const LAYERS: &str = r#"dt = 1.0
duration = 60.0
inputs.x = { size = 20, poisson = 80.0 }
populations.a = { size = 6, model = "alif", keep = ["theta"], params = { tau_theta = 1e4, theta_plus = 0.01 } }
populations.b = { size = 3, model = "alif", keep = ["theta"] }
projections.first = { from = "x", to = "a", weight = { uniform = [0.05, 0.15] }, plasticity = { rule = "stdp" } }
projections.second = { from = "a", to = "b", weight = 0.5, plasticity = { rule = "stdp" } }
"#;

fn values(results: &Results, name: &str) -> Vec<f64> {
    results.floats(name).unwrap().values.iter().map(|x| f64::from(*x)).collect()
}

#[test]
fn a_phase_trains_only_the_layers_that_it_names() {
    let train = |layers: &[&str]| {
        run_everywhere(
            &parse(LAYERS).phase(Phase::new("t").learn(layers.iter().map(|name| name.to_string()).collect())),
        )
    };
    let [none, first, second] = [&[][..], &["first"], &["second"]].map(train);
    for (name, is_first) in
        [("first.weights", true), ("a.theta.final", true), ("second.weights", false), ("b.theta.final", false)]
    {
        assert_eq!(
            [&first, &second].map(|results| values(results, name) != values(&none, name)),
            [is_first, !is_first],
            "{name}"
        );
    }
}

#[test]
fn a_batch_applies_the_sum_or_the_mean_of_what_each_sample_would_change_alone() {
    let spikes = (0..500).map(|k| Spike { sample: k % 5, time: f64::from(k * 7 % 59), neuron: k * k % 19 });
    let model = parse(LAYERS).input("x", Input::spikes(20, SpikeTable::from_iter(spikes)));
    let batch = |size, reduce| Phase::new("train").batch(Batch { size, reduce });
    let start = run(&model.clone().phase(Phase::new("none").frozen(true)), Engine::Cpu);
    let alone = Vec::from_iter(
        (0..5)
            .map(|sample| run(&model.clone().phase(batch(1, Reduce::Sum).samples([sample, sample + 1])), Engine::Cpu)),
    );
    // A batch of 8 has only the 5 samples to average.
    for (reduce, share) in [(Reduce::Sum, 1.0), (Reduce::Mean, 0.2)] {
        let together = run_everywhere(&model.clone().phase(batch(8, reduce)));
        for name in ["first.weights", "second.weights", "a.theta.final"] {
            let (before, after) = (values(&start, name), values(&together, name));
            assert_ne!(before, after);
            for (at, (before, after)) in before.into_iter().zip(after).enumerate() {
                let sum: f64 = alone.iter().map(|results| values(results, name)[at] - before).sum();
                assert_close(after, before + share * sum, 3e-7);
            }
        }
    }
    let [one, two] = [8, 3].map(|size| run(&model.clone().phase(batch(size, Reduce::Sum)), Engine::Cpu));
    assert_ne!(values(&one, "first.weights"), values(&two, "first.weights"));
}

#[test]
fn sweeps_and_phases_leave_no_parameter_of_a_rule_to_chance() {
    let project = Project::new(
        "dt = 1\nduration = 5\ninputs.x = { size = 1, poisson = 9 }\npopulations.out.size = 1
        rules.own = { params.tau = 20, required = ['rate'], source_traces.pre = 'tau', up = 'y * pre * rate' }
        phases = [{ name = 'a', frozen = true }, { name = 'b' }, { name = 'c' }]
        projections.p = { from = 'x', to = 'out', weight = 0.1, plasticity.rule = 'own' }",
    );
    let in_time = "phases.b.set.p.rate=0.1";
    project.run(&[in_time, "sweep.p.tau=[5, 9]"]).unwrap();
    project.run(&["phases.b.schedule.p.rate={ from = 0.1, to = 0 }"]).unwrap();
    for late in ["phases.c.set.p.rate=0.1", "phases.a.schedule.p.rate={ to = 0.1 }"] {
        assert_refused(project.run(&[late]), "`rate` is missing");
    }
    let synapse = "projections.p.synapse={ kind = 'exponential', tau = 5 }";
    assert_refused(project.run(&[in_time, synapse, "sweep.p.tau=[5, 9]"]), "both the projection and its rule");
}
