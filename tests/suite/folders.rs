//! A run removes only what a run wrote, and only once it is sure to begin. Results show only their own arrays.

use std::collections::BTreeMap;
use std::fs;

use spikelet::{Engine, Model, OutputFolder, Results, Simulation};

use crate::support::{Project, start};

const MODEL: &str = "dt = 1\nduration = 20\npopulations.p = { size = 3, params.bias = 2 }\nrecord.state = ['p.v']";

fn model(project: &Project, changes: &[&str]) -> Model {
    Model::load_with(project.path("model.toml"), changes).unwrap()
}

/// As `spikelet run --out out --overwrite` begins.
fn begin(project: &Project, changes: &[&str]) -> spikelet::Result<(Simulation, OutputFolder)> {
    let (model, folder) = (model(project, changes), OutputFolder::overwrite(project.path("out"))?);
    let mut simulation = start(&model, Engine::Cpu).with_source(&model);
    simulation.record_to(&folder).map(|()| (simulation, folder))
}

fn overwrite(project: &Project, changes: &[&str]) -> Result<Results, String> {
    let finish = |(simulation, folder): (Simulation, OutputFolder)| {
        simulation.run().and_then(|results| results.save(&folder).map(|()| results))
    };
    begin(project, changes).and_then(finish).map_err(|error| error.to_string())
}

fn contents(project: &Project) -> BTreeMap<String, Vec<u8>> {
    let read = |file: fs::DirEntry| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap());
    fs::read_dir(project.path("out")).unwrap().map(Result::unwrap).map(read).collect()
}

#[test]
fn a_refused_run_leaves_the_folder_as_it_was() {
    let project = Project::new(MODEL);
    overwrite(&project, &[]).unwrap();
    let project = project.with("out/p.counts.npy", "mine");
    let before = contents(&project);
    for (changes, cause) in [
        (&["episodes=2000000000", "duration=1e6"][..], "the disk of"),
        (&["record.counts=['p']"], "p.counts.npy would be replaced, and no run wrote it"),
    ] {
        let error = overwrite(&project, changes).map(drop).unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(contents(&project), before);
    }
}

#[test]
fn a_users_files_stay_whatever_they_are_called() {
    let names = ["paper.draft", "notes.unsorted", "trials.csv", "report.html", "mine.npy", "old.predictions.csv"];
    for is_finished in [false, true] {
        let project = Project::new(MODEL);
        let (simulation, folder) = begin(&project, &["record.spikes=['p']"]).unwrap();
        if is_finished {
            simulation.run().unwrap().save(&folder).unwrap();
        } else {
            drop(simulation);
        }
        drop(folder);
        let project = names.iter().fold(project, |project, name| project.with(&format!("out/{name}"), "mine"));
        overwrite(&project, &[]).unwrap();
        let (mine, ours): (BTreeMap<_, _>, _) = contents(&project).into_iter().partition(|(_, text)| text == b"mine");
        assert_eq!(mine.len(), names.len());
        assert_eq!(Vec::from_iter(ours.keys()), ["model.toml", "p.v.npy", "summary.json"]);
    }
}

#[test]
fn a_folder_with_only_a_draft_of_the_users_is_not_empty() {
    let project = Project::new(MODEL);
    fs::create_dir(project.path("out")).unwrap();
    let project = project.with("out/paper.draft", "mine");
    assert!(OutputFolder::claim(project.path("out")).unwrap_err().to_string().contains("is not empty"));
    assert_eq!(contents(&project), BTreeMap::from([("paper.draft".into(), b"mine".into())]));
}

#[test]
fn results_refuse_the_arrays_of_a_later_run_in_their_folder() {
    let project = Project::new(MODEL);
    let (first, loaded) = (overwrite(&project, &[]).unwrap(), Results::load(project.path("out")).unwrap());
    assert!(first.in_memory().is_ok() && loaded.in_memory().is_ok());
    assert!(overwrite(&project, &["populations.p.params.bias=3"]).unwrap().in_memory().is_ok());
    for stale in [first, loaded] {
        let copied = stale.save(&OutputFolder::claim(project.path("copy")).unwrap());
        for error in [stale.recording("p.v").map(drop), stale.in_memory().map(drop), copied] {
            assert!(error.unwrap_err().to_string().contains("it may be another run's"));
        }
    }
}

/// More than the 1,024 files that a process may usually have open.
#[test]
fn a_long_chain_is_recorded_whole_and_its_first_silent_link_is_blamed() {
    const LENGTH: usize = 1200;
    let link = |k: usize| {
        let (from, weight) = (if k == 0 { "x".into() } else { format!("p{}", k - 1) }, if k == 3 { 0.01 } else { 2.0 });
        format!("populations.p{k}.size = 1\nprojections.c{k} = {{ from = '{from}', to = 'p{k}', weight = {weight} }}\n")
    };
    let names = Vec::from_iter((0..LENGTH).map(|k| format!("p{k}")));
    let links = String::from_iter((0..LENGTH).map(link));
    let project = Project::new(&format!(
        "dt = 1\nduration = 50\ninputs.x = {{ size = 1, poisson = 100 }}\n{links}record.counts = {names:?}"
    ));
    let results = overwrite(&project, &[]).unwrap().in_memory().unwrap();
    for name in &names {
        let counts = &results.integers(&format!("{name}.counts")).unwrap().values;
        assert_eq!(u64::from(counts[0]), results.summary.spikes[name]);
    }
    let silent = results.summary.diagnosis.iter().filter(|finding| results.summary.spikes[&finding.subject] == 0);
    assert_eq!(Vec::from_iter(silent.map(|finding| &finding.key)), ["projections.c3.scale"]);
}
