//! Damaged files cause no panic and no hang. The parsers have 64 MB to work in.

use std::fs;

use npyz::Order;
use spikelet::fuzzing;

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
fn mutate(name: &str, parser: fn(&[u8]), seeds: Vec<Vec<u8>>, rounds: usize) {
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
        assert!(std::panic::catch_unwind(|| parser(&bytes)).is_ok(), "{}", bytes.escape_ascii());
    }
}

#[test]
fn mutated_equations() {
    let seeds = [
        "(-v + a * exp((v - 1) / 2) - w) / 10",
        "dv/dt = max(v, w) ** 2 - abs(a)",
        "v += 0.5 * (w > 1 and v <= a)",
        "1e-3 / (1 + sqrt(v))",
    ];
    mutate("equation", fuzzing::equation, seeds.map(Vec::from).into(), 5000);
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
    mutate("model_file", fuzzing::model_file, seeds, 5000);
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
