//! The `spikelet` command.

#![cfg(feature = "cli")]

use std::process::Command;

use spikelet::Engine;

use crate::support::{Project, has_gpu, run, shipped};

const MODEL: &str = "dt = 1\nduration = 50\ninputs.x = { size = 8, poisson = 200 }\npopulations.out.size = 8
projections.learn = { from = 'x', to = 'out', connect = 'others', weight = 0.1, plasticity.rule = 'stdp' }";

/// Whether it succeeded, and all that it printed.
fn spikelet(project: &Project, arguments: &str, backend: Option<&str>) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spikelet"));
    command
        .current_dir(project.path(""))
        .args(arguments.split(' '))
        .env("SPIKELET_CACHE", project.path("cache"))
        .envs(backend.map(|backend| ("WGPU_BACKEND", backend)));
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn run_saves_learned_weights_and_never_overwrites() {
    let project = Project::new(MODEL);
    for run in ["model-1", "model-2"] {
        assert!(spikelet(&project, "run model.toml --set trials=3", None).0);
        let read = |name: &str| std::fs::read(project.path(&format!("runs/{run}/{name}"))).unwrap();
        let summary: serde_json::Value = serde_json::from_slice(&read("summary.json")).unwrap();
        assert_eq!((&summary["engine"], &summary["adapter"]), (&"cpu".into(), &serde_json::Value::Null));
        assert_eq!(summary["digest"], project.run(&["trials=3"]).unwrap().summary.digest);
        assert!(
            [&summary["rates_hz"]["out"], &summary["build_seconds"], &summary["loop_seconds"]]
                .iter()
                .all(|x| x.as_f64() > Some(0.0))
        );
        assert_eq!(npyz::NpyFile::new(&read("learn.weights.npy")[..]).unwrap().shape(), [3, 56]);
        let edges: Vec<u32> = npyz::NpyFile::new(&read("learn.edges.npy")[..]).unwrap().into_vec().unwrap();
        assert_eq!(edges[12..18], [0, 7, 1, 0, 1, 2]);
    }
    let (succeeded, printed) = spikelet(&project, "run model.toml --out runs/model-1", None);
    assert!(!succeeded && printed.contains("is not empty"), "{printed}");
}

#[test]
fn init_writes_every_example_and_a_runs_own_model_repeats_it() {
    let project = Project::new(MODEL);
    let (_, list) = spikelet(&project, "init", None);
    for name in list.lines().filter_map(|line| line.split(' ').next()).filter(|name| *name != "microcircuit") {
        assert!(spikelet(&project, &format!("init {name}"), None).0);
        let (succeeded, printed) = spikelet(&project, &format!("check {name}/model.toml"), Some("noop"));
        assert!(if succeeded { printed.contains("\nengine      cpu") } else { printed.contains("data/") }, "{printed}");
    }
    assert!(list.lines().count() > 20 && !spikelet(&project, "init sequence", None).0);
    let digest = |arguments| {
        spikelet(&project, arguments, None).1.lines().find(|line| line.starts_with("digest")).map(String::from)
    };
    assert_eq!(
        digest("run sequence/model.toml --set seed=3 --out first").unwrap(),
        digest("run first/model.toml").unwrap()
    );
    assert!(spikelet(&project, "report first", None).0 && project.path("first/report.html").exists());
    assert!(spikelet(&project, "report sequence", None).1.contains("no finished run"));
}

#[test]
fn check_shows_what_a_finer_step_moves() {
    let project =
        Project::new("dt = 2\nduration = 1000\npopulations.a = { size = 1, params = { tau_m = 10, bias = 1.5 } }");
    let (succeeded, printed) = spikelet(&project, "check model.toml --dt", None);
    // The period is 10.99 ms, which steps of 2 ms stretch to 12 and finer ones to 11.
    let rows = Vec::from_iter(
        printed.lines().filter(|line| line.starts_with("a ")).map(|line| Vec::from_iter(line.split_whitespace())),
    );
    assert!(
        succeeded && rows[0][1..] == ["2", "83.00"] && rows[3][1..5] == ["0.25", "90.00", "+7.00", "42.000"],
        "{printed}"
    );
}

#[test]
fn with_no_adapter_auto_takes_the_cpu_and_gpu_fails() {
    let project = Project::new(MODEL);
    for (arguments, succeeds, expected) in [
        ("run model.toml", true, "engine    cpu"),
        ("run model.toml --engine gpu", false, "no GPU adapter was found"),
        ("run model.toml --schedule plain", false, "no GPU adapter was found"),
        ("run model.toml --engine cpu --schedule plain", false, "is for the `gpu` engine"),
        ("verify model.toml", true, "gpu: not checked"),
        ("devices", true, "No GPU adapter was found"),
        ("devices --full", false, "no adapter to test"),
        ("bench model.toml --engine all --runs 1", true, "only `cpu` is timed"),
    ] {
        let (succeeded, printed) = spikelet(&project, arguments, Some("noop"));
        assert!(succeeded == succeeds && printed.contains(expected), "{arguments}: {printed}");
    }
    assert_eq!(std::fs::read_dir(project.path("runs")).unwrap().count(), 1);
}

#[test]
fn verify_and_devices_report_on_the_adapter() {
    if !has_gpu() {
        return;
    }
    let (project, adapter) = (Project::new(MODEL), &spikelet::adapters()[0].name);
    for (arguments, succeeds, expected) in [
        ("verify model.toml --schedule plain", true, format!("gpu on {adapter}, schedule plain: ")),
        ("devices --adapter #0", true, "self-test  ".into()),
        ("run model.toml --adapter abacus", false, format!("choose from `{adapter}`")),
    ] {
        let (succeeded, printed) = spikelet(&project, arguments, None);
        assert!(succeeded == succeeds && printed.contains(&expected), "{arguments}: {printed}");
    }
}

#[test]
fn a_software_adapter_is_called_what_it_is_and_its_verdict_is_remembered() {
    if !has_gpu() || !spikelet::adapters()[0].software {
        return;
    }
    let project = Project::new(MODEL);
    let run = || spikelet(&project, "run model.toml --schedule workgroup", None).1;
    let printed = run();
    assert!(printed.contains("is not a GPU") && !printed.contains("fails the self-test"), "{printed}");
    let entry = std::fs::read_dir(project.path("cache")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&entry, std::fs::read_to_string(&entry).unwrap().replace("true]", "false]")).unwrap();
    assert!(run().contains("fails the self-test"));
    std::fs::write(&entry, "[torn").unwrap();
    assert!(!run().contains("fails the self-test"));
}

#[test]
#[ignore = "long"]
fn the_full_test_of_a_device_covers_every_schedule_and_gives_its_costs() {
    if !has_gpu() {
        return;
    }
    let (succeeded, printed) = spikelet(&Project::new(""), "devices --full --json --adapter #0", None);
    assert!(succeeded, "{printed}");
    let report: serde_json::Value = serde_json::Deserializer::from_str(&printed).into_iter().next().unwrap().unwrap();
    let adapter = &report["adapters"][0];
    for schedule in ["plain", "window", "workgroup", "thread"] {
        let mut tests = adapter["tests"].as_array().unwrap().iter();
        assert!(tests.any(|test| test["schedule"] == schedule && test["verdict"] == "equal"), "{schedule}");
    }
    assert!(adapter["costs"].as_object().unwrap().values().all(|cost| cost.as_f64() > Some(0.0)), "{adapter}");
}

#[test]
fn bench_times_a_model_file_on_every_schedule_that_takes_it() {
    if !has_gpu() {
        return;
    }
    let project = Project::new(MODEL);
    let arguments = "bench model.toml --engine all --runs 1 --json --set populations.out.winner_take_all=true";
    let (succeeded, printed) = spikelet(&project, arguments, None);
    assert!(succeeded, "{printed}");
    let lines = Vec::from_iter(printed.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok()));
    let words = |key: &str| Vec::from_iter(lines.iter().map(|line| line[key].as_str().unwrap()));
    assert_eq!(words("engine"), ["cpu", "gpu", "gpu", "gpu"]);
    assert_eq!(words("schedule")[1..], ["plain", "workgroup", "thread"]);
    assert_eq!(words("digest"), [&project.run(&["populations.out.winner_take_all=true"]).unwrap().summary.digest; 4]);
    assert!(lines[0]["compile_seconds"] == 0.0 && lines[1]["compile_seconds"].as_f64() > Some(0.0));
    assert!(spikelet(&project, "bench cobra", None).1.contains("did you mean `coba`"));
}

/// The one line that `bench --json` prints for a shortened workload.
fn bench(arguments: &str) -> serde_json::Value {
    let (succeeded, output) = spikelet(&Project::new(""), &format!("bench --json {arguments}"), None);
    assert!(succeeded, "{output}");
    serde_json::from_str(output.lines().find(|line| line.starts_with('{')).unwrap()).unwrap()
}

fn calls(line: &serde_json::Value, kernel: &str) -> Option<u64> {
    line["kernels"].as_array()?.iter().find(|found| found["name"] == kernel)?["calls"].as_u64()
}

#[test]
fn bench_needs_no_files_and_reports_the_median_and_the_digest() {
    let line = bench("trials --runs 3 --engine cpu --profile --set trials=1");
    assert_eq!(line["digest"], run(&shipped("workloads/trials.toml", &["trials=1"]), Engine::Cpu).summary.digest);
    let mut times: Vec<f64> = serde_json::from_value(line["each_loop_seconds"].clone()).unwrap();
    times.sort_by(f64::total_cmp);
    assert_eq!((times.len(), line["loop_seconds"].as_f64()), (3, Some(times[1])));
    assert!(line["peak_bytes"].as_u64() > Some(1 << 20));
    assert_eq!(calls(&line, "learn"), Some(20_000));

    let (succeeded, table) = spikelet(&Project::new(""), "bench mnist coba --runs 1 --set duration=5", None);
    assert!(succeeded, "{table}");
    assert_eq!(Vec::from_iter(table.lines().flat_map(|line| line.split(' ').next())), ["workload", "mnist", "coba"]);
    assert!(!spikelet(&Project::new(""), "bench coba --set duration=-1", None).0);
}

#[test]
fn a_gpu_runs_many_trials_in_at_most_a_dispatch_for_each_episode() {
    if has_gpu() {
        let line = bench("trials --runs 1 --engine gpu --profile --set episodes=20");
        assert_eq!(line["kernels"].as_array().map(Vec::len), Some(1));
        assert!((1..=20).contains(&calls(&line, "episodes").unwrap()), "{line}");
    }
}

#[test]
fn a_gpu_runs_recurrent_workloads_in_one_or_two_dispatches_for_each_shortest_delay() {
    // One more gets ahead of the neurons, where the step is fused.
    for (name, delay, dispatches) in [("coba", 0.8, 6 + 1), ("brunel", 1.5, 2 * 6)].into_iter().filter(|_| has_gpu()) {
        let line = bench(&format!("{name} --runs 1 --engine gpu --profile --set duration={}", 6.0 * delay));
        let in_steps = line["kernels"].as_array().unwrap().iter().filter(|kernel| kernel["name"] != "begin");
        assert_eq!(in_steps.map(|kernel| kernel["calls"].as_u64().unwrap()).sum::<u64>(), dispatches, "{line}");
    }
}
