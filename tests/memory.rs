//! Memory is flat over a run, and is freed with its network. This has a process to itself, to count the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use spikelet::model::{Connect, Density, Input, Plasticity, Population, Projection, Value};
use spikelet::{Engine, Model, OutputFolder, Simulation};

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: the system's allocator does the work, with the same arguments.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        unsafe { System.dealloc(pointer, layout) }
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

fn small_network(duration: f64) -> Model {
    Model::new(1.0, duration)
        .input("x", Input::poisson(8, 100.0))
        .population("out", Population::new("lif", 4))
        .projection("p", Projection::new("x", "out", 0.3).delay(3.0).plasticity(Plasticity::stdp()))
}

/// One test, since those of a process share the count.
#[test]
#[ignore = "long; .ci/run includes it"]
fn memory_follows_the_synapses_and_grows_neither_with_steps_nor_with_networks() {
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
    for engine in [Engine::Reference, Engine::Cpu].into_iter().chain(gpu) {
        let after_one_more = || (run_in_quarters(engine, 1)[3], LIVE_BYTES.load(Relaxed));
        let [_, (alive, freed), .., (_, last)] = [(); 8].map(|()| after_one_more());
        assert!(last - freed < (alive - freed) / 4, "{engine}: {alive} bytes with a network, {freed} and then {last}");

        let once = || Simulation::new(&small_network(5.0), &engine.into()).unwrap().run().map(drop).unwrap();
        let [_, early, .., late] = [(); 10].map(|()| (0..100).map(|_| once()).map(|()| LIVE_BYTES.load(Relaxed)).min());
        println!("{engine}: {early:?} bytes after 200 simulations and {late:?} after 1,000");
        assert!(late.unwrap() - early.unwrap() < 1 << 14, "{engine}: from {early:?} to {late:?} bytes");
    }
}
