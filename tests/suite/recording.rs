//! Recordings of chosen neurons, steps and windows, in memory and streamed to a folder.

use spikelet::model::*;
use spikelet::{Engine, OutputFolder};

use crate::support::{Project, assert_close, run, run_everywhere, start};

const STEPS: usize = 23;

fn network() -> Model {
    Model::new(0.5, 0.5 * STEPS as f64)
        .trials(3)
        .episodes(2)
        .input("x", Input::poisson(30, 500.0))
        .population("out", Population::new("lif", 40))
        .projection("learn", Projection::new("x", "out", Value::uniform(0.0, 0.1)).plasticity(Plasticity::stdp()))
}

fn chosen() -> Model {
    network()
        .record_spikes("out[30:35]")
        .record_state(Entry::from("out.v").neurons(vec![37, 2]).every(5))
        .record_counts(Entry::from("out[38:]").window(5.0))
        .record_rates(Entry::from("out[:33]").window(5.0))
        .record_weights(Entry::from("learn").every(20))
}

#[test]
fn chosen_neurons_steps_and_windows_are_parts_of_the_whole() {
    let (whole, part) =
        (run(&network().record_spikes("out").record_state("out.v"), Engine::Cpu), run_everywhere(&chosen()));
    assert_eq!(whole.summary.digest, part.summary.digest);
    let (spikes, v) =
        (whole.integers("out.spikes").unwrap().values.as_chunks::<4>().0, &whole.floats("out.v").unwrap().values);
    let among = spikes.iter().filter(|spike| (30..35).contains(&spike[3]));
    assert_eq!(part.integers("out.spikes").unwrap().values, Vec::from_iter(among.flatten().copied()));

    let rows = v.chunks(STEPS * 40).flat_map(|episode| episode.chunks(40).step_by(5));
    assert_eq!(part.floats("out.v").unwrap().values, Vec::from_iter(rows.flat_map(|row| [row[37], row[2]])));
    assert_eq!(part.floats("out.v").unwrap().shape, [3, 2, 5, 2]);
    assert_eq!(part.integers("out.v.neurons").unwrap().values, [37, 2]);
    assert_eq!((part.summary.steps_per_row["out.v"], part.summary.steps_per_row["out.rates"]), (5, 10));

    let (counts, rates) = (part.integers("out.counts").unwrap(), part.floats("out.rates").unwrap());
    assert_eq!((&counts.shape[..], &rates.shape[..]), (&[3, 2, 3, 2][..], &[3, 2, 3][..]));
    for (row, (counts, rate)) in (0..).zip(counts.values.chunks(2).zip(&rates.values)) {
        let is_in_row = |spike: &&[u32; 4]| (spike[0] * 2 + spike[1]) * 3 + spike[2] / 10 == row;
        let count = |neurons: std::ops::Range<u32>| {
            spikes.iter().filter(is_in_row).filter(|s| neurons.contains(&s[3])).count() as u32
        };
        assert_eq!(counts, [count(38..39), count(39..40)]);
        assert_close((*rate).into(), f64::from(count(0..33)) / 33.0 / if row % 3 == 2 { 0.0015 } else { 0.005 }, 1e-3);
    }
    assert!(counts.values.iter().any(|count| *count > 1));
}

#[test]
fn a_weight_history_has_what_a_program_would_have_read() {
    let (results, mut simulation) = (run(&chosen(), Engine::Cpu), start(&network(), Engine::Reference));
    let history = results.floats("learn.weight_history").unwrap();
    assert_eq!(history.shape, [3, 3, 30, 40]);
    for sample in 0..3 {
        let recorded = history.values.chunks(1200).skip(sample).step_by(3).flatten().copied();
        assert_eq!(Vec::from_iter(recorded), simulation.weights("learn").unwrap());
        simulation.advance(simulation.remaining_steps().min(20)).unwrap();
    }
    assert_ne!(history.values[..1200], history.values[1200..2400]);
}

#[test]
fn streamed_files_have_the_bytes_of_those_saved_at_the_end() {
    let root = tempfile::tempdir().unwrap();
    let [kept, streamed] = ["kept", "streamed"].map(|name| OutputFolder::claim(root.path().join(name)).unwrap());
    run(&chosen(), Engine::Cpu).save(&kept).unwrap();
    let mut simulation = start(&chosen(), Engine::Cpu);
    simulation.record_to(&streamed).unwrap();
    (0..4).for_each(|_| simulation.advance(7).unwrap());
    assert!(simulation.record_to(&kept).unwrap_err().to_string().contains("before the first step"));
    let results = simulation.run().unwrap();
    assert!(results.floats("out.v").unwrap_err().to_string().contains("not in memory"));
    results.save(&streamed).unwrap();
    let arrays = |folder: &OutputFolder| {
        let paths = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap());
        let arrays = paths.filter(|entry| entry.file_name() != "summary.json");
        std::collections::BTreeMap::from_iter(
            arrays.map(|entry| (entry.file_name(), std::fs::read(entry.path()).unwrap())),
        )
    };
    assert_eq!(arrays(&kept).len(), 10);
    assert!(arrays(&kept) == arrays(&streamed));
    let file = std::fs::File::open(streamed.path().join("out.rates.npy")).unwrap();
    let rates: Vec<f32> = npyz::NpyFile::new(file).unwrap().into_vec().unwrap();
    assert_eq!(rates, run(&chosen(), Engine::Cpu).floats("out.rates").unwrap().values);
}

#[test]
fn recordings_too_large_for_the_disk_are_refused_before_the_first_step() {
    let root = tempfile::tempdir().unwrap();
    let mut simulation = start(&network().episodes(4_000_000_000).trials(1000).record_state("out.v"), Engine::Cpu);
    let error = simulation.record_to(&OutputFolder::claim(root.path()).unwrap()).unwrap_err();
    assert!(error.to_string().contains("the disk of"), "{error}");
    assert_eq!(std::fs::read_dir(root.path()).unwrap().count(), 0);
}

#[test]
fn faults_in_recordings_name_their_list() {
    for (record, expected) in [
        ("spikes = [{ of = 'out', every = 2 }]", "record.spikes: it takes `neurons`, but not `every`"),
        ("state = [{ of = 'out.v', neurons = [1, 1] }]", "choose different neurons of `out.v`, from 0 to 2"),
        ("state = ['out[2:4].v']", "choose different neurons"),
        ("counts = ['out[:1]', 'out[1:]']", "would share a file"),
        ("rates = [{ of = 'out', window = 0.1 }]", "rounds to no step"),
        ("rates = [{ of = 'out', windw = 1 }]", "did you mean `window`?"),
    ] {
        let error = Project::new(&format!("dt = 1\nduration = 5\npopulations.out.size = 3\nrecord.{record}"))
            .run(&[])
            .unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
