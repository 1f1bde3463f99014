//! Every row and sample is played, refused, or dropped on request and counted.

use npyz::Order;
use spikelet::Results;

use crate::support::{Project, assert_refused, npy, parse, run_everywhere};

const MODEL: &str =
    "dt = 1\nduration = 4\npopulations.out.size = 1\nprojections.p = { from = 'x', to = 'out', weight = 1 }";

fn column(numbers: impl Iterator<Item = f64>) -> String {
    numbers.map(|x| format!("{x:?}\n")).collect()
}

/// The files `ten` and `nine` hold that many numbers, from 1 on.
fn project() -> Project {
    let count = |last: u32| column((1..=last).map(f64::from));
    Project::new(MODEL).with("ten", count(10)).with("nine", count(9))
}

/// What the last phase drops of `x`: spikes, rows, samples and clipped numbers.
fn dropped(results: Result<Results, String>) -> [u64; 4] {
    let lost = results.unwrap().summary.phases.last().unwrap().dropped.get("x").copied().unwrap_or_default();
    [lost.spikes, lost.rows, lost.samples, lost.clipped]
}

#[test]
fn what_lies_past_the_episode_or_the_trials_needs_crop_and_is_counted() {
    let project = project().with("spikes", "time,neuron\n-1,0\n1,0\n4,0\n9,0\n");
    let project = project.with("raster", npy(&[6, 1], Order::C, &[1u8, 0, 0, 0, 2, 3]));
    for (keys, counts) in [
        ("values = 'ten'", [0, 6, 0, 0]),
        ("values = 'ten', interval = 2, poisson = 10", [0, 8, 0, 0]),
        ("spikes = 'spikes'", [3, 0, 0, 0]),
        ("spikes = 'spikes', window = 2", [3, 0, 0, 0]),
        ("raster = 'raster'", [5, 0, 0, 0]),
        ("features = 'ten', code = 'direct', per_trial = true", [0, 0, 7, 0]),
    ] {
        let input = format!("inputs.x={{ size = 1, {keys} }}");
        assert_refused(project.run(&["trials=3", &input]), "crop = true");
        assert_eq!(dropped(project.run(&["trials=3", &input, "inputs.x.crop=true"])), counts, "{keys}");
    }
    assert_eq!(dropped(project.run(&["inputs.x={ size = 1, values = 'ten' }", "duration=10"])), [0; 4]);
    let features = "inputs.x={ size = 1, features = 'ten', code = 'direct' }";
    assert_eq!(dropped(project.run(&[features, "episodes=4"])), [0, 0, 6, 0]);
    assert_refused(project.run(&[features, "inputs.x.crop=true"]), "only an input with");
}

#[test]
fn samples_that_do_not_line_up_need_cycle() {
    let inputs = |keys: &str| {
        let input = |file| format!("{{ size = 1, features = '{file}', code = 'direct'{keys} }}");
        format!("inputs={{ x = {}, y = {} }}", input("ten"), input("nine"))
    };
    let (project, second) = (project(), "projections.q={ from = 'y', to = 'out', weight = 1 }");
    for keys in ["", ", per_trial = true"] {
        let overrides = [&inputs(keys), second, "trials=10"];
        assert_refused(project.run(&overrides), "inputs.y: there are 9 samples, but `x` has 10");
        project.run(&[&overrides[..], &["inputs.y.cycle=true"]].concat()).unwrap();
    }
    let phases = "phases=[{ name = 'a', data.y = 'ten' }, { name = 'b', data = { x = 'nine', y = 'ten' } }]";
    assert_refused(project.run(&[&inputs(""), second, phases]), "phases.b.data.x: there are 9 samples");
    let alone = "inputs.x={ size = 1, features = 'nine', code = 'direct', per_trial = true }";
    assert_refused(project.run(&[alone, "trials=10"]), "9 samples do not go evenly into 10 trials");
    project.run(&[alone, "trials=18"]).unwrap();
}

#[test]
fn outliers_are_clipped_and_counted_but_another_unit_or_offset_is_refused() {
    let input = "inputs.x={ size = 1, features = 'ten', range = 'auto', code = 'direct' }";
    let phases = "phases=[{ name = 'a' }, { name = 'b', data.x = 'new' }]";
    let new =
        |change: fn(f64) -> f64, count: u32| project().with("new", column((1..=count).map(f64::from).map(change)));
    assert_eq!(dropped(new(|x| x + 1.5, 10).run(&[input, phases])), [0, 0, 0, 2]);
    assert_eq!(dropped(new(|_| 12.0, 1).run(&[input, phases])), [0, 0, 0, 1]);
    for (project, count) in [(new(|x| 1e3 * x, 10), 10), (new(|x| x / 1e3, 10), 10), (new(|x| 1e3 * x, 1), 1)] {
        assert_refused(project.run(&[input, phases]), "new:1");
        assert_eq!(dropped(project.run(&[input, phases, "inputs.x.crop=true"])), [0, 0, 0, count]);
    }
    let bytes = project().with("images", npy(&[5, 1], Order::C, &[0u8, 0, 0, 255, 90]));
    let images = "inputs.x={ size = 1, images = 'images', range = [0, 1], max_rate = 10 }";
    assert_refused(bytes.run(&[images]), "2 of the 5 pixels lie outside their range");
}

#[test]
fn images_with_their_channels_first_are_refused() {
    let input = "inputs.x={ size = 24, shape = [4, 3, 2], images = 'images', max_rate = 10 }";
    let run = |shape: &[u64]| project().with("images", npy(shape, Order::C, &[200u8; 24])).run(&[input]);
    assert_refused(run(&[1, 2, 4, 3]), "transpose them");
    [&[1, 4, 3, 2][..], &[1, 24]].into_iter().for_each(|shape| drop(run(shape).unwrap()));
}

#[test]
fn frozen_noise_is_the_same_in_every_episode_and_phase() {
    let spikes = |is_frozen: bool| {
        let model = format!(
            "dt = 1\nduration = 50\ninputs.x = {{ size = 30, poisson = 100 }}\nrecord.counts = ['out']
            populations.out = {{ size = 30, params.i_noise = 1 }}
            projections.p = {{ from = 'x', to = 'out', connect = 'one_to_one', weight = 0.7 }}
            phases = [{{ name = 'a', episodes = 2, frozen_noise = {is_frozen} }},
                {{ name = 'b', episodes = 2, frozen = true, frozen_noise = {is_frozen} }}]"
        );
        let counts = run_everywhere(&parse(&model)).integers("out.counts").unwrap().values.clone();
        std::collections::BTreeSet::from_iter(counts.chunks(30).map(<[u32]>::to_vec)).len()
    };
    assert_eq!([spikes(true), spikes(false)], [1, 4]);
}
