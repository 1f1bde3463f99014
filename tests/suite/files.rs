//! Data files as people save them.

use std::io::Write;

use npyz::Order;

use crate::random_model::Dice;
use crate::support::{Project, npy};

const MODEL: &str = "dt = 0.5\nduration = 5\nrecord = { state = ['out.v'], weights = ['all'] }
inputs.x = { size = 3, spikes = 'spikes' }\npopulations.out.size = 2
projections.all = { from = 'x', to = 'out', weight.file = 'weights' }";
const SPIKES: &str = "sample,time,neuron\n0,1.5,2\n1,0,0\n0,3,1\n";
const WEIGHTS: &str = "0.5,0.25\n1,2\n3,0.125\n";
const AS_IMAGES: &str = "inputs.x={size=3,images='spikes',max_rate=3000}";

fn project(spikes: impl AsRef<[u8]>, weights: impl AsRef<[u8]>) -> Project {
    Project::new(MODEL).with("spikes", spikes).with("weights", weights)
}

fn digest(project: &Project, overrides: &[&str]) -> String {
    project.run(overrides).unwrap().summary.digest
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn idx() -> Vec<u8> {
    vec![0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 3, 0, 255, 51, 255, 0, 102]
}

#[test]
fn spike_tables_read_alike_however_they_were_saved() {
    let expected = digest(&project(SPIKES, WEIGHTS), &[]);
    for table in [
        "\u{feff}Sample,Time,Neuron\r\n0,1.5,2\r\n\r\n1,0,0\r\n0,3,1\r\n,,\r\n",
        "Recording of Monday;;\nneuron;time;sample;remark\n2;1,5;0;late\n0;0;1;\n1;3;0\n",
        ",sample,time,neuron\n0,0.0,1.5,2.0\n1,1.0,0.0,0.0\n2,0.0,3.0,1.0",
        "# made by hand\nsample\ttime\tneuron\n0\t1.5\t2\n1\t0\t0\n0\t3\t1\n",
        "\"sample\"  \"time\"  \"neuron\"\n 0  1.5e0  2\n 1  0  0\n 0  3  1\n",
    ] {
        assert_eq!(digest(&project(table, WEIGHTS), &[]), expected, "{table:?}");
    }
    let windows = format!("\u{feff}{}", MODEL.replace('\n', "\r\n"));
    assert_eq!(digest(&project(gzip(SPIKES.as_bytes()), WEIGHTS).with("model.toml", windows), &[]), expected);
}

#[test]
fn matrices_read_alike_however_they_were_saved() {
    let (by_row, by_column) = ([0.5f32, 0.25, 1.0, 2.0, 3.0, 0.125], [0.5f64, 1.0, 3.0, 0.25, 2.0, 0.125]);
    for (file, overrides) in [
        (WEIGHTS.into(), &[][..]),
        ("a;b\r\n0,5;0,25\r\n1;2\r\n3;0,125\r\n".into(), &[]),
        (",0,1\n0,0.5,0.25\n1,1.0,2.0\n2,3.0,0.125\n".into(), &[]),
        ("0.5 1 3\n0.25 2 0.125\n".into(), &["projections.all.rows=post"]),
        (npy(&[3, 2], Order::C, &by_row), &[]),
        (npy(&[6], Order::C, &by_row), &[]),
        (npy(&[3, 2], Order::Fortran, &by_column), &[]),
    ] {
        let results = project(SPIKES, &file).run(overrides).unwrap();
        assert_eq!(results.floats("all.weights").unwrap().values, by_row, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn images_read_alike_from_idx_and_npy() {
    let expected = digest(&project(idx(), WEIGHTS), &[AS_IMAGES]);
    for file in [
        gzip(&idx()),
        npy(&[2, 3], Order::C, &[0u8, 255, 51, 255, 0, 102]),
        npy(&[2, 1, 3], Order::Fortran, &[0i64, 255, 255, 0, 51, 102]),
        npy(&[2, 3], Order::C, &[0.0, 1.0, 0.2, 1.0, 0.0, 0.4]),
    ] {
        assert_eq!(digest(&project(file, WEIGHTS), &[AS_IMAGES]), expected);
    }
    assert_ne!(digest(&project(npy(&[2, 3], Order::C, &[255u8; 6]), WEIGHTS), &[AS_IMAGES]), expected);
}

#[test]
fn a_bad_row_is_named_with_its_cause() {
    for (spikes, weights, expected) in [
        ("time,neuron\n1,0\n\n5,0\n", WEIGHTS, "spikes:4: the spike at 5 ms is outside the episode"),
        ("time,neuron\r\n1,0\r\n1,3\r\n", WEIGHTS, "spikes:3: neuron 3 is out of range"),
        ("time,neuron\n1,0.5\n", WEIGHTS, "spikes:2: the neuron is 0.5; it must be a whole number"),
        ("time,neuron\nnan,0\n", WEIGHTS, "spikes:2: the time is not a number"),
        ("time,neuron\n1,5,0\n", WEIGHTS, "spikes:2: there are 3 cells here, but 2 on line 1"),
        ("time,neuron,samples\n1,0,0\n", WEIGHTS, "is the column \"samples\" the `sample`?"),
        ("time,neuron,Time\n1,0,0\n", WEIGHTS, "spikes:1: there are two columns \"Time\""),
        ("time;neuron\n1.000;0\n2.500;1\n", WEIGHTS, "spikes:2: the point in \"1.000\" could mark decimals or"),
        ("1,0\n", WEIGHTS, "spikes: no header names the columns"),
        (SPIKES, "0.5,0.25\n1,x\n3,1\n", "weights:2: \"x\" in column 2 is not a number"),
        (SPIKES, "0.5,0.25\n1\n3,1\n", "weights:2: column 2 is empty"),
        (SPIKES, "0.5,0.25\n1,1\ninf,1\n", "weights:3: inf is not a number between"),
        ("time,neuron\n1,0\n#VALUE!,0\n", WEIGHTS, "spikes:3: \"#VALUE!\" in column 1 is not a number"),
        (SPIKES, "1,2,3\n4,5,6\n", "the rows seem to be targets"),
    ] {
        let error = project(spikes, weights).run(&[]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let square = project(SPIKES, "1,2,3\n4,5,6\n7,8,9\n").run(&["populations.out.size=3"]).unwrap_err();
    assert!(square.contains("the matrix is square"), "{square}");
    let short = project("1,2,3\n", WEIGHTS).run(&["inputs.x={size=3,values='spikes'}"]).unwrap_err();
    assert!(short.contains("there are 1 rows of values, but an episode needs 10"), "{short}");
    let huge = project([0, 0, 8, 2, 255, 255, 255, 255, 255, 255, 255, 255], WEIGHTS).run(&[AS_IMAGES]).unwrap_err();
    assert!(huge.contains("does not match the 0 bytes"), "{huge}");
}

#[test]
fn rows_that_could_shift_time_or_dim_an_image_are_not_guessed_at() {
    for (values, expected) in [
        ("0,1,2\n5,1e-05,7\n", "spikes:1: this row could be data or the columns' numbers"),
        ("1,2,3\n,,\n1,2,3\n", "spikes:2: this empty row could be missing values"),
        ("a,b,c\nNA,NA,NA\n1,2,3\n", "spikes:2: \"NA\" in column 1 is not a number"),
    ] {
        let error = project(values, WEIGHTS).run(&["inputs.x={size=3,values='spikes',interval=5}"]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let binary = project(npy(&[1, 3], Order::C, &[0i64, 1, 1]), WEIGHTS).run(&[AS_IMAGES]).unwrap_err();
    assert!(binary.contains("the pixels are all 0 or 1"), "{binary}");
    let ragged = project(SPIKES, "1,".repeat(200_000) + &"\n1".repeat(200_000) + ",1").run(&[]).unwrap_err();
    assert!(ragged.contains("weights:2: column 2 is empty"), "{ragged}");
}

#[test]
fn damaged_files_cause_no_panic() {
    let weights = npy(&[3, 2], Order::Fortran, &[0.5f32; 6]);
    let files = [
        ("model.toml", MODEL.into()),
        ("spikes", SPIKES.into()),
        ("weights", WEIGHTS.into()),
        ("weights", weights),
        ("spikes", idx()),
    ];
    let (mut dice, mut refused) = (Dice::new(0), 0);
    for _ in 0..3000 {
        let (name, mut bytes): (_, Vec<u8>) = dice.pick(&files);
        let overrides = if bytes == idx() { &[AS_IMAGES][..] } else { &[] };
        for _ in 0..1 + dice.below(3) {
            let at = dice.below(bytes.len());
            match dice.below(8) {
                0 => bytes.truncate(at + 1),
                1..=3 => bytes.insert(at, dice.pick(b"\"\n\r,;\t -09.(\0\xff")),
                _ => bytes[at] = dice.pick(b"\"\n\r,;\t -09.(\0\xff"),
            }
        }
        refused += usize::from(project(SPIKES, WEIGHTS).with(name, bytes).run(overrides).is_err());
    }
    assert!((1000..3000).contains(&refused), "{refused} were refused");
}
