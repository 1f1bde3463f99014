//! Damaged files cause no panic and no hang, and a damaged model that is accepted runs as on the reference engine.
//! The parsers have 64 MB to work in.

use std::collections::BTreeSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use npyz::Order;
use spikelet::{Engine, Error, Model, Simulation, fuzzing};

use crate::foreign_files::{npz, sparse};
use crate::random_model::Dice;
use crate::support::{npy, root};

const PIECES: [&[u8]; 24] = [
    b"\"",
    b"\n",
    b"\r",
    b",",
    b";",
    b"\t",
    b" ",
    b"-",
    b"0",
    b"9",
    b".",
    b"(",
    b")",
    b"[",
    b"]",
    b"#",
    b"\0",
    b"\xff",
    b"e30",
    b"nan",
    b"999999999",
    b"**",
    b"\xc2\xb5",
    b"\xff\xff\xff\x7f",
];

fn files_in(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|file| file.unwrap().path());
    let mut paths = Vec::from_iter(paths.filter(|path| path.to_string_lossy().ends_with(ending)));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// Tries what the fuzzer has found, and then mutations of the `seeds`. `SPIKELET_CORPUS` gets the seeds, for the fuzzer.
fn mutate(name: &str, mut parser: impl FnMut(&[u8]), seeds: Vec<Vec<u8>>, rounds: usize) {
    for (folder, index) in std::env::var("SPIKELET_CORPUS")
        .iter()
        .flat_map(|all| (0..seeds.len()).map(move |index| (format!("{all}/{name}"), index)))
    {
        fs::create_dir_all(&folder).and_then(|()| fs::write(format!("{folder}/{index}"), &seeds[index])).unwrap();
    }
    files_in("tests/fuzzed", &format!(".{name}")).iter().for_each(|find| parser(find));
    let mut dice = Dice::new(0);
    for _ in 0..rounds {
        let mut bytes = dice.pick(&seeds);
        for _ in 0..1 + dice.below(3) {
            let at = dice.below(bytes.len() + 1);
            let end = bytes.len().min(at + dice.pick(&[0, 0, 1, 1, 4, 1000]));
            let piece = if dice.chance(0.2) { vec![dice.below(256) as u8] } else { dice.pick(&PIECES).into() };
            bytes.splice(at..end, piece);
        }
        assert_no_panic(&mut parser, &bytes);
    }
}

fn assert_no_panic(parser: &mut impl FnMut(&[u8]), bytes: &[u8]) {
    assert!(catch_unwind(AssertUnwindSafe(|| parser(bytes))).is_ok(), "{}", bytes.escape_ascii());
}

/// Most mutations break the syntax. One of a digit rarely does, so it gets as far as the engines.
fn with_a_digit_changed(mut bytes: Vec<u8>, dice: &mut Dice) -> Vec<u8> {
    let digits = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at].is_ascii_digit()));
    let at = dice.pick(&digits);
    bytes.splice(at..=at, dice.pick(&["0", "1", "2", "7", "99", "-1", "0.001", "1e9", "1e-9"]).bytes());
    bytes
}

/// The bits of the potentials and weights after a model's first steps.
fn first_steps(model: &Model, engine: Engine) -> spikelet::Result<Vec<u32>> {
    let mut simulation = Simulation::new(model, &engine.into())?;
    simulation.advance(simulation.remaining_steps().min(20))?;
    let mut numbers = Vec::new();
    for name in model.populations.keys() {
        // A model of the user's own need not have a `v`.
        numbers.extend(simulation.state(&format!("{name}.v")).unwrap_or_default());
    }
    for name in model.projections.keys() {
        numbers.extend(simulation.weights(name)?);
    }
    Ok(numbers.into_iter().map(f32::to_bits).collect())
}

/// Larger models are only planned, since the reference engine is slow.
const MOST_NEURONS: usize = 500;

/// Runs the mutations that `plan` accepts, and returns how many different ones ran without an error.
fn mutate_and_run(name: &str, plan: fn(&[u8]) -> Option<Model>, seeds: Vec<Vec<u8>>, rounds: usize) -> usize {
    let (mut ran, mut seen) = (0, BTreeSet::new());
    let mut run = |bytes: &[u8]| {
        let Some(model) = plan(bytes) else { return };
        let neurons: usize = model.populations.values().map(|population| population.size as usize).sum();
        // Many mutations change only a comment.
        if neurons * model.total_trials() > MOST_NEURONS || !seen.insert(toml::to_string(&model).unwrap()) {
            return;
        }
        match (first_steps(&model, Engine::Reference), first_steps(&model, Engine::Cpu)) {
            (Ok(expected), Ok(found)) => {
                assert!(expected == found, "the engines differ");
                ran += 1;
            }
            (Err(Error::Diverged(expected)), Err(Error::Diverged(found))) => assert_eq!(expected, found),
            (expected, found) => panic!("{:?} against {:?}", expected.err(), found.err()),
        }
    };
    let mut dice = Dice::new(1);
    for _ in 0..rounds / 4 {
        assert_no_panic(&mut run, &with_a_digit_changed(dice.pick(&seeds), &mut dice));
    }
    mutate(name, run, seeds, rounds);
    ran
}

#[test]
fn mutated_equations() {
    let seeds = [
        "(-v + a * exp((v - 1) / 2) - w) / 10",
        "dv/dt = max(v, w) ** 2 - abs(a)",
        "v += 0.5 * (w > 1 and v <= a)",
        "1e-3 / (1 + sqrt(v))",
    ];
    let ran = mutate_and_run("equation", fuzzing::equation, seeds.map(Vec::from).into(), 5000);
    assert!(ran >= 30, "only {ran} ran");
}

#[test]
fn mutated_model_files() {
    let small = files_in("examples", ".toml").into_iter().filter(|text| text.len() < 2000);
    let cases = ["core", "learning", "networks"]
        .iter()
        .flat_map(|kind| fs::read_dir(root().join("tests/cases").join(kind)).unwrap());
    let mut seeds =
        Vec::from_iter(small.chain(cases.map(|case| fs::read(case.unwrap().path().join("model.toml")).unwrap())));
    seeds.sort();
    let ran = mutate_and_run("model_file", fuzzing::model_file, seeds, 5000);
    assert!(ran >= 50, "only {ran} ran");
}

#[test]
fn mutated_data_files() {
    let tables = [
        "\u{feff}Title;;\r\nNeuron;Time (s);sample\r\nc2;1,5;0\r\n",
        "# sender time_ms\n1\t0.5\n",
        ",pre,post,weight,delay\n0,1,2,0.5,3\n",
        "x,y,p,t\n1,2,-1,300\n",
        "0.5 1\n2 3\n",
    ];
    let (array, column) = (npy(&[2, 4], Order::Fortran, &[1i16; 8]), npy(&[2], Order::C, &[1.0f32, 2.0]));
    let idx = vec![0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 2, 0, 255, 51, 255];
    let binary = [
        npz(&[("time", column.clone()), ("neuron", column)]),
        array,
        idx,
        sparse("csr", [3, 2]),
        sparse("coo", [3, 2]),
    ];
    mutate("data_file", fuzzing::data_file, tables.map(Vec::from).into_iter().chain(binary).collect(), 20_000);
}

#[test]
fn mutated_checkpoints() {
    mutate("checkpoint", fuzzing::checkpoint, files_in("tests/saved/1/unfinished", ".bin"), 20_000);
}
