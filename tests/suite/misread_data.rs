//! Files that are easy to misread give their true contents, or an error that names the cause.

use npyz::Order;
use spikelet::Results;

use crate::files::gzip;
use crate::foreign_files::{list, npz, raw_npy};
use crate::support::{Project, assert_refused, npy};

/// Each neuron fires in the step in which its channel does.
fn relay(size: u32, keys: &str) -> Project {
    Project::new(&format!(
        "dt = 1\nduration = 2000\ninputs.x = {{ size = {size}, {keys} }}\nrecord.spikes = ['out']
        populations.out = {{ size = {size}, model = 'if' }}
        projections.p = {{ from = 'x', to = 'out', connect = 'one_to_one', weight = 2 }}"
    ))
}

fn table(size: u32, keys: &str, file: impl AsRef<[u8]>) -> Result<Results, String> {
    relay(size, &format!("spikes = 'file'{keys}")).with("file", file).run(&[])
}

/// The step and the channel of each spike.
fn played(results: Result<Results, String>) -> Vec<[u32; 2]> {
    results.unwrap().integers("out.spikes").unwrap().values.chunks(4).map(|row| [row[2], row[3]]).collect()
}

#[test]
fn one_column_holds_the_times_of_one_channel() {
    let (times, us) = ("# one cell\n2000\n5500\n11000\n", ", time_unit = 'us'");
    for (file, keys) in [
        (times.into(), us),
        (times.into(), ", time_unit = 'us', columns = ['time']"),
        (b"time\n2\n5.5\n11\n".to_vec(), ""),
        (b"Cell A\nTime (s)\n0.002\n0.0055\n0.011\n".to_vec(), ""),
        (list(&[2000, 5500, 11000]), us),
    ] {
        assert_eq!(played(table(1, keys, file)), [[2, 0], [5, 0], [11, 0]], "{keys}");
    }
    assert_refused(table(1, "", times), "time_unit");
    assert_refused(table(2, us, times), "no header names the columns");
}

#[test]
fn no_row_of_a_table_without_a_header_is_passed_over() {
    for (file, message) in [
        ("2\n5\n", "file:1: column 2 is empty"),
        ("2\n5,0\n", "file:1: column 2 is empty"),
        ("NA,NA\n5,0\n", "file:1: \"NA\" in column 1"),
        ("2|0\n5|0\n", "file:1"),
        ("0,1\n5.0,0\n7.5,0\n", "file:1: this row could be data or the columns' numbers"),
        ("t=2|n=0\nt=5|n=0\n", "no row holds a number"),
    ] {
        assert_refused(table(1, ", time_unit = 'ms', columns = ['time', 'neuron']", file), message);
    }
}

#[test]
fn a_comma_between_tabs_is_a_decimal_mark_only_where_it_cannot_group_thousands() {
    assert_refused(table(1, "", "time\tneuron\n950\t0\n\"1,200\"\t0\n1,850\t0\n"), "file:3: the comma in \"1,200\"");
    assert_eq!(played(table(1, "", "time\tneuron\n950,5\t0\n1,200\t0\n")), [[1, 0], [950, 0]]);
}

#[test]
fn files_that_were_joined_keep_all_their_rows() {
    let head = "# NEST version: 3.10.0\nsender\ttime_ms\n";
    let file = format!("{head}{head}1\t3.100\n{head}2\t11.900\n");
    assert_eq!(played(table(2, ", first_id = 1", file)), [[3, 0], [11, 1]]);
}

#[test]
fn a_first_row_of_faulty_numbers_is_not_taken_for_a_header() {
    let run = |file: &str| relay(1, "features = 'file', range = 'auto', code = 'direct'").with("file", file).run(&[]);
    for file in ["\u{2212}1.5\n3.5\n5.5\n", "height\n\u{2013}1.5\n3.5\n5.5\n"] {
        assert_eq!(run(file).unwrap().summary.legend.ranges["x"], [[-1.5, 5.5]]);
    }
    for first in ["<0.1", "1\u{a0}200", "5%", "5mV", "n/a", "-"] {
        assert_refused(run(&format!("{first}\n3.5\n5.5\n")), "file:1: this row could be headings or data");
        assert_refused(run(&format!("height\n{first}\n3.5\n5.5\n")), "file:2");
    }
}

#[test]
fn a_row_of_tabs_is_a_row_of_missing_values() {
    let project = relay(2, "features = 'file', code = 'direct'").with("file", "a\tb\n1\t1\n\t\n3\t3\n");
    assert_refused(project.run(&[]), "file:3: this empty row");
}

#[test]
fn a_recording_with_no_header_is_not_taken_for_a_note() {
    let project = relay(32, "events = '.', sensor = [4, 4], time_unit = 'ms'")
        .with("a.txt", "x y p t\n1 1 1 1\n")
        .with("notes.txt", "Recorded in 2019\n");
    assert_eq!(played(project.run(&[])), [[1, 11]]);
    assert_refused(project.with("b.txt", "1 1 1 2\n").run(&[]), "b.txt");
}

#[test]
fn times_that_were_rounded_to_f32_keep_their_steps() {
    let steps = Vec::from_iter((0..200_000u32).step_by(997));
    let singles = |dt: f64| Vec::from_iter(steps.iter().map(|step| (f64::from(*step) * dt) as f32));
    let widened = Vec::from_iter(singles(0.1).into_iter().map(f64::from));
    for (file, unit) in [(list(&singles(0.1)), "ms"), (list(&singles(1e-4)), "s"), (list(&widened), "ms")] {
        let project = relay(1, &format!("spikes = 'file', time_unit = '{unit}'")).with("file", file);
        assert!(played(project.run(&["dt=0.1", "duration=20000"])).iter().map(|spike| &spike[0]).eq(&steps), "{unit}");
    }
    let late = relay(1, "spikes = 'file', time_unit = 'ms'").with("file", list(&[2_000_000.3f32]));
    assert_refused(late.run(&["dt=0.1", "duration=3e6"]), "32-bit floats");
}

fn camera(name: &str, file: impl AsRef<[u8]>) -> Result<Results, String> {
    relay(8, &format!("events = '{name}', sensor = [2, 2], time_unit = 'us'")).with(name, file).run(&[])
}

#[test]
fn events_keep_their_microseconds_in_every_kind_of_file() {
    let text = "x,y,p,t\n1,0,0,1999\n0,1,1,1999999\n";
    let columns = [("x", [1, 0]), ("y", [0, 1]), ("p", [0, 1]), ("t", [1999, 1_999_999])];
    let packed = [1, 0, 0, 0x07, 0xcf, 0, 1, 0x80 | 0x1e, 0x84, 0x7f];
    for (name, file) in [
        ("e.csv", text.into()),
        ("e.csv.gz", gzip(text.as_bytes())),
        ("e.npz", npz(&columns.map(|(name, column)| (name, list(&column))))),
        ("e.npy", npy(&[2, 4], Order::C, &[1f32, 0.0, 0.0, 1999.0, 0.0, 1.0, 1.0, 1_999_999.0])),
        ("e.bin.gz", gzip(&packed)),
    ] {
        assert_eq!(played(camera(name, file)), [[1, 2], [1999, 5]], "{name}");
    }
    assert_refused(camera("e.csv", "x,y,p,t,sample\n0,0,0,1,0\n0,0,0,1,1\n"), "\"sample\" would be ignored");
}

#[test]
fn an_overflow_record_of_n_mnist_delays_the_events_after_it() {
    let records = [[1, 0, 0, 3, 232], [0, 240, 0, 0, 0], [1, 1, 0, 1, 244]];
    assert_eq!(played(camera("e.bin", records.concat())), [[1, 2], [8, 6]]);
    assert_refused(camera("e.bin", [records[1], [2, 0, 0, 0, 0]].concat()), "e.bin[1]");
}

fn classify(files: &[(&str, &[u8])]) -> Result<Results, String> {
    let mut project = relay(8, "events = 'set', sensor = [2, 2], time_unit = 'us'");
    for (name, contents) in files {
        std::fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
        project = project.with(name, contents);
    }
    project.run(&["readout={ population = 'out', labels = 'set' }", "phases=[{ name = 'a', readout = 'label' }]"])
}

#[test]
fn a_folder_gives_all_its_recordings_and_its_subfolders_name_the_classes() {
    let (event, text) = (&[0u8; 5][..], &b"x y p t\n1 0 0 5\n"[..]);
    let usual = [("set/kite/a.bin", event), ("set/cup/a.txt", text), ("set/cup/notes.txt", b"One cup")];
    let with = |name, contents| classify(&[&usual[..], &[(name, contents)]].concat());
    let results = with("set/cup/.ipynb_checkpoints/a.csv", text).unwrap();
    assert_eq!(results.summary.legend.classes, ["cup", "kite"]);
    assert_eq!(results.summary.phases[0].episodes, 2);
    assert_eq!(played(Ok(results)), [[0, 2], [0, 0]]);
    assert_refused(with("set/cup/b.aedat", b"#!AER-DAT2.0\r\n"), "AEDAT");
    assert_refused(with("set/stray.bin", event), "stray.bin: its class is not known");
}

#[test]
fn a_list_of_labels_needs_recordings_whose_order_is_plain() {
    let run = |names: [&str; 2]| {
        let project = relay(8, "events = 'set', sensor = [2, 2]").with("labels", "0\n1\n");
        std::fs::create_dir(project.path("set")).unwrap();
        let project = names.into_iter().fold(project, |project, name| project.with(name, [0; 5]));
        project
            .run(&["readout={ population = 'out', labels = 'labels' }", "phases=[{ name = 'a', readout = 'label' }]"])
    };
    assert_refused(run(["set/9.bin", "set/10.bin"]), "pad the numbers");
    run(["set/09.bin", "set/10.bin"]).unwrap();
}

#[test]
fn the_tables_of_later_phases_keep_each_channel_in_its_place() {
    let run = |keys: &str, own: &str, other: &str| {
        let phases = "phases=[{ name = 'a' }, { name = 'b', data.x = 'other' }]";
        relay(2, keys).with("own", own).with("other", other).run(&[phases, "duration=2"])
    };
    let (own, swapped) = ("a,b\n1,0\n0,0\n", "b,a\n0,0\n0,1\n");
    assert_eq!(played(run("raster = 'own'", own, swapped)), [[0, 0], [1, 0]]);
    assert_eq!(played(run("values = 'own'", own, swapped)), [[0, 0], [1, 0]]);
    assert_refused(run("features = 'own', code = 'direct', columns = ['b', 'a']", own, "1,0\n"), "no headings");
    let (own, other) = ("time,neuron\n0,a\n1,b\n", "time,neuron\n0,b\n1,c\n");
    assert_refused(run("spikes = 'own'", own, other), "the channel \"b\" would play in the place of \"a\"");
    assert_refused(run("spikes = 'own', channels = ['a', 'a']", own, own), "twice");
}

#[test]
fn labels_that_only_look_different_are_refused() {
    let run = |labels: &str| {
        let project = relay(1, "features = 'file', code = 'direct'").with("file", "0.5\n0.5\n0.5\n");
        let readout = "readout={ population = 'out', labels = 'labels#kind' }";
        project.with("labels", labels).run(&[readout, "phases=[{ name = 'a', readout = 'label' }]"])
    };
    for other in ["Caf\u{e9} noir", "caf\u{e9}  noir", "caf\u{e9}\u{a0}noir", "cafe\u{301} noir"] {
        assert_refused(run(&format!("kind\ncaf\u{e9} noir\ntea\n{other}\n")), "labels:4: the labels");
    }
    assert_eq!(run("kind\ncaf\u{e9}\ntea\ncafe\n").unwrap().summary.legend.classes.len(), 3);
}

#[test]
fn neurons_may_have_names_in_an_array() {
    let names = Vec::from_iter("ba".chars().flat_map(|c| u32::from(c).to_le_bytes()));
    let file = npz(&[("time", list(&[2.0, 600.0])), ("neuron", raw_npy("<U1", "(2,)", &names))]);
    assert_eq!(played(table(2, ", channels = ['a', 'b']", file)), [[2, 1], [600, 0]]);
}

#[test]
fn a_sparse_mask_leaves_the_weights_to_the_projection() {
    let mask = npz(&[
        ("row", list(&[0, 0, 1])),
        ("col", list(&[0, 2, 1])),
        ("format", raw_npy("|S3", "()", b"coo")),
        ("shape", list(&[2, 3])),
        ("data", raw_npy("|b1", "(3,)", &[1, 0, 1])),
    ]);
    let projection = "projections.p={ from = 'x', to = 'out', connect.file = 'mask', weight = 0.25 }";
    let project = relay(2, "poisson = 0").with("mask", mask);
    let results = project.run(&[projection, "populations.out.size=3", "record.weights=['p']"]).unwrap();
    assert_eq!(results.floats("p.weights").unwrap().values, [0.25; 2]);
    assert_eq!(results.integers("p.edges").unwrap().values, [0, 0, 1, 1]);
}

#[test]
fn foreign_formats_are_named_with_a_way_to_load_them() {
    for (file, format, reader) in [
        (&b"\x89HDF\r\n\x1a\n\0\0"[..], "HDF5", "h5py"),
        (b"PAR1\x15\x04PAR1", "Parquet", "read_parquet"),
        (b"MATLAB 5.0 MAT-file, Platform: posix", "MATLAB", "loadmat"),
        (b"\x80\x04\x95\x05\0\0", "pickle", "pickle.load"),
        (b"[\n 1,\n 2\n]\n", "JSON", "json.load"),
        (b"{\"time\": 1}\n{\"time\": 2}\n", "JSON", "json.load"),
        (b"#!AER-DAT3.1\r\n", "AEDAT", "tonic"),
    ] {
        let as_values = relay(1, "values = 'file'").with("file", gzip(file)).run(&[]);
        for error in [table(1, "", file), camera("file", file), as_values].map(Result::unwrap_err) {
            assert!(error.contains(format) && error.contains(reader), "{error}");
        }
    }
}

#[test]
fn an_error_quotes_a_long_id_as_the_file_has_it() {
    const ID: u64 = 720_575_940_621_039_145;
    let wire = |file: Vec<u8>| {
        let edges = "projections.p={ from = 'x', to = 'out', connect.file = 'file', weight = 1 }";
        relay(2, "poisson = 0").with("file", file).run(&[edges])
    };
    for results in [
        table(2, "", format!("time,neuron\n1,0\n2,{ID}\n")),
        table(2, "", npz(&[("neuron", list(&[0, ID])), ("time", list(&[1.0, 2.0]))])),
        wire(format!("post,pre\n{},{ID}\n", ID + 1).into()),
        wire(npy(&[2, 2], Order::Fortran, &[0, 1, ID as i64, ID as i64 + 1])),
    ] {
        assert_refused(results, &format!("is {ID}, which is too large"));
    }
}
