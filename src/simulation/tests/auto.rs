//! `auto`, with stand-ins for the engines that take known times on a simulated clock.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::engine::cpu::Processor;
use crate::engine::{self, Item, Observations, Profile, Schedule, Span};
use crate::error::{Error, Result};
use crate::model::{self, Input, Model, Plasticity, Population, Projection};
use crate::run::auto::{Auto, BackgroundLauncher, GpuInfo, Launcher, Pending};
use crate::run::{Backend, BuiltModel, Engine, Instance, Options, clock, start_cpu};
use crate::simulation::facade::Simulation;
use crate::store::Results;
use crate::verify::self_test;

const SEARCH_SECONDS: f64 = 0.1;
const LAUNCH_SECONDS: f64 = 0.4;
/// Of each span, read and write on a GPU.
const LATENCY: f64 = 1e-4;
const STEPS: f64 = 20_000.0;

/// The seconds that an engine would take for the whole run, given a span's phase and its first episode.
type Speed = fn(usize, u32) -> f64;

fn pass(seconds: f64) {
    clock::SIMULATED.set(Some(clock::now() + Duration::from_secs_f64(seconds)));
}

/// The CPU engine, at another speed.
struct StandIn {
    inner: Box<dyn engine::Engine>,
    speed: Speed,
    latency: f64,
    /// Its clones count the engines that are up.
    _alive: Arc<()>,
}

impl engine::Engine for StandIn {
    fn run(&mut self, span: &Span, seen: &mut Observations) -> Result<()> {
        let whole_run = (self.speed)(span.phase, span.episodes[0].sample);
        if whole_run.is_nan() && !span.steps.is_empty() {
            return Err(Error::Device("the device was lost".into()));
        }
        pass(self.latency + (whole_run / STEPS * (span.episodes.len() * span.steps.len()) as f64).max(0.0));
        self.inner.run(span, seen)
    }

    fn read(&mut self, item: Item, trials: Range<usize>) -> Result<Vec<u32>> {
        pass(self.latency);
        self.inner.read(item, trials)
    }

    fn write(&mut self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()> {
        pass(self.latency);
        self.inner.write(item, trials, words)
    }

    fn draw_weights(&mut self) -> Result<()> {
        self.inner.draw_weights()
    }

    fn schedule(&self) -> Option<Schedule> {
        self.inner.schedule()
    }

    fn time_kernels(&mut self, profile: Profile) -> Result<()> {
        self.inner.time_kernels(profile)
    }
}

/// What the launcher was asked for.
#[derive(Default)]
struct Log {
    searches: usize,
    launched: Vec<Schedule>,
    most_alive: usize,
}

struct StandInLauncher {
    built: BuiltModel,
    device: String,
    speeds: Vec<Speed>,
    alive: Arc<()>,
    log: Arc<Mutex<Log>>,
}

fn after<T: Send + 'static>(seconds: f64, result: T) -> Pending<T> {
    let (ready, mut result) = (clock::now() + Duration::from_secs_f64(seconds), Some(result));
    Box::new(move || result.take_if(|_| clock::now() >= ready).map(Ok))
}

impl Launcher for StandInLauncher {
    fn find_gpu(&self) -> Pending<GpuInfo> {
        self.log.lock().unwrap().searches += 1;
        after(
            SEARCH_SECONDS,
            GpuInfo { device: self.device.clone(), schedules: Schedule::GPU[..self.speeds.len()].into() },
        )
    }

    fn launch(&self, schedule: Schedule) -> Pending<Instance> {
        let speed = self.speeds[Schedule::GPU.iter().position(|known| *known == schedule).unwrap()];
        let inner = start_cpu(&self.built, None, Processor::default()).unwrap().engine;
        let engine = Box::new(StandIn { inner, speed, latency: LATENCY, _alive: self.alive.clone() });
        let mut log = self.log.lock().unwrap();
        log.launched.push(schedule);
        log.most_alive = log.most_alive.max(Arc::strong_count(&self.alive) - 1);
        let backend = Backend { schedule: Some(schedule), ..Backend::new(Engine::Gpu) };
        after(LAUNCH_SECONDS, Instance { plan: self.built.plan.clone(), engine, backend })
    }
}

/// It has weights that learn, spikes in flight and recordings to carry over, and a sample for each episode.
fn model() -> Model {
    let images = model::Array::from_bytes(&[100, 4], (0..400).map(|pixel| (pixel * 37 % 256) as u8).collect());
    let recurrent = Projection::new("cells", "cells", 0.05).delay(3.0).plasticity(Plasticity::stdp());
    Model::new(1.0, 100.0)
        .input("x", Input::images(4, images).max_rate(300.0))
        .population("cells", Population::new("alif", 5))
        .projection("drive", Projection::new("x", "cells", model::Value::uniform(0.1, 0.4)))
        .projection("recurrent", recurrent)
        .phase(model::Phase::new("train"))
        .phase(model::Phase { frozen: true, ..model::Phase::new("test") })
        .record_spikes("cells")
}

/// A name under which nothing is remembered.
fn new_device() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("stand-in {} of {:?}", COUNT.fetch_add(1, Ordering::Relaxed), std::time::SystemTime::now())
}

fn start_on(device: &str, cpu: Speed, gpus: &[Speed]) -> (Simulation, Arc<Mutex<Log>>) {
    clock::SIMULATED.set(Some(Instant::now()));
    let options = Options { threads: Some(1), ..Engine::Cpu.into() };
    let (mut simulation, log) = (Simulation::new(&model(), &options).unwrap(), Arc::default());
    let (built, speeds) = (simulation.run.built_model(), gpus.into());
    let launcher =
        StandInLauncher { built, device: device.into(), speeds, alive: Arc::default(), log: Arc::clone(&log) };
    simulation.run.auto = Some(Auto::with_launcher(simulation.plan(), 1, launcher));
    simulation.run.driver.instance.engine = Box::new(StandIn {
        inner: simulation.run.driver.instance.engine,
        speed: cpu,
        latency: 0.0,
        _alive: Arc::default(),
    });
    (simulation, log)
}

/// Runs to the end, and checks that the changes of engine have left no trace.
fn finish(simulation: Simulation) -> Results {
    let found = simulation.run().unwrap();
    let expected = Simulation::new(&model(), &Engine::Reference.into()).unwrap().run().unwrap();
    assert!(expected.summary.rates_hz["cells"] > 10.0);
    assert_eq!((&found.summary.digest, &found.recordings), (&expected.summary.digest, &expected.recordings));
    found
}

fn tune_on(device: &str, cpu: Speed, gpus: &[Speed]) -> (Results, Log) {
    let (simulation, log) = start_on(device, cpu, gpus);
    (finish(simulation), std::mem::take(&mut *log.lock().unwrap()))
}

#[track_caller]
fn assert_near_best(results: &Results, best: f64) {
    let seconds = results.summary.loop_seconds;
    assert!((best..1.15 * best).contains(&seconds), "{seconds} s against {best} s, on {}", results.summary.backend);
}

#[test]
fn a_long_run_ends_within_15_percent_of_the_best_engine() {
    let cases: [(Speed, [Speed; 3], f64, Option<Schedule>); 5] = [
        (|_, _| 600.0, [|_, _| 30.0, |_, _| 90.0, |_, _| 3000.0], 30.0, Some(Schedule::Plain)),
        (|_, _| 120.0, [|_, _| 3000.0, |_, _| 90.0, |_, _| 30.0], 30.0, Some(Schedule::Workgroup)),
        (|_, _| 36.0, [|_, _| 40.0, |_, _| 30.0, |_, _| 33.0], 30.0, Some(Schedule::Window)),
        (|_, _| 30.0, [|_, _| 36.0, |_, _| 300.0, |_, _| 3000.0], 30.0, None),
        (|_, _| 5.0, [|_, _| 6.0, |_, _| 50.0, |_, _| 500.0], 5.0, None),
    ];
    for (cpu, gpus, best, schedule) in cases {
        let (results, log) = tune_on(&new_device(), cpu, &gpus);
        assert_near_best(&results, best);
        assert_eq!(results.summary.backend.schedule.filter(|schedule| schedule.is_for_gpu()), schedule);
        assert!(results.summary.backend.chosen_because.unwrap().starts_with("measured at"));
        assert!(log.most_alive <= 2, "{} engines were up at once", log.most_alive);
    }
}

#[test]
fn a_short_run_never_looks_for_a_gpu_and_loses_no_time() {
    let (results, log) = tune_on(&new_device(), |_, _| 1.0, &[|_, _| 0.01]);
    assert_eq!((log.searches, log.launched.len()), (0, 0));
    assert!((results.summary.loop_seconds - 1.0).abs() < 0.02);
}

#[test]
fn each_kind_of_phase_gets_its_own_winner() {
    let (results, _) = tune_on(&new_device(), |phase, _| [30.0, 300.0][phase], &[|phase, _| [300.0, 30.0][phase]]);
    assert_near_best(&results, 30.0);
}

#[test]
fn the_run_moves_again_when_the_activity_changes() {
    let cpu: Speed = |_, episode| if episode < 50 { 30.0 } else { 600.0 };
    let (results, _) = tune_on(&new_device(), cpu, &[|_, _| 90.0]);
    assert!(results.summary.loop_seconds < 1.4 * 60.0, "{}", results.summary.loop_seconds);
    assert_eq!(results.summary.backend.engine, Engine::Gpu);
}

#[test]
fn a_winner_is_remembered_until_the_cpus_pace_changes() {
    let (device, gpus): (_, [Speed; 3]) = (new_device(), [|_, _| 900.0, |_, _| 90.0, |_, _| 30.0]);
    assert!(tune_on(&device, |_, _| 120.0, &gpus).1.launched.starts_with(&Schedule::GPU[..3]));
    assert_eq!(tune_on(&device, |_, _| 120.0, &gpus).1.launched, [Schedule::Workgroup]);
    assert!(tune_on(&device, |_, _| 10.0, &gpus).1.launched.starts_with(&Schedule::GPU[..3]));
    let (results, log) = tune_on(&device, |_, _| 10.0, &gpus);
    assert!(log.launched.is_empty() && results.summary.backend.to_string().contains("in an earlier run"));
}

#[test]
fn a_gpu_that_fails_part_way_hands_the_run_back() {
    let (results, _) = tune_on(&new_device(), |_, _| 300.0, &[|_, episode| if episode < 60 { 30.0 } else { f64::NAN }]);
    assert!(results.summary.backend.to_string().starts_with("cpu"), "{}", results.summary.backend);
    assert!(results.summary.backend.to_string().contains("the GPU failed part-way"));
}

/// The real launcher, on whichever adapter there is. The simulated run would not wait for its thread.
struct PatientLauncher(BackgroundLauncher);

impl Launcher for PatientLauncher {
    fn find_gpu(&self) -> Pending<GpuInfo> {
        after(SEARCH_SECONDS, GpuInfo { device: new_device(), schedules: vec![Schedule::Workgroup] })
    }

    fn launch(&self, schedule: Schedule) -> Pending<Instance> {
        let mut pending = self.0.launch(schedule);
        let polls = std::iter::repeat_with(|| {
            std::thread::sleep(Duration::from_millis(10));
            pending()
        });
        after(LAUNCH_SECONDS, polls.flatten().next().unwrap().unwrap())
    }
}

#[test]
fn a_run_moves_onto_a_real_adapter_in_the_middle_of_an_episode() {
    if !crate::test_support::has_gpu() {
        return;
    }
    let (mut simulation, _) = start_on("", |_, _| 60.0, &[]);
    let launcher = PatientLauncher(BackgroundLauncher::new(
        simulation.run.built_model().plan,
        &Options::default(),
        self_test::passes,
    ));
    simulation.run.auto = Some(Auto::with_launcher(simulation.plan(), 1, launcher));
    while simulation.backend().engine == Engine::Cpu {
        simulation.step().unwrap();
    }
    assert!(simulation.position().episode > 0 && simulation.position().step > 0, "{:?}", simulation.position());
    assert_eq!(finish(simulation).summary.backend.schedule, Some(Schedule::Workgroup));
}
