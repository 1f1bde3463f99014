//! Waves, codes, windows, event cameras, and trials with samples of their own.

use spikelet::model::*;
use spikelet::{Engine, Model};

use crate::support::{Project, assert_close, data_folder, npy, parse, run, run_everywhere};

/// Each neuron's `v` is what its channel sent in that step.
const MIRROR: &str = r#"
models.mirror = { state = { v = 0 }, equations = ["dv/dt = -1e6*v"], threshold = "v > 1e9", reset = ["v = 0"] }
projections.p = { from = "x", to = "out", connect = "one_to_one", weight = 1, synapse = "delta" }
record.state = ["out.v"]
"#;

fn mirror(top: &str, size: u32, input: &str) -> String {
    format!(
        "{top}\ninputs.x = {{ size = {size}, {input} }}\npopulations.out = {{ size = {size}, model = 'mirror' }}{MIRROR}"
    )
}

fn sent(model: &Model) -> Vec<f32> {
    run_everywhere(model)
        .floats("out.v")
        .unwrap()
        .values
        .iter()
        .map(|v| if v.abs() < 1e-12 { 0.0 } else { *v })
        .collect()
}

fn sent_by(steps: f64, trials: u32, input: Input) -> Vec<f32> {
    sent(
        &parse(&mirror(&format!("dt = 1\nduration = {steps}"), input.size, "poisson = 0"))
            .trials(trials)
            .input("x", input),
    )
}

#[test]
fn waves_change_on_the_steps_of_their_times() {
    let wave = |text: &str| {
        sent(&parse(&mirror("dt = 0.1\nduration = 1.0", 1, &format!("wave = {{ {text} }}, amplitude = 2"))))
    };
    assert_eq!(wave("kind = 'steps', points = [[0.3, 1], [0.7, -2]]"), [0., 0., 0., 2., 2., 2., 2., -4., -4., -4.]);
    assert_eq!(
        wave("kind = 'ramp', points = [[0.2, 1], [0.6, 3], [0.6, 0]]"),
        [2., 2., 2., 3., 4., 5., 0., 0., 0., 0.]
    );
    assert_eq!(
        wave("kind = 'pulses', start = 0.1, width = 0.2, period = 0.3"),
        [0., 2., 2., 0., 2., 2., 0., 2., 2., 0.]
    );
    assert_eq!(wave("kind = 'pulses', width = 0.1, period = 0.3, count = 2"), [2., 0., 0., 2., 0., 0., 0., 0., 0., 0.]);
    assert_eq!(wave("kind = 'pulses', start = 0.7, width = 0.2"), [0., 0., 0., 0., 0., 0., 0., 2., 2., 0.]);
    assert_eq!(wave("kind = 'sine', frequency = 2500, mean = 2")[..4], [4., 6., 4., 2.]);
}

#[test]
fn a_rate_that_varies_is_what_was_asked_at_any_step() {
    for dt in [0.25, 2.0] {
        let input = "poisson = 1000, wave = { kind = 'steps', points = [[4, 1], [8, 3]] }";
        let counts = sent(&parse(&mirror(&format!("dt = {dt}\nduration = 12"), 4000, input)));
        for (third, rate) in counts.chunks(counts.len() / 3).zip([0.0, 1000.0, 3000.0]) {
            assert_close(f64::from(third.iter().sum::<f32>()) / 4000.0 / 0.004, rate, 0.025 * rate);
        }
    }
    let level = Input::wave(50, Wave::Ramp { points: vec![[0.0, 1.0]] }).rate(400.0);
    assert_eq!(sent_by(9.0, 2, level), sent_by(9.0, 2, Input::poisson(50, 400.0)));
}

fn features(size: u32, numbers: &[f64]) -> Input {
    Input::features(size, Array::new(&[1, numbers.len()], numbers.to_vec()))
}

#[test]
fn features_are_sent_directly_by_latency_or_through_tuning_curves() {
    let direct = features(3, &[-5.0, 0.5, 30.0]).code(Code::Direct);
    assert_eq!(sent_by(1.0, 1, direct.clone().amplitude(2.0)), [-10.0, 1.0, 60.0]);
    assert_eq!(
        sent_by(1.0, 1, direct.range(Range::Each(vec![[-6.0, -2.0], [0.0, 1.0], [0.0, 10.0]]))),
        [0.25, 0.5, 1.0]
    );

    let latency =
        sent_by(12.0, 1, features(5, &[1.0, 0.5, 0.125, 0.0, 0.1]).code(Code::Latency).window(9.0).cutoff(0.1));
    let spikes = latency.iter().enumerate().filter(|(_, x)| **x == 1.0).map(|(at, _)| (at / 5, at % 5));
    assert_eq!(Vec::from_iter(spikes), [(0, 0), (4, 1), (7, 2)]);

    let tuned =
        features(10, &[25.0, 40.0]).range(Range::Same([0.0, 40.0])).tuning(Tuning { curves: 5, width: Some(0.5) });
    for (channel, found) in sent_by(1.0, 1, tuned.code(Code::Direct)).into_iter().enumerate() {
        let distance = [25.0, 40.0][channel / 5] - 10.0 * (channel % 5) as f64;
        assert_close(found.into(), (-distance * distance / 50.0).exp(), 1e-6);
    }
}

#[test]
fn a_rate_code_gives_the_rate_asked_for_from_an_automatic_range() {
    let table = Array::new(&[3, 2], vec![10.0, 7.0, 20.0, 5.0, 50.0, 6.0]);
    let counts = sent_by(500.0, 8, Input::features(2, table).range(Range::Auto).max_rate(1000.0));
    let mut rates = [0.0; 6];
    counts.iter().enumerate().for_each(|(at, count)| rates[at / 1000 % 3 * 2 + at % 2] += f64::from(*count) / 4.0);
    for (found, asked) in rates.into_iter().zip([0.0, 1000.0, 250.0, 0.0, 1000.0, 500.0]) {
        assert_close(found, asked, 1.6 * f64::sqrt(asked));
    }
}

#[test]
fn a_window_sends_its_count_of_spikes() {
    let raster = Input::raster(1, Array::from_bytes(&[7, 1], vec![1, 0, 2, 0, 0, 0, 1]));
    assert_eq!(sent_by(7.0, 1, raster.window(3.0)), [3.0, 3.0, 3.0, 0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn each_trial_plays_its_own_sample_in_every_episode() {
    let numbers: Vec<f64> = (0..20 * 3 * 2).map(|k| f64::from(k % 7)).collect();
    let (batch, expected) =
        (Array::new(&[20, 3, 2], numbers.clone()), Vec::from_iter(numbers.iter().map(|x| *x as f32)));
    for input in [Input::raster(2, batch.clone()), Input::values(2, batch)] {
        assert_eq!(sent_by(3.0, 20, input.clone().per_trial(true)), expected);
        assert_eq!(sent_by(3.0, 1, input), expected);
    }
}

#[test]
fn each_trial_has_its_own_stimulated_and_silenced_neurons_and_parameters() {
    let model = parse(
        r#"dt = 1.0
        duration = 10.0
        trials = 3
        record.counts = ["out"]
        sweep."out.r" = [1.0, 2.0]
        [populations.out]
        size = 3
        model = "if"
        params = { bias = { at = [[0], [0, 1, 2], []], value = 0.25 }, v_th = { per_trial = [1.0, 0.5, 1.0] } }
        silenced = [[], [1], [2]]"#,
    );
    let counts = run_everywhere(&model).integers("out.counts").unwrap().values.clone();
    assert_eq!(counts, [2, 0, 0, 5, 0, 5, 0, 0, 0, 5, 0, 0, 10, 0, 10, 0, 0, 0]);
}

/// The spikes that a camera of 3 by 2 pixels sends, as step and channel.
fn camera(name: &str, file: &[u8], keys: &str) -> Result<Vec<(usize, usize)>, String> {
    let model = mirror("dt = 1\nduration = 100", 12, &format!("events = '{name}', sensor = [3, 2]{keys}"));
    let results = Project::new(&model).with(name, file).run(&[])?;
    let sent = results.floats("out.v").unwrap().values.iter().enumerate();
    Ok(sent.flat_map(|(at, count)| vec![(at / 12, at % 12); *count as usize]).collect())
}

#[test]
fn events_read_alike_from_bytes_tables_arrays_and_records() {
    let events: [[u32; 4]; 3] = [[2, 0, 0, 998], [1, 1, 1, 70_000], [1, 1, 1, 70_998]];
    let packed =
        events.map(|[x, y, p, t]| [x as u8, y as u8, (p << 7 | t >> 16) as u8, (t >> 8) as u8, t as u8]).concat();
    let header =
        "{'descr': [('t', '<i8'), ('x', '<u2'), ('y', '>u2'), ('p', '|b1')], 'fortran_order': False, 'shape': (3,)}\n";
    let mut records = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    for [x, y, p, t] in events {
        records.extend([&i64::from(t).to_le_bytes()[..], &[x as u8, 0, 0, y as u8, p as u8]].concat());
    }
    for (name, file, keys) in [
        ("e.bin", packed, ""),
        ("e.npy", npy(&[3, 4], npyz::Order::C, events.as_flattened()), ", time_unit = 'us'"),
        ("e.npy", records, ", time_unit = 'us'"),
        ("e.csv", b"t,p,y,x\n0.000998,-1,0,2\n0.07,1,1,1\n0.070998,1,1,1\n".to_vec(), ", time_unit = 's'"),
    ] {
        assert_eq!(camera(name, &file, keys).unwrap(), [(0, 4), (70, 9), (70, 9)], "{name}");
    }
    for (name, file, keys, expected) in [
        ("e.bin", &[0; 7][..], "", "e.bin: its length is no multiple of five bytes"),
        (
            "e.bin",
            &[0, 0, 0, 0, 0, 3, 0, 0, 0, 0],
            "",
            "e.bin[1]: x 3, y 0 and polarity 0 are no event of a sensor of 3 by 2",
        ),
        ("e.bin", &[0, 0, 9, 0, 0], "", "e.bin[0]: the spike at 589.824 ms is outside the episode"),
        ("e.csv", b"x,y,p,t\n0,0,0,5\n", "", "add `time_unit"),
    ] {
        let error = camera(name, file, keys).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_folder_gives_a_sample_for_each_recording_and_its_subfolders_the_classes() {
    let project = Project::new(
        r#"dt = 1.0
        duration = 2.0
        inputs.x = { size = 2, events = "set", sensor = [1, 1] }
        populations.out.size = 2
        projections.p = { from = "x", to = "out", connect = "one_to_one", weight = 2 }
        readout = { population = "out", labels = "set" }
        record.counts = ["out"]
        phases = [{ name = "label", readout = "label" }, { name = "test", readout = "test", frozen = true }]"#,
    );
    ["set/3", "set/7"].iter().for_each(|folder| std::fs::create_dir_all(project.path(folder)).unwrap());
    let project =
        project.with("set/7/a.bin", [0; 5]).with("set/7/silent.bin", []).with("set/3/z.bin", [0, 0, 128, 0, 0]);
    let results = project.with("set/README.txt", "Three recordings").run(&[]).unwrap();
    assert_eq!(results.integers("out.counts").unwrap().values[..6], [0, 1, 1, 0, 0, 0]);
    assert_eq!(results.summary.accuracy, Some(2.0 / 3.0));
}

#[test]
fn every_event_of_a_hundred_n_mnist_recordings_arrives() {
    let Some(folder) = data_folder("nmnist/test") else { return };
    let model = Model::new(1.0, 340.0)
        .trials(100)
        .input("x", Input::events([34, 34], folder.to_str().unwrap()).per_trial(true))
        .population("sum", Population::new("if", 1).param("v_th", 1e9))
        .projection("p", Projection::new("x", "sum", 1.0))
        .record_state(Entry::from("sum.v").every(339));
    assert_eq!(
        run(&model, Engine::Cpu).floats("sum.v").unwrap().values.iter().skip(1).step_by(2).sum::<f32>(),
        385_596.0
    );
}

#[test]
fn faults_in_inputs_name_their_key() {
    for (input, expected) in [
        ("wave = { kind = 'pulses', width = 0.1 }", "x.wave: a `width` of 0.1 ms rounds to no step"),
        ("wave = { kind = 'steps', points = [[3, 1], [1, 0]] }", "in the order of time"),
        ("wave = { kind = 'sine', frequency = 5 }, poisson = 10", "x.poisson: a rate cannot be negative"),
        (
            "wave = { kind = 'sine', frequency = 5 }, poisson = 10, amplitude = 2",
            "x.amplitude: only an input with analog",
        ),
        ("features = 'f', max_rate = 10", "f:2: 7 is out of range"),
        ("features = 'f', range = 'auto'", "exactly one of `max_rate` and `total_rate`"),
        ("features = 'f', range = 'auto', code = 'latency', window = 9", "x.window: it is longer than an episode"),
        (
            "features = 'f', range = 'auto', code = 'direct', tuning = { curves = 3 }",
            "makes 6 channels, but `size` is 2",
        ),
        ("features = 'f', code = 'direct', per_trial = true", "only the first sample would play"),
        ("raster = 'f'", "f:1: 0.5 is not a whole number of spikes"),
        ("poisson = { per_trial = [1, 2] }", "there are entries for 2 trials, but `trials` is 1"),
        ("poisson = { at = [2], value = 1 }", "there is no neuron 2"),
    ] {
        let error =
            Project::new(&mirror("dt = 1\nduration = 5", 2, input)).with("f", "0.5,1\n7,0\n").run(&[]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
