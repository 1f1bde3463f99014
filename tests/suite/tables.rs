//! Tables with headings, and classes with names.

use spikelet::{OutputFolder, Results};

use crate::support::{Project, assert_refused};

/// Each neuron fires if its column is in the upper half of its range.
const MODEL: &str = "dt = 1\nduration = 5
inputs.x = { size = 2, features = 'train.csv', range = 'auto', code = 'latency', cutoff = 0.5 }
populations.out.size = 2
projections.p = { from = 'x', to = 'out', connect = 'one_to_one', weight = 2 }
readout = { population = 'out', labels = 'train.csv#kind' }
phases = [{ name = 'label', frozen = true, readout = 'label' },
    { name = 'test', frozen = true, readout = 'test', data.x = 'test.csv', labels = 'test.csv#kind' }]";
const TRAIN: &str = "length,kind,width\n90,long one,1\n10,=wide,9\n80,long one,2\n20,=wide,8\n";
const TEST: &str = "length,kind,width\n15,=wide,7\n85,long one,3\n";

fn project(train: &str, test: &str) -> Project {
    Project::new(MODEL).with("train.csv", train).with("test.csv", test)
}

fn answers(results: Result<Results, String>, phase: &str) -> Vec<String> {
    let results = results.unwrap();
    let classes = &results.signed(&format!("{phase}.predictions")).unwrap().values;
    classes.iter().map(|class| results.summary.legend.classes[*class as usize].clone()).collect()
}

#[test]
fn columns_are_matched_by_heading_and_classes_by_name() {
    for test in [
        TEST,
        "WIDTH,Kind,length\n7,=wide,15\n3,long one,85\n",
        ",note,width,length,kind\n0,\"a, b\",7,15,=wide\n1,,3,85,long one\n",
        "\u{feff}kind;length;width\r\n=wide;15,5;7\r\nlong one;85;3\r\n",
    ] {
        let results = project(TRAIN, test).run(&[]);
        assert_eq!(results.as_ref().unwrap().summary.accuracy, Some(1.0), "{test}");
        assert_eq!(answers(results, "test"), ["=wide", "long one"], "{test}");
    }
    assert_eq!(answers(project(&TRAIN.replace("kind", "KIND"), TEST).run(&[]), "test"), ["=wide", "long one"]);
    let with_ids = project(&TRAIN.replace('\n', ",id\n"), TEST);
    assert_refused(with_ids.run(&[]), "`columns`");
    assert_eq!(answers(with_ids.run(&["inputs.x.columns=['width', 'length']"]), "test"), ["=wide", "long one"]);
    let listed = project(TRAIN, TEST).with("kinds.txt", "=wide\nlong one\n");
    assert_eq!(listed.run(&["phases.test.labels=kinds.txt"]).unwrap().summary.accuracy, Some(1.0));
    let oddly_named = listed.with("kinds#width", "=wide\nlong one\n");
    assert_eq!(oddly_named.run(&["phases.test.labels=kinds#width"]).unwrap().summary.accuracy, Some(1.0));
}

#[test]
fn a_loaded_run_brings_its_columns_ranges_and_names() {
    // By their own extremes, the first of these would be wide.
    let project = project(TRAIN, TEST).with("new.csv", "width,length\n3,70\n2,95\n");
    let save = |results: &Results, name| results.save(&OutputFolder::claim(project.path(name)).unwrap()).unwrap();
    save(&project.run(&[]).unwrap(), "trained");
    let applied = project.run(&[
        "load=trained",
        "inputs.x.features=new.csv",
        "phases=[{ name = 'new', frozen = true, readout = 'predict' }]",
    ]);
    assert_eq!(answers(applied, "new"), ["long one", "long one"]);
    let table = std::fs::read_to_string(project.path("trained/test.predictions.csv")).unwrap();
    let (renamed, predict) = (MODEL.replace("inputs.x", "inputs.y").replace("'x'", "'y'"), "readout = 'predict'");
    let project = project.with("model.toml", renamed);
    let apply = |keys: &str, columns: &[&str]| {
        let phases = format!("phases=[{{ name = 'new', frozen = true, {keys} }}]");
        project.run(&[&["load=trained", "inputs.y.features=new.csv", &phases], columns].concat())
    };
    assert_eq!(answers(apply(predict, &[]), "new"), ["long one", "long one"]);
    assert_refused(apply(predict, &["inputs.y.columns=['width', 'length']"]), "in another place");
    assert_refused(apply(predict, &["inputs.y.columns=['length', 'kind']"]), "holds the labels");
    assert_refused(apply(&format!("{predict}, order = 'shuffled'"), &[]), "could not be matched");
    assert_eq!(table, "trial,episode,class\n0,0,'=wide\n0,1,long one\n");
}

#[test]
fn tables_that_do_not_match_are_refused_with_the_reason() {
    for (test, message) in [
        ("length,kind,breadth\n15,=wide,7\n", "it lacks the column \"width\""),
        ("length,kind,width,width\n15,=wide,7,1\n", "two columns \"width\""),
        ("length,kind,width\n15,=wide,7\n85,long on,3\n", "test.csv:3"),
        ("length,kind,width\n15,NA,7\n", "test.csv:2"),
        ("length,kind,width\n15,0,7\n", "these labels are numbers"),
        ("kind,length,width\n#1,15,7\n=wide,15,7\n", "test.csv:2: this could be a row or a comment"),
        ("length,kind,width\n15,=wide,7\n15,nan,7\n", "a name or a missing value"),
        ("length,kinds,width\n15,=wide,7\n", "there is no column \"kind\""),
    ] {
        assert_refused(project(TRAIN, test).run(&[]), message);
    }
}

#[test]
fn a_fault_far_into_a_large_table_is_named_by_its_line() {
    let rows = "15,7\n\n# a comment\n".repeat(200_000);
    let project = project(TRAIN, &format!("length,width\n{rows}15,seven\n{rows}oops,7\n"));
    assert_refused(project.run(&[]), "test.csv:600002");
}

#[test]
fn any_kind_of_header_keeps_the_columns_apart() {
    let run = |own: &str, other: &str, labels: &str| {
        let project = project(&format!("{own}\n{}", "90,1\n10,9\n".repeat(5)), &format!("{other}\n7,15\n3,85\n"));
        (project.with("own", labels).with("other", "wide\nlong\n"))
            .run(&["readout.labels=own", "phases.test.labels=other"])
    };
    let labels = "long\nwide\n".repeat(5);
    for (own, other) in [("# a,b", "# b,a"), ("a,b,note", "b,a,note"), ("a,b\ncm,cm", "b,a"), ("A title\na,b", "b,a")] {
        assert_eq!(answers(run(own, other, &labels), "test"), ["wide", "long"], "{own}");
        assert_refused(run(own, &other.replace('a', "c"), &labels), "lacks the column \"a\"");
    }
    assert_refused(run("a,b", "b,a", &labels.replacen("long", "kind", 1)), "one label too few");

    let numbered = |new: &str| {
        (project(&TRAIN.replace("length", "400").replace("width", "410"), new))
            .run(&["phases.test={ name = 'test', frozen = true, readout = 'predict', data.x = 'test.csv' }"])
    };
    assert_eq!(answers(numbered("410.0,400.0\n7,15\n"), "test"), ["=wide"]);
    assert_refused(numbered("500,510\n7,15\n"), "headings are numbers");
}

#[test]
fn groups_take_the_names_in_their_order_and_need_as_many() {
    let project = project("long,kind,wide\n90,a,1\n10,b,9\n", "");
    let test = "phases=[{ name = 'test', frozen = true, readout = 'test' }]";
    let run = |labels: &str| project.run(&[test, "readout.classifier={ groups = 2 }", labels]);
    assert_eq!(answers(run("seed=0"), "test"), ["a", "b"]);
    std::fs::write(project.path("one.csv"), "kind\nb\nb\n").unwrap();
    assert_refused(run("readout.labels=one.csv#kind"), "2 groups for 1 classes");
}
