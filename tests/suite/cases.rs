//! The models of `tests/cases`, against answers from other simulators.

use std::fs;
use std::path::Path;

use spikelet::{Model, Options, Results};

use crate::support::{has_gpu, root, run_everywhere};

fn by_neuron(spikes: &[u32]) -> Vec<[u32; 4]> {
    let mut sorted: Vec<[u32; 4]> = spikes.chunks(4).map(|row| [row[0], row[1], row[3], row[2]]).collect();
    sorted.sort_unstable();
    sorted
}

fn in_row_order<T: npyz::Deserialize + Copy>(file: npyz::NpyFile<fs::File>) -> Vec<T> {
    let axes: Vec<(u64, u64)> = file.shape().iter().copied().zip(file.strides().iter().copied()).rev().collect();
    let stored_at = |index| {
        axes.iter().fold((index, 0), |(rest, at), (length, stride)| (rest / length, at + rest % length * stride)).1
    };
    let stored: Vec<T> = file.into_vec().unwrap();
    (0..stored.len() as u64).map(|index| stored[stored_at(index) as usize]).collect()
}

fn compare(results: &Results, path: &Path, about: &toml::Table) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    let file = npyz::NpyFile::new(fs::File::open(path).unwrap()).unwrap();
    let shape: Vec<usize> = file.shape().iter().map(|length| *length as usize).collect();
    if let Ok(found) = results.floats(name) {
        assert_eq!(found.shape, shape, "{name}");
        let expected: Vec<f32> = in_row_order(file);
        let range =
            expected.iter().copied().fold(f32::MIN, f32::max) - expected.iter().copied().fold(f32::MAX, f32::min);
        let allowed = about["tolerance"].as_float().unwrap() as f32 * range;
        for (index, (found, expected)) in found.values.iter().zip(expected).enumerate() {
            assert!((found - expected).abs() <= allowed, "{name}[{index}] is {found}, not {expected}");
        }
        return;
    }
    let (found, expected) = (results.integers(name).unwrap(), in_row_order::<u32>(file));
    assert_eq!(found.shape, shape, "{name}");
    if name.ends_with(".spikes") {
        assert!(found.values.chunks(4).is_sorted(), "{name} is out of order");
        let slack = about["spike_slack"].as_integer().unwrap() as u32;
        for (found, expected) in by_neuron(&found.values).into_iter().zip(by_neuron(&expected)) {
            assert!(
                found[..3] == expected[..3] && found[3].abs_diff(expected[3]) <= slack,
                "{name}: {found:?}, not {expected:?}"
            );
        }
    } else {
        assert_eq!(found.values, expected, "{name}");
    }
}

fn check(case: &str) {
    let folder = root().join("tests/cases").join(case);
    let model = Model::load(folder.join("model.toml")).unwrap();
    let results = run_everywhere(&model);
    let about: toml::Table = fs::read_to_string(folder.join("expected/about.toml")).unwrap().parse().unwrap();
    let files = fs::read_dir(folder.join("expected")).unwrap().map(|entry| entry.unwrap().path());
    let arrays: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "npy")).collect();
    assert!(!arrays.is_empty());
    arrays.iter().for_each(|path| compare(&results, path, &about));
    // This also covers a device that fails the self-test.
    let checks = spikelet::verify(&model, &Options::default(), |_| {}).unwrap();
    assert_eq!(checks.len(), 1 + usize::from(has_gpu()));
    checks.iter().for_each(|check| assert!(check.outcome.passed(), "{}: {}", check.backend, check.outcome));
}

macro_rules! cases {
    ($folder:ident: $($case:ident)*) => {
        mod $folder {
            $(#[test] fn $case() { super::check(concat!(stringify!($folder), "/", stringify!($case))) })*

            #[test]
            fn every_case_is_listed() {
                let folder = super::root().join("tests/cases").join(stringify!($folder));
                assert_eq!(std::fs::read_dir(folder).unwrap().count(), [$(stringify!($case)),*].len());
            }
        }
    };
}

cases!(core: boundaries crowded_steps same_step_pairs stdp_layer stdp_window step_current sweep two_patterns
    winner_take_all);
cases!(learning: inhibitory_plasticity nearest_soft_bounds triplet);
cases!(networks: adlif conductance_synapses current_synapses delayed_pulses hodgkin_huxley izhikevich own_equations
    recurrent_stdp zero_delay_layers);
