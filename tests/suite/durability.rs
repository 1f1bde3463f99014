//! Runs that are killed, stopped, or meet a fault.

#![cfg(all(feature = "cli", target_os = "linux"))]

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use spikelet::model::{Population, Projection};
use spikelet::{Engine, Model, OutputFolder, Results, Simulation};

use crate::random_model::Dice;
use crate::support::{Project, assert_refused, difference, engines, has_gpu, root, run, spikes_at};

/// With `--checkpoint 0`, there is a checkpoint at each sample of its weights.
const START: &str = "run model.toml --engine cpu --checkpoint 0 --out out";

fn project() -> Project {
    let read = |name: &&str| std::fs::read(root().join("tests/saved/1").join(name)).unwrap();
    ["model.toml", "spikes.csv", "labels.csv"]
        .iter()
        .fold(Project::new(""), |project, name| project.with(name, read(name)))
}

/// `limits` is a line of the shell.
fn start_with(project: &Project, limits: &str, arguments: &str) -> Child {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{limits}\nexec \"$0\" {arguments}"), env!("CARGO_BIN_EXE_spikelet")]);
    command.current_dir(project.path("")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn start(project: &Project, arguments: &str) -> Child {
    start_with(project, "", arguments)
}

#[track_caller]
fn succeeds(child: Child) {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[track_caller]
fn fails(child: Child, message: &str) {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
}

fn checkpoint(project: &Project) -> Option<Vec<u8>> {
    std::fs::read(project.path("out/checkpoint.bin")).ok()
}

fn wait_until(child: &mut Child, is_ready: impl Fn() -> bool) {
    while !is_ready() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

/// A run that was killed in the middle of an episode, as version 1 of the format has it.
fn interrupted() -> Project {
    let project = project();
    std::fs::create_dir(project.path("out")).unwrap();
    for file in std::fs::read_dir(root().join("tests/saved/1/unfinished")).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), project.path("out").join(file.file_name())).unwrap();
    }
    project
}

/// Every file, but for what tells of the engine, the clock and the folder.
fn contents(project: &Project) -> BTreeMap<String, Vec<u8>> {
    let read = |file: std::fs::DirEntry| {
        let name = file.file_name().into_string().unwrap();
        let bytes = std::fs::read(file.path()).unwrap();
        let varies = |line: &&str| {
            ["_seconds", "\"engine", "\"adapter", "\"schedule", "chosen_because", "folder"]
                .iter()
                .any(|key| line.contains(key))
        };
        match str::from_utf8(&bytes) {
            Ok(text) => (name, String::from_iter(text.lines().filter(|line| !varies(line))).into()),
            Err(_) => (name, bytes),
        }
    };
    std::fs::read_dir(project.path("out")).unwrap().map(Result::unwrap).map(read).collect()
}

#[track_caller]
fn assert_unbroken(broken: &Project, overrides: &str) {
    let whole = project();
    succeeds(start(&whole, &format!("run model.toml --engine reference --out out {overrides}")));
    let (found, expected) = (contents(broken), contents(&whole));
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    assert_eq!(expected.keys().find(|name| found[*name] != expected[*name]), None);
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_with_the_same_bytes_on_any_engine() {
    const LONGER: &str = "--set phases.train.episodes=60 --set phases.label.episodes=30 --set phases.test.episodes=30";
    let (project, mut dice, mut kills) = (project(), Dice::new(0), 0);
    let mut child = start(&project, &format!("{START} {LONGER}"));
    wait_until(&mut child, || project.path("out/model.toml").exists());
    for engine in engines().iter().cycle() {
        let before = checkpoint(&project);
        if dice.chance(0.8) {
            wait_until(&mut child, || checkpoint(&project) != before);
        }
        std::thread::sleep(Duration::from_micros(dice.below(40_000) as u64));
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.code().is_none_or(|code| code == 0), "{output:?}");
        if project.path("out/summary.json").exists() {
            break;
        }
        assert!(project.path("out/UNFINISHED.txt").exists() && Results::load(project.path("out")).is_err());
        kills += 1;
        child = start(&project, &format!("resume out --engine {engine} --checkpoint 0"));
    }
    assert!(kills >= 3, "{kills} kills");
    fails(start(&project, "resume out"), "has finished already");
    assert_unbroken(&project, LONGER);
}

#[test]
fn a_signal_leaves_a_checkpoint_and_a_running_run_has_its_folder_to_itself() {
    const LONG: &str = "--set phases.train.episodes=4000 --set record.phases=[\\'test\\']";
    for name in ["INT", "TERM"] {
        let project = project();
        let mut child = start(&project, &format!("run model.toml --engine reference --out out {LONG}"));
        // It names its engine once it catches signals.
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        signal(&child, "STOP");
        for other in [START, "run model.toml --out out --overwrite", "resume out"] {
            fails(start(&project, other), "another run is using out");
        }
        assert_eq!(checkpoint(&project), None);
        [name, "CONT"].into_iter().for_each(|name| signal(&child, name));
        fails(child, "stopped at a checkpoint; `spikelet resume out`");
        assert!(checkpoint(&project).is_some());
        fails(start(&project, START), "holds an unfinished run");
        succeeds(start(&project, "resume out --engine cpu"));
        assert_unbroken(&project, LONG);
    }
}

/// It was saved in the middle of a batch. It drops rows of its input, its `t_ref` rounds to no step, and its bounds clamp a
/// third of its weights. A phase changes what a default is derived from.
#[test]
fn a_saved_run_ends_although_its_model_would_now_be_refused() {
    let project = Project::new("");
    for file in std::fs::read_dir(root().join("tests/saved/unquestioned")).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), project.path("").join(file.file_name())).unwrap();
    }
    assert_refused(project.run(&[]), "crop");
    let (model, folder) =
        (Model::load(project.path("model.toml")).unwrap(), OutputFolder::reopen(project.path("")).unwrap());
    let resumed = Simulation::resume(&model, &Engine::Cpu.into(), &folder).unwrap();
    assert_eq!(resumed.position().episode, 2);
    assert_eq!(resumed.run().unwrap().summary.digest, "cb38f5880ce6246039ebc2e23dd39bd8");
}

#[test]
fn what_version_1_saved_still_opens() {
    for engine in engines() {
        let project = interrupted();
        succeeds(start(&project, &format!("resume out --engine {engine}")));
        assert_unbroken(&project, "");
    }
    let saved = Results::load(root().join("tests/saved/1/finished")).unwrap().in_memory().unwrap();
    let model = Model::load(root().join("tests/saved/1/finished/model.toml")).unwrap();
    assert_eq!(difference(&saved, &run(&model, Engine::Cpu)), None);
}

#[test]
fn a_damaged_checkpoint_or_a_changed_file_is_named_and_nothing_is_lost() {
    let project = interrupted();
    type Damage = fn(&mut Vec<u8>);
    let faults: [(&str, Damage, &str); 6] = [
        ("out/checkpoint.bin", |bytes| bytes.truncate(bytes.len() / 2), "checkpoint.bin: it is cut short or damaged"),
        ("out/checkpoint.bin", |bytes| bytes[900] ^= 1, "checkpoint.bin: it is cut short or damaged"),
        ("spikes.csv", |bytes| bytes.extend(b"0,1,1\n"), "spikes.csv: it has changed since the checkpoint"),
        ("out/model.toml", |bytes| drop(bytes.splice(..0, *b"seed = 9\n")), "the model has changed"),
        ("out/out.v.npy", |bytes| bytes.truncate(130), "out.v: its file lacks"),
        ("out/out.spikes.unsorted", Vec::clear, "out.spikes"),
    ];
    for (file, damage, message) in faults {
        let whole = std::fs::read(project.path(file)).unwrap();
        let mut damaged = whole.clone();
        damage(&mut damaged);
        std::fs::write(project.path(file), damaged).unwrap();
        fails(start(&project, "resume out"), message);
        std::fs::write(project.path(file), whole).unwrap();
    }
    succeeds(start(&project, "resume out"));
    assert_unbroken(&project, "");
}

#[test]
fn a_model_that_was_built_in_code_resumes_only_as_it_was() {
    let build = |time: f64, tau: f64, weight: f64| {
        Model::new(1.0, 20.0)
            .input("x", spikes_at(1, &[(time, 0)]))
            .population("out", Population::new("lif", 1).param("tau_m", tau))
            .projection("p", Projection::new("x", "out", vec![weight]))
    };
    let (project, options) = (Project::new(""), Engine::Cpu.into());
    let folder = OutputFolder::claim(project.path("out")).unwrap();
    let mut simulation = Simulation::new(&build(15.0, 10.0, 0.5), &options).unwrap();
    simulation.record_to(&folder).and_then(|()| simulation.advance(9)).and_then(|()| simulation.checkpoint()).unwrap();
    let resume = |model| Simulation::resume(&model, &options, &folder).and_then(Simulation::run);
    for changed in [build(16.0, 10.0, 0.5), build(15.0, 11.0, 0.5), build(15.0, 10.0, 0.6)] {
        assert_refused(resume(changed).map_err(|error| error.to_string()), "the model has changed");
    }
    assert_eq!(resume(build(15.0, 10.0, 0.5)).unwrap().summary.digest, simulation.run().unwrap().summary.digest);
}

#[test]
fn a_full_disk_leaves_the_last_checkpoint() {
    for file in ["checkpoint.bin.draft", "learn.weights.npy.draft", "summary.json.draft"] {
        let project = interrupted();
        let before = checkpoint(&project);
        std::os::unix::fs::symlink("/dev/full", project.path("out").join(file)).unwrap();
        let interval = if file.starts_with("checkpoint") { "0" } else { "inf" };
        fails(start(&project, &format!("resume out --checkpoint {interval}")), "No space left");
        assert_eq!(checkpoint(&project), before);
        succeeds(start(&project, "resume out"));
        assert_unbroken(&project, "");
    }
    // A recording meets the end of the disk, here as a limit on the size of files.
    let project = interrupted();
    fails(start_with(&project, "trap '' XFSZ; ulimit -f 1", "resume out"), "`spikelet resume out` goes on");
    succeeds(start(&project, "resume out"));
    assert_unbroken(&project, "");
}

#[test]
fn results_are_replaced_only_when_asked_and_a_bad_folder_is_found_first() {
    let project = project();
    succeeds(start(&project, "run model.toml --out out --report --set record.state=[\\'out.theta\\']"));
    let project = project.with("out/notes.npy", "mine");
    succeeds(start(&project, "report out"));
    fails(
        start(&project, "run model.toml --set load={from=\\'out\\'\\,trial=0} --out out --overwrite"),
        "not overwritten",
    );
    succeeds(start(&project, "run model.toml --out out --overwrite"));
    std::fs::remove_file(project.path("out/notes.npy")).unwrap();
    assert_unbroken(&project, "");
    fails(start(&project, "run model.toml --out . --overwrite"), "is not empty");
    assert!(OutputFolder::claim(project.path("model.toml/out")).is_err());
    fails(
        start(&project, "run model.toml --out /proc/out --set phases.train.episodes=1000000 --set record={}"),
        "/proc/out",
    );
}

#[test]
fn check_and_run_refuse_what_a_limit_on_address_space_cannot_hold() {
    const LIMIT: &str = "ulimit -v 700000";
    // A square pulse keeps a word for each neuron and each step of its width: 1.2 GB in all.
    let project = Project::new(
        "dt = 1\nduration = 2\ninputs.x = { size = 300000, poisson = 1 }\npopulations.p.size = 300000
projections.c = { from = 'x', to = 'p', connect = 'one_to_one', weight = 0.1, synapse = { kind = 'pulse', width = 1000 } }",
    );
    for command in ["check model.toml --threads 2", "run model.toml --threads 2"] {
        fails(start_with(&project, LIMIT, command), "projections.c: the model would need about 1.2 GB of memory");
        succeeds(start_with(&project, LIMIT, &format!("{command} --set projections.c.synapse.width=10")));
    }
}

/// Only a software adapter's memory can be limited from outside.
#[test]
fn a_gpu_that_runs_out_of_memory_says_so() {
    if has_gpu() && spikelet::adapters().iter().all(|adapter| adapter.software) {
        let model =
            "dt = 1\nduration = 2\ntrials = 500\ninputs.x = { size = 1000, poisson = 1 }\npopulations.out.size = 1000
projections.learn = { from = 'x', to = 'out', weight = 0.1, plasticity.rule = 'stdp' }";
        let limits = "ulimit -v 2000000; export MALLOC_ARENA_MAX=1 LP_NUM_THREADS=1 RAYON_NUM_THREADS=1";
        fails(start_with(&Project::new(model), limits, "run model.toml --engine gpu"), "memory");
    }
}
