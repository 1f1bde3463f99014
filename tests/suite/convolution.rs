//! Shared kernels, pooling, the retina's filter and local winners.

use spikelet::model::*;

use crate::support::{Project, assert_close, parse, run_everywhere, spikes_at};

const SOURCE: [usize; 3] = [5, 6, 2];
const TARGET: [usize; 3] = [3, 3, 3];

/// The source, the target and the weight of each synapse of a kernel of 3, with a stride of 2 and a padding of 1.
fn synapses() -> Vec<[usize; 3]> {
    let mut synapses = Vec::new();
    for (target, row) in (0..27usize).flat_map(|target| (0..18usize).map(move |row| (target, row))) {
        let (y, x) = ((target / 9 * 2 + row / 6).wrapping_sub(1), (target / 3 % 3 * 2 + row / 2 % 3).wrapping_sub(1));
        synapses.extend(
            (y < SOURCE[0] && x < SOURCE[1]).then(|| [(y * 6 + x) * 2 + row % 2, target, row * 3 + target % 3]),
        );
    }
    synapses
}

fn kernel() -> Vec<f64> {
    (0..54).map(|k| f64::from(k * 7 % 16) / 32.0).collect()
}

/// With the kernel, and with its synapses written out.
fn twins(input: Input, plasticity: Option<Plasticity>) -> [Model; 2] {
    let shared = Projection::new("x", "out", Array::new(&[3, 3, 2, 3], kernel()));
    let mut list = EdgeList::from_iter(synapses().into_iter().map(|[pre, post, _]| [pre as u32, post as u32]));
    list.weights = Some(synapses().into_iter().map(|[.., weight]| kernel()[weight]).collect());
    [shared.connect(Connect::Convolution { kernel: 3, stride: 2, padding: 1 }), Projection::edges("x", "out", list)]
        .map(|mut projection| {
            projection.plasticity = plasticity.clone();
            Model::new(1.0, 30.0)
                .input("x", input.clone().shape(SOURCE.map(|length| length as u32)))
                .population("out", Population::new("lif", 27).shape(TARGET.map(|length| length as u32)))
                .projection("p", projection)
                .phase(Phase::new("train").batch(Batch { size: 1, reduce: Reduce::Sum }))
                .record_state("out.v")
                .record_weights("p")
        })
}

#[test]
fn a_kernel_delivers_as_its_synapses_written_out_would() {
    for input in [
        Input::poisson(60, 100.0),
        Input::wave(60, Wave::Ramp { points: vec![[0.0, 1.0]] }).amplitude(Value::uniform(0.0, 2.0)),
    ] {
        let [shared, written_out] = twins(input, None).each_ref().map(run_everywhere);
        assert!(shared.summary.rates_hz["out"] > 20.0);
        assert_eq!(shared.floats("out.v").unwrap(), written_out.floats("out.v").unwrap());
    }
}

#[test]
fn a_kernel_learns_the_sum_of_its_synapses_changes() {
    let [shared, written_out] =
        twins(Input::poisson(60, 100.0), Some(Plasticity::stdp().param("w_min", -1.0))).each_ref().map(run_everywhere);
    let (mut synapses, mut expected) = (synapses(), kernel());
    synapses.sort_unstable();
    for ([.., weight], after) in synapses.into_iter().zip(&written_out.floats("p.weights").unwrap().values) {
        expected[weight] += f64::from(*after) - kernel()[weight];
    }
    let found = shared.floats("p.weights").unwrap();
    assert_eq!(found.shape, [1, 3, 3, 2, 3]);
    found.values.iter().zip(&expected).for_each(|(found, expected)| assert_close((*found).into(), *expected, 1e-6));
    assert!(expected.iter().zip(kernel()).any(|(after, before)| (after - before).abs() > 0.01));
}

#[test]
fn pooling_hears_a_square_of_its_own_channel() {
    let model = Model::new(1.0, 1.0)
        .input("x", Input::poisson(12, 0.0).shape([2, 3, 2]))
        .population("out", Population::new("if", 4).shape([1, 2, 2]))
        .projection("p", Projection::new("x", "out", 1.0).connect(Connect::Pool { size: 2, stride: 1 }));
    let edges = run_everywhere(&model.record_weights("p")).integers("p.edges").unwrap().values.clone();
    let onto = |target| Vec::from_iter(edges.chunks(2).filter(|edge| edge[1] == target).map(|edge| edge[0]));
    assert_eq!([0, 1, 2, 3].map(onto), [[0, 2, 6, 8], [1, 3, 7, 9], [2, 4, 8, 10], [3, 5, 9, 11]]);
}

#[test]
fn a_bright_dot_turns_its_centre_on_and_its_surround_off() {
    let dot = Array::from_bytes(&[1, 9, 9], (0..81).map(|pixel| if pixel == 40 { 255 } else { 0 }).collect());
    let retina = Input::images(162, dot).shape([9, 9, 2]).filter(Filter { dog: [1.0, 2.0], gain: Some(5.0) });
    let model = Model::new(1.0, 1.0)
        .input("x", retina.code(Code::Direct))
        .population("out", Population::new("if", 162).param("v_th", 9.0))
        .projection("p", Projection::new("x", "out", 1.0).connect(Connect::OneToOne));
    for (pixel, found) in
        (0..).zip(run_everywhere(&model.record_state("out.v")).floats("out.v").unwrap().values.chunks(2))
    {
        let square = f64::from((pixel / 9 - 4i32).pow(2) + (pixel % 9 - 4i32).pow(2));
        let gauss = |variance: f64| (-square / (2.0 * variance)).exp() / (std::f64::consts::TAU * variance);
        let difference = 5.0 * (gauss(1.0) - gauss(4.0));
        assert_close(found[0].into(), difference.max(0.0), 1e-3);
        assert_close(found[1].into(), (-difference).max(0.0), 1e-3);
    }
}

#[test]
fn a_winner_bars_its_map_and_its_neighbours_until_the_population_is_frozen() {
    // By potential: the first winner, one of its map, one beside it, and three that are free.
    let neuron = |y: u32, x: u32, map: u32| (y * 5 + x) * 4 + map;
    let ranked = [neuron(2, 2, 0), neuron(0, 4, 0), neuron(3, 1, 1), neuron(2, 4, 1), neuron(0, 0, 2), neuron(4, 0, 3)];
    let mut weights = vec![0.0; 100];
    ranked.iter().zip((2..8).rev()).for_each(|(neuron, weight)| weights[*neuron as usize] = weight.into());
    let model = Model::new(1.0, 6.0)
        .input("x", spikes_at(1, &[(0.0, 0)]))
        .population("out", Population::new("if", 100).shape([5, 5, 4]).winners(Winners { count: 3, radius: 1 }))
        .projection("p", Projection::new("x", "out", weights))
        .phase(Phase::new("train").episodes(2))
        .phase(Phase::new("test").frozen(true));
    let spikes = run_everywhere(&model.record_spikes("out")).integers("out.spikes").unwrap().values.clone();
    let of = |episode| Vec::from_iter(spikes.chunks(4).filter(|spike| spike[1] == episode).map(|spike| spike[3]));
    assert_eq!([of(0), of(1)], [[ranked[0], ranked[3], ranked[4]]; 2]);
    assert_eq!(of(2).len(), 6);
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    const MODEL: &str = r#"dt = 1.0
        duration = 1.0
        inputs.x = { size = 32, shape = [4, 4, 2], poisson = 1.0 }
        populations.out = { size = 12, shape = [2, 2, 3] }
        projections.p = { from = "x", to = "out", connect = { kernel = 3 }, weight = 1.0 }"#;
    run_everywhere(&parse(MODEL));
    for (change, expected) in [
        ("projections.p.connect.padding=1", "this makes the shape [4, 4, 3], but `out` has [2, 2, 3]"),
        ("projections.p.connect={pool=2}", "this makes the shape [2, 2, 2]"),
        ("projections.p.connect.kernel=5", "fit the source"),
        ("inputs.x={size=32,poisson=1}", "`x` has no `shape`"),
        ("populations.out.size=13", "the `shape` makes 12, not 13"),
        ("projections.p.delay={uniform=[1,2]}", "a shared kernel has one delay"),
        ("projections.p.weight=[1,2]", "there are 2 numbers for 54 synapses"),
    ] {
        let error = Project::new(MODEL).run(&[change]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
