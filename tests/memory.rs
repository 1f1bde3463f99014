//! Memory is what `check` says, is flat over a run, and is freed with its network.
//! This has a process to itself, to count the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use spikelet::model::{Connect, Density, Input, Plasticity, Population, Projection, Value};
use spikelet::{Engine, Model, Options, OutputFolder, Simulation};

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK_BYTES: AtomicIsize = AtomicIsize::new(0);
/// The tests take turns, since they share the counts.
static TURN: Mutex<()> = Mutex::new(());

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: the system's allocator does the work, with the same arguments.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size() as isize;
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(size, Relaxed) + size, Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let growth = size as isize - layout.size() as isize;
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(growth, Relaxed) + growth, Relaxed);
        unsafe { System.realloc(pointer, layout, size) }
    }
}

/// The live bytes after each quarter of a run that records `megabytes` of potentials to disk.
fn run_in_quarters(engine: Engine, megabytes: u64) -> [isize; 4] {
    let sparse = Connect::Random { density: Density::InDegree(2), to_self: false, duplicates: false };
    let model = Model::new(1.0, 25.0 * megabytes as f64 + 1.0)
        .input("x", Input::poisson(100, 50.0))
        .population("out", Population::new("lif", 10_000))
        .projection("p", Projection::new("x", "out", 0.3).connect(sparse).delay(3.0).plasticity(Plasticity::stdp()))
        .record_spikes("out")
        .record_state("out.v");
    let folder = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::new(&model, &engine.into()).unwrap();
    simulation.record_to(&OutputFolder::claim(folder.path()).unwrap()).unwrap();
    [(); 4].map(|()| {
        simulation.advance(25 * megabytes / 4).unwrap();
        LIVE_BYTES.load(Relaxed)
    })
}

/// What each further synapse takes in a running network.
fn bytes_per_synapse(projection: &Projection, share: f64) -> f64 {
    let [small, large] = [1000, 3000].map(|size| {
        let before = LIVE_BYTES.load(Relaxed);
        let model = Model::new(1.0, 100.0)
            .input("x", Input::poisson(4000, 20.0))
            .population("out", Population::new("lif", size).param("bias", 2.0))
            .projection("p", projection.clone());
        let mut simulation = Simulation::new(&model, &Engine::Cpu.into()).unwrap();
        simulation.advance(99).unwrap();
        (LIVE_BYTES.load(Relaxed) - before) as f64
    });
    (large - small) / (share * 4000.0 * 2000.0)
}

/// The live bytes after each tenth of ten million steps of one episode, with all kinds of recording on.
fn long_run() -> [isize; 10] {
    let model = small_network(1e7).record_spikes("out").record_counts("out").record_state("out.v");
    let folder = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::new(&model, &Engine::Cpu.into()).unwrap();
    simulation.record_to(&OutputFolder::claim(folder.path()).unwrap()).unwrap();
    [(); 10].map(|()| simulation.advance(1_000_000).map(|()| LIVE_BYTES.load(Relaxed)).unwrap())
}

/// The live bytes, without the queues of ended threads. Rayon frees those only when later threads pass by, so their
/// number wanders by tens of kilobytes.
fn settled_bytes() -> isize {
    (0..32).for_each(|_| crossbeam_epoch::pin().flush());
    LIVE_BYTES.load(Relaxed)
}

fn small_network(duration: f64) -> Model {
    Model::new(1.0, duration)
        .input("x", Input::poisson(8, 100.0))
        .population("out", Population::new("lif", 4))
        .projection("p", Projection::new("x", "out", 0.3).delay(3.0).plasticity(Plasticity::stdp()))
}

/// The most bytes that a run takes if it is stopped at a checkpoint and resumed.
fn peak_with_a_checkpoint(model: &Model, options: &Options) -> f64 {
    let (place, before) = (tempfile::tempdir().unwrap(), LIVE_BYTES.load(Relaxed));
    PEAK_BYTES.store(before, Relaxed);
    let (mut stopped, folder) = (Simulation::new(model, options).unwrap(), OutputFolder::claim(place.path()).unwrap());
    stopped.record_to(&folder).and_then(|()| stopped.advance(3)).and_then(|()| stopped.checkpoint()).unwrap();
    drop(stopped);
    Simulation::resume(model, options, &folder).and_then(Simulation::run).unwrap().save(&folder).unwrap();
    (PEAK_BYTES.load(Relaxed) - before) as f64
}

#[test]
fn the_peak_is_within_a_quarter_of_what_check_says_even_with_a_checkpoint() {
    const MODEL: &str = "dt = 1\nduration = 10\nrecord = {}\ninputs.x = { size = 3000, poisson = 5 }
        inputs.prize = { size = 1, poisson = 5 }\npopulations.p.size = 3000
        projections.c = { from = 'x', to = 'p', weight.uniform = [0.001, 0.01] }";
    const STDP: &str = "projections.c.plasticity={rule='stdp'}";
    const SPARSE: &str = "projections.c.connect={probability=0.3}";
    const DELAYS: &str = "projections.c.delay={uniform=[1, 50]}";
    let _turn = TURN.lock();
    let mut options = Options::from(Engine::Cpu);
    options.threads = Some(2);
    for changes in [
        &[STDP][..],
        &[STDP, "trials=2", "record.weights=['c']"],
        &[STDP, SPARSE, DELAYS],
        &[STDP, SPARSE, DELAYS, "record.weights=['c']"],
        &["projections.c.plasticity={rule='stdp', reward='prize', tau_eligibility=100}"],
        &["projections.c.connect=one_to_one", "projections.c.synapse={kind='pulse', width=1000}", "trials=3"],
        &["inputs.x.size=1", "populations.p.size=100000", "phases=[{name='test', frozen=true, episodes=12}]"],
        &["inputs.x.size=1", "sweep.p.bias={from=0, to=1, count=100}"],
    ] {
        let model = Model::parse(MODEL, "model.toml", changes).unwrap();
        let (said, peak) =
            (spikelet::outline(&model, &options).unwrap().memory, peak_with_a_checkpoint(&model, &options));
        assert!((0.8..1.25).contains(&(peak / said)), "{changes:?}: {said} bytes were counted, and {peak} taken");
    }
}

#[test]
#[ignore = "long; .ci/run includes it"]
fn memory_follows_the_synapses_and_grows_neither_with_steps_nor_with_networks() {
    let _turn = TURN.lock();
    let drawn = Projection::new("x", "out", Value::uniform(0.0, 1e-3));
    let sparse = bytes_per_synapse(&drawn.clone().connect(Density::Probability(0.1)), 0.1);
    let dense = bytes_per_synapse(&drawn.plasticity(Plasticity::stdp()), 1.0);
    assert!((5.9..6.5).contains(&sparse) && (3.9..4.2).contains(&dense), "{sparse} and {dense} bytes");

    let [_, half, _, whole] = run_in_quarters(Engine::Cpu, 400);
    assert!(whole - half < 20 << 20, "from {half} to {whole} bytes, while 200 MB were recorded");

    let tenths = long_run();
    println!("bytes after each million steps: {tenths:?}");
    assert!(tenths[9] - tenths[4] < 1 << 20, "{tenths:?}");

    let gpu = (!spikelet::adapters().is_empty()).then_some(Engine::Gpu);
    assert!(gpu.is_some() || std::env::var_os("SPIKELET_REQUIRE_GPU").is_none(), "there is no adapter");
    for engine in [Engine::Reference, Engine::Cpu].into_iter().chain(gpu) {
        let after_one_more = || (run_in_quarters(engine, 1)[3], LIVE_BYTES.load(Relaxed));
        let [_, (alive, freed), .., (_, last)] = [(); 8].map(|()| after_one_more());
        assert!(last - freed < (alive - freed) / 4, "{engine}: {alive} bytes with a network, {freed} and then {last}");

        let once = || Simulation::new(&small_network(5.0), &engine.into()).unwrap().run().map(drop).unwrap();
        let [_, early, .., late] = [(); 10].map(|()| (0..100).map(|_| once()).map(|()| settled_bytes()).min());
        println!("{engine}: {early:?} bytes after 200 simulations and {late:?} after 1,000");
        assert!(late.unwrap() - early.unwrap() < 1 << 14, "{engine}: from {early:?} to {late:?} bytes");
    }
}
