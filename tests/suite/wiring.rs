//! Sparse wiring, slices, delays for each synapse, and weights that trials share.

use std::collections::BTreeSet;

use spikelet::model::*;
use spikelet::{Engine, Schedule};

use crate::support::{
    Project, assert_close, difference, engines, mean_and_variance, run, run_everywhere, spikes_at, start,
};

fn wired(size: u32, from: &str, to: &str, connect: impl Into<Connect>) -> Model {
    Model::new(1.0, 1.0)
        .population("a", Population::new("lif", size))
        .projection("p", Projection::new(from, to, 0.5).connect(connect))
        .record_weights("p")
}

fn edges(model: &Model) -> Vec<[u32; 2]> {
    run(model, Engine::Cpu).integers("p.edges").unwrap().values.as_chunks().0.to_vec()
}

/// The mean and variance of the number of synapses that a neuron sends, or receives.
fn degrees(edges: &[[u32; 2]], size: usize, end: usize) -> (f64, f64) {
    let mut counts = vec![0.0; size];
    edges.iter().for_each(|edge| counts[edge[end] as usize] += 1.0);
    mean_and_variance(counts.into_iter())
}

#[test]
fn random_wiring_has_its_degrees_and_no_duplicates_or_self_connections() {
    for (density, share, in_variance) in [
        (Density::Probability(0.1), 0.1, 89.9),
        (Density::Total(99_900), 0.1, 89.9),
        (Density::InDegree(100), 100.0 / 999.0, 0.0),
        (Density::InDegree(900), 900.0 / 999.0, 0.0),
        (Density::Total(899_100), 0.9, 89.9),
    ] {
        let edges = edges(&wired(1000, "a", "a", density));
        assert!(edges.is_sorted_by(|a, b| a < b) && edges.iter().all(|[pre, post]| pre != post), "{density:?}");
        let ((mean, sent), (_, received)) = (degrees(&edges, 1000, 0), degrees(&edges, 1000, 1));
        assert_close(mean, 999.0 * share, if matches!(density, Density::Probability(_)) { 1.0 } else { 1e-9 });
        assert_close(sent, 89.9, 13.0);
        assert_close(received, in_variance, 0.15 * in_variance);
    }
}

#[test]
fn self_connections_and_duplicates_come_only_when_asked_for() {
    let random =
        |density, to_self, duplicates| edges(&wired(20, "a", "a", Connect::Random { density, to_self, duplicates }));
    assert_eq!(random(Density::Probability(1.0), true, false).len(), 400);
    assert_eq!(random(Density::Probability(1.0), false, false).len(), 380);
    assert_eq!(random(Density::Probability(0.0), false, false).len(), 0);
    let repeated = random(Density::Total(5000), false, true);
    assert_eq!((repeated.len(), BTreeSet::from_iter(&repeated).len()), (5000, 380));
}

#[test]
fn wiring_follows_the_seed_and_not_the_trials() {
    let model = wired(50, "a", "a", Density::Probability(0.2));
    assert_eq!(edges(&model), edges(&model.clone().trials(3)));
    assert_ne!(edges(&model), edges(&model.clone().seed(1)));
}

#[test]
fn slices_keep_the_numbers_of_their_population() {
    assert_eq!(edges(&wired(6, "a[4:]", "a[:2]", Connect::OneToOne)), [[4, 0], [5, 1]]);
    assert_eq!(edges(&wired(6, "a[1:3]", "a[2:4]", Density::Probability(1.0))), [[1, 2], [1, 3], [2, 3]]);
    assert_eq!(
        run(&wired(6, "a[1:3]", "a[3:]", Connect::All), Engine::Cpu).floats("p.weights").unwrap().shape,
        [1, 2, 3]
    );
}

/// Each source reaches the bits of its own number, each bit after a delay of its own.
#[test]
fn a_network_spells_each_sources_number_at_its_delays() {
    const SOURCES: u32 = 300;
    for far in [0, 70_000] {
        let bits =
            (0..SOURCES).rev().flat_map(|pre| (0..9).filter(move |bit| pre >> bit & 1 == 1).map(move |bit| [pre, bit]));
        let mut list = EdgeList::from_iter(bits.clone().map(|[pre, bit]| [pre, far + bit]));
        (list.weights, list.delays) =
            (Some(vec![2.0; list.edges.len()]), Some(bits.map(|[_, bit]| bit.into()).collect()));
        let firing = [0b1_0000_0101, 0b0_1111_1010];
        let model = Model::new(1.0, 20.0)
            .input("x", spikes_at(SOURCES, &[(0.0, firing[0]), (10.0, firing[1])]))
            .population("bits", Population::new("lif", far + 9))
            .projection("p", Projection::edges("x", "bits", list))
            .record_spikes("bits");
        let spelt = firing.into_iter().zip([0, 10]).flat_map(|(number, sent)| {
            (0..9).filter(move |bit| number >> bit & 1 == 1).flat_map(move |bit| [0, 0, sent + bit, far + bit])
        });
        assert_eq!(run_everywhere(&model).integers("bits.spikes").unwrap().values, Vec::from_iter(spelt));
    }
}

#[test]
fn a_delay_of_each_synapse_lasts_whole_steps_for_every_length() {
    let delays: Vec<f64> = (0..200).map(|steps| f64::from(steps) * 0.1).collect();
    let model = Model::new(0.1, 21.0)
        .input("x", spikes_at(1, &[(0.3, 0)]))
        .population("out", Population::new("lif", 200))
        .projection("p", Projection::new("x", "out", 2.0).delay(delays))
        .record_spikes("out");
    let expected = Vec::from_iter((0..200).flat_map(|neuron| [0, 0, 3 + neuron, neuron]));
    assert_eq!(run_everywhere(&model).integers("out.spikes").unwrap().values, expected);
}

#[test]
fn every_spike_counts_over_sparse_synapses_and_their_duplicates() {
    let list = EdgeList::from_iter((0..5000).flat_map(|pre| [[pre, 0], [pre, 1], [pre, 1]]));
    let model = Model::new(1.0, 1.0)
        .input("x", spikes_at(5000, &Vec::from_iter((0..5000).flat_map(|neuron| [(0.0, neuron); 2]))))
        .population("out", Population::new("lif", 2).param("v_th", 1e9))
        .projection("p", Projection::new("x", "out", -0.75).connect(list))
        .record_state("out.v");
    assert_eq!(run_everywhere(&model).floats("out.v").unwrap().values, [-7500.0, -15_000.0]);
}

#[test]
fn sparse_synapses_learn_as_dense_ones_do_and_reads_see_it() {
    let model = |connect: Connect| {
        let weights = Vec::from_iter((0..40 * 70).map(|k| f64::from(k % 17) / 150.0));
        let normalize = Normalize { norm: Norm::L2, to: 0.5, neurons: Neurons::Fired };
        let learn = Projection::new("x", "out", weights).plasticity(Plasticity::stdp()).normalize(normalize);
        Model::new(1.0, 150.0)
            .episodes(2)
            .input("x", Input::poisson(40, 60.0))
            .population("out", Population::new("lif", 70))
            .projection("p", learn.connect(connect).delay(2.0))
    };
    let (dense, sparse) = (model(Connect::All), model(Density::Probability(1.0).into()));
    let learned = run_everywhere(&sparse);
    assert!(learned.summary.rates_hz["out"] > 10.0);
    assert_eq!(learned.summary.digest, run(&dense, Engine::Reference).summary.digest);
    for engine in engines() {
        let [mut dense, mut sparse] = [start(&dense, Engine::Reference), start(&sparse, engine)];
        [&mut dense, &mut sparse].into_iter().for_each(|simulation| simulation.advance(77).unwrap());
        assert_eq!(dense.weights("p").unwrap(), sparse.weights("p").unwrap());
    }
}

#[test]
fn draws_can_be_log_normal_clipped_and_divided_by_the_fan_in() {
    let weights = |weight: Value, divisor: Option<Divisor>| {
        let mut model = wired(400, "a", "a", Density::InDegree(100));
        let projection = model.projections.get_mut("p").unwrap();
        (projection.weight, projection.divide_by) = (Some(weight), divisor);
        Vec::from_iter(
            run_everywhere(&model).floats("p.weights").unwrap().values.iter().map(|weight| f64::from(*weight)),
        )
    };
    let (mean, variance) =
        mean_and_variance(weights(Value::lognormal(-1.0, 0.5), None).iter().map(|weight| weight.ln()));
    assert!((mean + 1.0).abs() < 0.01 && (variance - 0.25).abs() < 0.01, "{mean} and {variance}");
    let clipped = weights(Value::normal(0.0, 1.0).clip(0.0, f64::INFINITY), None);
    assert_close(mean_and_variance(clipped.iter().map(|weight| f64::from(*weight == 0.0))).0, 0.5, 0.01);
    assert!(clipped.iter().all(|weight| *weight >= 0.0));
    assert_eq!(weights(25.0.into(), Some(Divisor::FanIn))[7], 0.25);
    assert_close(
        mean_and_variance(weights(Value::normal(0.0, 1.0), Some(Divisor::SqrtFanIn)).into_iter()).1,
        0.01,
        3e-4,
    );
}

#[test]
fn trials_share_static_weights_unless_told_not_to() {
    // A copy for each trial would take 360 GB.
    let mut model = wired(3000, "a", "a", Connect::All).trials(10_000);
    model.record = Some(Record::default());
    assert_eq!(run(&model, Engine::Cpu).trial_digests.len(), 10_000);

    let shared = wired(2, "a", "a", Connect::OneToOne).trials(2);
    let error = start(&shared, Engine::Cpu).set_weights("p", &[1.0, 2.0, 3.0, 4.0]).unwrap_err();
    assert!(error.to_string().contains("`shared = false`"), "{error}");
    let mut own = shared.clone();
    own.projections.get_mut("p").unwrap().shared = Some(false);
    assert_eq!(difference(&run_everywhere(&shared), &run(&own, Schedule::Trials)), None);
    let mut simulation = start(&own, Engine::Cpu);
    simulation.set_weights("p", &[1.0, 2.0, 3.0, 4.0]).unwrap();
    assert_eq!(simulation.weights("p").unwrap(), [1.0, 2.0, 3.0, 4.0]);
}

const LISTED: &str = r#"dt = 0.5
duration = 5.0
populations.a.size = 3
projections.p = { from = "a", to = "a", connect = { file = "edges" } }
record.weights = ["p"]
"#;

#[test]
fn an_edge_list_keeps_every_row_and_comes_back_sorted() {
    let text = "Delay;Post;Pre;Weight\r\n20;1;2;0,5\r\n1,5;0;0;-1\r\n0,5;1;2;0,25\r\n";
    let array =
        crate::support::npy(&[3, 4], npyz::Order::C, &[2.0, 1.0, 0.5, 20.0, 0.0, 0.0, -1.0, 1.5, 2.0, 1.0, 0.25, 0.5]);
    for file in [text.as_bytes(), &array] {
        let results = Project::new(LISTED).with("edges", file).run(&[]).unwrap();
        assert_eq!(results.integers("p.edges").unwrap().values, [0, 0, 2, 1, 2, 1]);
        assert_eq!(results.floats("p.weights").unwrap().values, [-1.0, 0.25, 0.5]);
        assert_eq!(results.floats("p.delays").unwrap().values, [1.5, 0.5, 20.0]);
    }
}

#[test]
fn faults_in_wiring_name_their_row_or_key() {
    const GOOD: &str = "pre,post,weight\n0,1,1\n";
    for (edges, key, expected) in [
        ("pre,post,weight\n2,0,1\n0,3,1\n", "", "edges:3: `post` is 3, but must be from 0 to 2"),
        ("pre,post,weight,delay\n2,0,1,0.1\n0,1,1,1\n", "", "edges:2: a delay of 0.1 ms rounds to no step"),
        ("pre,post,weight\n2,0,nan\n0,1,1\n", "", "edges:2: NaN is not a number"),
        ("pre,post,weights\n0,1,1\n", "", "edges:1: is the column \"weights\" the `weight` or `delay`?"),
        ("pre,post\n0,1\n", "", "projections.p: the key `weight` is missing"),
        ("pre,post\n2,0\n0,1\n", "weight=[1,2]", "the edge list is not sorted"),
        (GOOD, "connect={probability=nan}", "a probability is from 0 to 1"),
        (GOOD, "weight=1", "projections.p.weight: the edge list has such a column too"),
        (GOOD, "from='a[1:]'", "edges:2: `pre` is 0, but must be from 1 to 2"),
        (GOOD, "to='a[2:9]'", "projections.p.to: `a[2:9]` is no slice of 3 neurons"),
        (GOOD, "delay={normal=[1,1]}", "projections.p.delay: a draw could be negative"),
        (GOOD, "delay={uniform=[0,0.1]}", "100% of the draws round to no step"),
        (GOOD, "delay={uniform=[0,0]}", "form a loop"),
        (GOOD, "delay=[1,2]", "there are 2 numbers for 1 synapses"),
        (GOOD, "connect={in_degree=3}", "there are only 2 sources for each target, not 3"),
        (GOOD, "connect={total=7}", "there are only 6 pairs, not 7"),
        (GOOD, "connect={probability=10}", "a probability is from 0 to 1"),
        (GOOD, "connect={probabilty=0.1}", "did you mean `probability`?"),
    ] {
        let change = format!("projections.p.{key}");
        let error = Project::new(LISTED).with("edges", edges).run(&[&*change][..key.len().min(1)]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn finer_steps_keep_the_default_delay_of_an_edge_list() {
    let project = Project::new(
        "dt = 1\nduration = 100\npopulations = { a = { size = 1, params.bias = 2 }, b.size = 1 }
        projections.p = { from = 'a', to = 'b', weight = 2 }\nphases = [{ name = 'only' }]",
    )
    .with("edges.csv", "pre,post\n0,0\n");
    let shifts = |change: &str| {
        let model = spikelet::Model::load_with(project.path("model.toml"), &[change]).unwrap();
        spikelet::refine(&model, &spikelet::Engine::Cpu.into(), |_| {}).unwrap()[3].shifts["b"].spike_times
    };
    assert_eq!(shifts("projections.p.connect={ file = 'edges.csv' }").unwrap(), shifts("seed=0").unwrap());
    assert_eq!(shifts("phases.only.set.a.i_noise=0.1"), None);
}
