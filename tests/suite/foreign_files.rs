//! Data files as other programs save them.

use std::io::{Cursor, Write};

use npyz::Order;
use spikelet::Results;

use crate::support::{Project, assert_refused, data_folder, npy};

/// Each neuron sums its channel's spikes.
fn counter(input: &str, size: u32, dt: f64, duration: f64) -> Project {
    Project::new(&format!(
        "dt = {dt}\nduration = {duration}\ninputs.x = {{ size = {size}, {input} }}
populations.out = {{ size = {size}, model = 'if', params.v_th = 1e9, keep = ['v'] }}
projections.p = {{ from = 'x', to = 'out', connect = 'one_to_one', weight = 1 }}"
    ))
}

fn counts(results: Result<Results, String>) -> Vec<f32> {
    results.unwrap().floats("out.v.final").unwrap().values.clone()
}

#[test]
fn the_tables_of_nest_auryn_and_an_electrode_array_load_once_the_keys_that_they_ask_for_are_added() {
    let Some(folder) = data_folder("spikes") else { return };
    let (unit, first_id) = (("time_unit", "'s'"), "first_id");
    let tables: [(_, _, _, &[_], _, _); 3] = [
        ("spike_recorder-7722-0.dat", 485, 1500.0, &[(first_id, "5392")] as &[_], 0, "5613"),
        ("oxford-target.ras", 200, 1900.0, &[("columns", "['time', 'neuron']"), unit, (first_id, "1")], 1, "64"),
        ("wong1993_p0.times", 39, 1.06e6, &[unit], 0, "c10"),
    ];
    for ((name, size, duration, keys, column, id), (neuron, total)) in
        tables.into_iter().zip([(221, 3189.0), (63, 10367.0), (9, 13336.0)])
    {
        let text = std::fs::read_to_string(folder.join(name)).unwrap();
        let (project, mut overrides) =
            (counter("spikes = 'file'", size, 5.0, duration).with("file", &text), Vec::new());
        let run = |overrides: &[String]| project.run(&Vec::from_iter(overrides.iter().map(String::as_str)));
        for (key, value) in keys {
            assert_refused(run(&overrides), key);
            overrides.push(format!("inputs.x.{key}={value}"));
        }
        let rows = text.lines().filter(|line| line.split([',', ' ', '\t']).nth(column) == Some(id)).count();
        let counts = counts(run(&overrides));
        assert_eq!((counts.iter().sum::<f32>(), counts[neuron]), (total, rows as f32), "{name}");
    }
}

#[test]
fn units_ids_and_names_are_stated_or_asked_for() {
    let run = |table: &str, keys: &str| {
        counter(&format!("spikes = 'file'{keys}"), 3, 1.0, 2000.0).with("file", table).run(&[])
    };
    let expected = run("time,neuron\n1500,2\n20,0\n30,2\n", "").unwrap().summary.digest;
    for (table, keys) in [
        ("Unit ID;Spike time (s)\n2;1,5\n0;0,02\n2;0,03\n", ""),
        ("# sender time_ms\n13 1500\n11 20\n13 30\n", ", first_id = 11"),
        ("1500000 2\n20000 0\n30000 2\n", ", columns = ['time', 'neuron'], time_unit = 'us'"),
        ("t,channel\n1500,left\n20,right\n30,left\n", ", time_unit = 'ms', channels = ['right', 'middle', 'left']"),
    ] {
        assert_eq!(run(table, keys).unwrap().summary.digest, expected, "{table}");
    }
    for (table, keys, message) in [
        ("t,id\n1,0\n", "", "time_unit"),
        ("time_s,id\n1,0\n", ", time_unit = 'ms'", "is not that of the column"),
        ("1,0\n2,1\n", "", "columns"),
        ("time,neuron\n10,1\n20,3\n", "", "first_id"),
        ("time,neuron\n10,1\n20,0\n", ", first_id = 1", "file:3"),
        ("time,neuron\n1,a\n2,b\n", "", "`channels`"),
        ("time,neuron\n1,a\n2,d\n", ", channels = ['a', 'b', 'c']", "file:3"),
        ("time,neuron\n0.021,0\n0.45,1\n0.83,1\n1.21,2\n1.7,0\n1.93,2\n", "", "seconds"),
    ] {
        assert_refused(run(table, keys), message);
    }
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn list<T: npyz::AutoSerialize + Copy>(values: &[T]) -> Vec<u8> {
    npy(&[values.len() as u64], Order::C, values)
}

pub fn raw_npy(kind: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

/// The rows [0, 0.5], [1, 0] and [0, 2], as SciPy saves them.
pub fn sparse(format: &str, shape: [i64; 2]) -> Vec<u8> {
    let (data, first, second) = match format {
        "csr" => ([0.5, 1.0, 2.0], ("indices", list(&[1, 0, 1])), ("indptr", list(&[0, 1, 2, 3]))),
        "csc" => ([1.0, 0.5, 2.0], ("indices", list(&[1, 0, 2])), ("indptr", list(&[0, 1, 3]))),
        _ => ([2.0, 1.0, 0.5], ("row", list(&[2, 1, 0])), ("col", list(&[1, 0, 1]))),
    };
    npz(&[
        first,
        second,
        ("format", raw_npy("|S3", "()", format.as_bytes())),
        ("shape", list(&shape)),
        ("data", list(&data)),
    ])
}

fn layer(file: Vec<u8>, overrides: &[&str]) -> Result<Results, String> {
    let model = "dt = 1\nduration = 5\ninputs.x = { size = 3, spikes = 'spikes' }
populations.out = { size = 2, model = 'if', params.v_th = 1e9, keep = ['v'] }
projections.p = { from = 'x', to = 'out', weight.file = 'w.npz' }";
    let spikes = npz(&[("neuron", list(&[0u8, 1, 1, 2])), ("time", list(&[0.0f32, 1.0, 2.0, 3.0]))]);
    Project::new(model).with("spikes", spikes).with("w.npz", file).run(overrides)
}

const AS_EDGES: &str = "projections.p={from='x',to='out',connect.file='w.npz'}";

#[test]
fn archives_sparse_matrices_and_half_floats_load() {
    let dense = npy(&[3, 2], Order::Fortran, &[0.0, 1.0, 0.0, 0.5, 0.0, 2.0]);
    let halves = raw_npy(">f2", "(3, 2)", &[0, 0, 0x38, 0, 0x3c, 0, 0, 0, 0, 0, 0x40, 0]);
    let two = npz(&[("bias", list(&[1.0])), ("w", dense.clone())]);
    assert_eq!(counts(layer(two.clone(), &["projections.p.weight.file='w.npz#w'"])), [2.0, 2.5]);
    assert_refused(layer(two, &[]), "it holds `bias`, `w`; choose one");
    for file in [npz(&[("arr_0", dense)]), halves] {
        assert_eq!(counts(layer(file, &[])), [2.0, 2.5]);
    }
    for (format, overrides) in
        ["csr", "csc", "coo"].into_iter().flat_map(|format| [(format, &[][..]), (format, &[AS_EDGES])])
    {
        assert_eq!(counts(layer(sparse(format, [3, 2]), overrides)), [2.0, 2.5], "{format} {overrides:?}");
    }
    assert_refused(layer(sparse("coo", [3, 4]), &[AS_EDGES]), "the matrix is 3 by 4");
}

#[test]
fn a_small_file_that_claims_a_huge_array_is_refused() {
    assert_refused(layer(raw_npy("<f8", "(3000000000, 2000000000)", &[0; 48]), &[]), "w.npz");
    assert_refused(layer(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".into(), &[]), "the NPY header is cut short");
    assert_refused(layer([0, 0, 8, 2].into_iter().chain([0x7f; 14]).collect(), &[]), "w.npz");
    assert_refused(layer(sparse("coo", [3_000_000_000, 2_000_000_000]), &[]), "too large");
}
