//! Engines in conditions that no option gives: an older processor, a very late step, and a lost device.

use fearless_simd::Level;

use crate::engine::Schedule;
use crate::engine::cpu::Processor;
use crate::engine::gpu::Device;
use crate::error::Error;
use crate::io::OutputFolder;
use crate::model::{Input, Model, Neurons, Norm, Normalize, Population, Projection, Value, Wave};
use crate::run::{BuiltModel, Engine, Options, start_cpu, start_reference};
use crate::simulation::facade::Simulation;
use crate::store::observe;
use crate::test_support::has_gpu;
use crate::verify::self_test::small_network;

#[test]
fn narrower_instruction_sets_give_the_same_bits() {
    let mut model = small_network().trials(3).episodes(2);
    model.populations.entry("cells".into()).and_modify(|cells| cells.size = 70);
    let normalize = Normalize { norm: Norm::L2, to: 1.0, neurons: Neurons::Fired };
    model.projections.entry("recurrent".into()).and_modify(|recurrent| recurrent.normalize = Some(normalize));
    let long_weights = Value::from([1e-4, 1e-4, 1e-4, 0.1].repeat(16 * 70 / 4));
    let model = model.projection("wide", Projection::new("noise", "cells", long_weights));
    let built = BuiltModel::new(&model, &Options { threads: Some(2), ..Options::default() }).unwrap();
    let run = |instance| Simulation::of_run(observe(&built, instance).unwrap(), &model).run().unwrap();
    let expected = run(start_reference(&built).unwrap()).summary.digest;
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [best.as_avx2().map(Level::Avx2), best.as_sse4_2().map(Level::Sse4_2), Some(Level::baseline())];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some(best), Some(Level::baseline())];
    let processors = |level| [false, true].map(|generates_code| Processor { level, generates_code });
    for processor in levels.into_iter().flatten().flat_map(processors) {
        for schedule in Schedule::ALL.into_iter().filter(|schedule| !schedule.is_for_gpu()) {
            let results = run(start_cpu(&built, Some(schedule), processor).unwrap());
            assert_eq!(results.summary.digest, expected, "{schedule} with {processor:?}");
        }
    }
}

/// It starts at a late episode, since the steps before that would take minutes.
#[test]
fn the_same_input_gives_the_same_answer_across_step_two_to_the_32() {
    const STEPS: u32 = 100_000;
    let (late, before) = (u32::MAX / STEPS, u64::from(u32::MAX % STEPS) - 50);
    let pulses = Wave::Pulses { start: 0.0, width: 0.7, period: Some(1.3), count: None };
    let model = Model::new(0.1, f64::from(STEPS) * 0.1)
        .episodes(late + 1)
        .input("x", Input::wave(1, pulses))
        .population("out", Population::new("lif", 1).param("t_ref", 0.9))
        .projection("p", Projection::new("x", "out", 30.0).delay(0.4));
    let gpu = has_gpu().then_some(Engine::Gpu);
    for engine in [Engine::Reference, Engine::Cpu].into_iter().chain(gpu) {
        let [first, last] = [0, late].map(|episode| {
            let mut simulation = Simulation::new(&model, &engine.into()).unwrap();
            simulation.run.driver.position.episode = episode;
            simulation.advance(before).unwrap();
            Vec::from_iter((0..100).map(|_| {
                simulation.step().unwrap();
                (simulation.state("out.v").unwrap()[0].to_bits(), simulation.spikes("out").unwrap()[0])
            }))
        });
        assert!(first.iter().filter(|(_, spike)| f32::from(*spike) > 0.0).count() > 3, "{engine}");
        assert_eq!(first, last, "{engine}");
    }
}

/// A process has one device, so this runs itself again in a process of its own.
#[test]
fn a_lost_device_is_an_error_and_under_auto_the_cpu_goes_on() {
    const CHILD: &str = "SPIKELET_LOSES_ITS_DEVICE";
    if !has_gpu() {
        return;
    } else if std::env::var_os(CHILD).is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_lost_device_is_an_error").env(CHILD, "1").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    let (model, device) = (small_network().episodes(6).record_spikes("cells"), Device::open(None).unwrap());
    let expected = Simulation::new(&model, &Engine::Cpu.into()).unwrap().run().unwrap();
    let (place, start) = (tempfile::tempdir().unwrap(), || Simulation::on_device(&model, &device).unwrap());
    let [mut chosen, mut early, mut late] = [(); 3].map(|()| start());
    let folder = OutputFolder::claim(place.path()).unwrap();
    chosen.record_to(&folder).unwrap();
    for simulation in [&mut early, &mut late] {
        let state = simulation.run.save().unwrap();
        simulation.run.fall_back_to(Some(state));
    }
    [&mut chosen, &mut early, &mut late].into_iter().for_each(|simulation| simulation.advance(33).unwrap());
    for simulation in [&mut chosen, &mut late] {
        simulation.checkpointer.secure(&mut simulation.run, &simulation.origin).unwrap();
        simulation.advance(9).unwrap();
    }
    device.destroy();

    assert!(matches!(chosen.run(), Err(Error::Device(message)) if message.contains("lost")));
    let resumed = Simulation::resume(&model, &Engine::Cpu.into(), &folder).unwrap();
    assert_eq!(resumed.position(), early.position());
    for (results, fell_back) in [(early.run(), true), (late.run(), true), (resumed.run(), false)] {
        let results = results.unwrap().in_memory().unwrap();
        assert_eq!((&results.summary.digest, &results.recordings), (&expected.summary.digest, &expected.recordings));
        assert_eq!(results.summary.backend.to_string().contains("the GPU failed"), fell_back);
    }
}
