//! Chooses an engine and starts it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use fearless_simd::Level;
use serde::{Deserialize, Serialize};

use super::{Planned, Simulation, self_test};
use crate::engine::Schedule;
use crate::engine::cpu::Cpu;
use crate::engine::gpu::{Design, Device, Gpu, adapters};
use crate::engine::reference::Reference;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::plan::{Plan, steps_in};

const GPU_IS_FASTER: &str = "estimated to be faster than the CPU for this model";

/// What does the arithmetic. All engines give the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// Whichever of `Gpu` and `Cpu` is likely to be faster. It takes no software adapter.
    #[default]
    Auto,
    /// Compute shaders, on a software adapter if there is no other.
    Gpu,
    /// SIMD and threads.
    Cpu,
    /// Plain and slow; the judge of the others.
    Reference,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Auto, Self::Gpu, Self::Cpu, Self::Reference];
        let unknown = || Error::unknown_name("engine", name, all.map(|engine| engine.to_string()));
        all.into_iter().find(|engine| engine.to_string() == name).ok_or_else(unknown)
    }
}

/// How to run a model. None of it changes a result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The engine.
    pub engine: Engine,
    /// Threads for building the network and for the `cpu` engine; by default one for each core.
    pub threads: Option<usize>,
    /// Part of the name of the adapter to use, or `#` and its place among the [`adapters`]. Under `Auto` it selects the `gpu` engine.
    pub adapter: Option<String>,
    /// By default the engine chooses. Under `Auto` it selects its engine.
    pub schedule: Option<Schedule>,
    /// The most bytes in one GPU buffer, if lower than the adapter's limit.
    pub binding_limit: Option<u64>,
    /// Runs only these of the model's trials, for [`Results::join`](super::Results::join).
    pub trials: Option<std::ops::Range<usize>>,
}

impl From<Engine> for Options {
    fn from(engine: Engine) -> Self {
        Self { engine, ..Self::default() }
    }
}

impl From<Schedule> for Options {
    fn from(schedule: Schedule) -> Self {
        Self { schedule: Some(schedule), ..Self::default() }
    }
}

/// What a simulation runs on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backend {
    /// Never `Auto`.
    pub engine: Engine,
    /// The adapter's name, for the `gpu` engine.
    pub adapter: Option<String>,
    /// How the engine shares out its work.
    pub schedule: Option<Schedule>,
    /// Why `Auto` chose it.
    pub chosen_because: Option<String>,
    /// True on a device that fails the self-test.
    pub bits_may_differ: bool,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.engine)?;
        self.adapter.iter().try_for_each(|adapter| write!(f, " on {adapter}"))?;
        self.schedule.iter().try_for_each(|schedule| write!(f, ", schedule {schedule}"))?;
        self.chosen_because.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

impl Backend {
    fn new(engine: Engine) -> Self {
        Self { engine, adapter: None, schedule: None, chosen_because: None, bits_may_differ: false }
    }
}

impl Options {
    /// A schedule or an adapter selects its own.
    fn implied_engine(&self) -> Result<Engine> {
        let by_schedule = self
            .schedule
            .map(|s| (if s.is_for_gpu() { Engine::Gpu } else { Engine::Cpu }, format!("the `{s}` schedule")));
        let by_adapter = self.adapter.as_ref().map(|_| (Engine::Gpu, "an adapter".to_owned()));
        let mut engine = self.engine;
        for (implied, option) in by_schedule.into_iter().chain(by_adapter) {
            if engine != Engine::Auto && engine != implied {
                return Err(Error::Usage(format!("{option} is for the `{implied}` engine, not for `{engine}`")));
            }
            engine = implied;
        }
        Ok(engine)
    }
}

impl Planned {
    pub fn start(&self, options: &Options) -> Result<Simulation> {
        match options.implied_engine()? {
            Engine::Auto => self.start_fastest(options),
            Engine::Gpu => self.start_gpu(options, &Device::open(options.adapter.as_deref())?),
            Engine::Cpu => self.start_cpu(options.schedule, Level::new()),
            Engine::Reference => self.start_reference(),
        }
    }

    pub fn start_reference(&self) -> Result<Simulation> {
        Simulation::on(self, Box::new(Reference::new(self.plan.clone())?), Backend::new(Engine::Reference))
    }

    pub fn start_cpu(&self, schedule: Option<Schedule>, level: Level) -> Result<Simulation> {
        self.threads.install(|| {
            let engine = Cpu::new(self.plan.clone(), schedule, self.threads.clone(), level)?;
            Simulation::on(self, Box::new(engine), Backend::new(Engine::Cpu))
        })
    }

    pub fn start_gpu(&self, options: &Options, device: &Arc<Device>) -> Result<Simulation> {
        let bits_may_differ = !self_test::passes(device)?;
        let mut simulation = self.start_untested_gpu(options, device)?;
        simulation.backend.bits_may_differ = bits_may_differ;
        Ok(simulation)
    }

    /// On the caller's thread, since wgpu keeps a record of each thread that has used it.
    pub fn start_untested_gpu(&self, options: &Options, device: &Arc<Device>) -> Result<Simulation> {
        let engine = Gpu::new(device.clone(), self.plan.clone(), options.schedule, options.binding_limit)?;
        let backend = Backend { adapter: Some(device.adapter.name.clone()), ..Backend::new(Engine::Gpu) };
        Simulation::on(self, Box::new(engine), backend)
    }

    /// The error is the reason for `Auto` to take the CPU.
    fn faster_device(&self) -> std::result::Result<Arc<Device>, String> {
        match gpu_is_worth_it(&self.plan, self.threads.current_num_threads()) {
            false => Err("estimated to be faster than a GPU for this model".into()),
            true if adapters().iter().all(|adapter| adapter.software) => Err("no hardware GPU was found".into()),
            true => Device::open(None).map_err(|error| error.to_string()),
        }
    }

    /// What a run would take, unless the device then turns out to be too small.
    pub fn foresee(&self, options: &Options) -> Result<Backend> {
        let (engine, device, chosen_because) = match options.implied_engine()? {
            Engine::Auto => match self.faster_device().and_then(|device| check_exact(&device).map(|()| device)) {
                Ok(device) => (Engine::Gpu, Some(device), Some(GPU_IS_FASTER.into())),
                Err(reason) => (Engine::Cpu, None, Some(reason)),
            },
            Engine::Gpu => (Engine::Gpu, Some(Device::open(options.adapter.as_deref())?), None),
            other => (other, None, None),
        };
        let adapter = device.map(|device| device.adapter.name.clone());
        Ok(Backend { adapter, schedule: options.schedule, chosen_because, ..Backend::new(engine) })
    }

    fn start_fastest(&self, options: &Options) -> Result<Simulation> {
        let (mut simulation, reason) =
            match self.faster_device().and_then(|device| self.start_if_exact(options, &device)) {
                Ok(mut simulation) => {
                    simulation.fall_back_to_cpu();
                    (simulation, GPU_IS_FASTER.into())
                }
                Err(reason) => (self.start_cpu(None, Level::new())?, reason),
            };
        simulation.backend.chosen_because = Some(reason);
        Ok(simulation)
    }

    /// The error is the reason to take the CPU instead.
    pub fn start_if_exact(&self, options: &Options, device: &Arc<Device>) -> std::result::Result<Simulation, String> {
        check_exact(device).and_then(|()| self.start_untested_gpu(options, device).map_err(|error| error.to_string()))
    }
}

#[cfg(test)]
impl Simulation {
    pub(crate) fn on_device(model: &Model, device: &Arc<Device>) -> Result<Self> {
        let simulation = Planned::new(model, &Options::default())?.start_untested_gpu(&Options::default(), device)?;
        Ok(Self { model: model.clone(), ..simulation })
    }
}

fn check_exact(device: &Arc<Device>) -> std::result::Result<(), String> {
    match self_test::passes(device) {
        Ok(true) => Ok(()),
        Ok(false) => Err(format!("{} fails the self-test", device.adapter.name)),
        Err(error) => Err(error.to_string()),
    }
}

/// Compares rough times. The CPU's rates are measured; the GPU's are assumed.
fn gpu_is_worth_it(plan: &Plan, threads: usize) -> bool {
    const CPU_WORK_PER_SECOND: f64 = 1e10;
    const GAIN_FROM_PACKING: f64 = 20.0;
    const GPU_WORK_PER_SECOND: f64 = 1e12;
    const GPU_START_SECONDS: f64 = 0.5;
    const GPU_STEP_SECONDS: f64 = 1e-5;
    let gain = if Cpu::packs_trials(plan) { GAIN_FROM_PACKING } else { 1.0 };
    let work = (plan.work_per_step() * plan.trials) as f64 * steps_in(&plan.phases) as f64 / gain;
    let in_a_row =
        |phase: &crate::plan::Phase| f64::from(phase.steps) * f64::from(phase.episodes.div_ceil(phase.width));
    let waiting = GPU_STEP_SECONDS * plan.phases.iter().map(in_a_row).sum::<f64>();
    GPU_START_SECONDS + waiting.max(work / GPU_WORK_PER_SECOND) < work / (CPU_WORK_PER_SECOND * threads as f64)
}

/// The WGSL modules that the `gpu` engine compiles for a model, for the tests that translate them. It needs no adapter.
#[doc(hidden)]
pub fn shader_sources(model: &Model, options: &Options) -> Result<Vec<String>> {
    let limit = options.binding_limit.unwrap_or(wgpu::Limits::default().max_storage_buffer_binding_size);
    Ok(Design::new(
        &Planned::new(model, options)?.plan,
        options.schedule.filter(|s| s.is_for_gpu()),
        limit,
        Default::default(),
    )?
    .sources())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Neurons, Norm, Normalize, Projection, Value};

    #[test]
    fn narrower_instruction_sets_give_the_same_bits() {
        let mut model = self_test::network().trials(3).episodes(2);
        model.populations.entry("cells".into()).and_modify(|cells| cells.size = 70);
        let normalize = Normalize { norm: Norm::L2, to: 1.0, neurons: Neurons::Fired };
        model.projections.entry("recurrent".into()).and_modify(|recurrent| recurrent.normalize = Some(normalize));
        let long_weights = Value::from([1e-4, 1e-4, 1e-4, 0.1].repeat(16 * 70 / 4));
        let model = model.projection("wide", Projection::new("noise", "cells", long_weights));
        let planned = Planned::new(&model, &Options { threads: Some(2), ..Options::default() }).unwrap();
        let expected = planned.start_reference().unwrap().run().unwrap().summary.digest;
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let levels = [best.as_avx2().map(Level::Avx2), best.as_sse4_2().map(Level::Sse4_2), Some(Level::baseline())];
        #[cfg(not(target_arch = "x86_64"))]
        let levels = [Some(best), Some(Level::baseline())];
        for level in levels.into_iter().flatten() {
            for schedule in Schedule::ALL.into_iter().filter(|schedule| !schedule.is_for_gpu()) {
                let results = planned.start_cpu(Some(schedule), level).unwrap().run().unwrap();
                assert_eq!(results.summary.digest, expected, "{schedule} with {level:?}");
            }
        }
    }
}
