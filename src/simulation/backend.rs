//! Chooses an engine and starts it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use fearless_simd::Level;
use serde::{Deserialize, Serialize};

use super::auto::{Auto, GpuScout, STARTS_ON_CPU};
use super::{Planned, Simulation, self_test};
use crate::engine::Schedule;
use crate::engine::cpu::Cpu;
use crate::engine::gpu::{Design, Device, Gpu, adapters};
use crate::engine::reference::Reference;
use crate::error::{Error, Result};
use crate::model::Model;

/// What does the arithmetic. All engines give the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// `Cpu` at first, and in a long run whichever of that and `Gpu` is measured to be faster. It takes no software adapter.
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
    /// The adapter that `Auto` tries, named in the same way; by default the first.
    pub auto_adapter: Option<String>,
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
    /// What a user would not expect of its adapter.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let name = self.adapter.as_deref().unwrap_or_default();
        let is_software = self.adapter.is_some() && adapters().iter().any(|known| known.name == name && known.software);
        let software = is_software.then(|| {
            format!(
                "{name} is not a GPU: it imitates one on the CPU, far more slowly than the `cpu` engine. If this machine \
                 has a GPU, its Vulkan driver is missing, as it often is in a container or on a cluster node"
            )
        });
        let inexact = format!("{name} fails the self-test, so its bits may differ from those of other engines");
        software.into_iter().chain(self.bits_may_differ.then_some(inexact))
    }

    pub(super) fn new(engine: Engine) -> Self {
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
            Engine::Auto => self.start_auto(options),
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
        let mut simulation = self.start_untested_gpu(options, device)?;
        simulation.backend.bits_may_differ =
            !self_test::passes(device, simulation.backend.schedule.unwrap_or(Schedule::Plain))?;
        Ok(simulation)
    }

    /// On the caller's thread, since wgpu keeps a record of each thread that has used it.
    pub fn start_untested_gpu(&self, options: &Options, device: &Arc<Device>) -> Result<Simulation> {
        let design = Design::on(device, &self.plan, options.schedule, options.binding_limit)?;
        let engine = Gpu::new(device.clone(), self.plan.clone(), design)?;
        let backend = Backend { adapter: Some(device.adapter.name.clone()), ..Backend::new(Engine::Gpu) };
        Simulation::on(self, Box::new(engine), backend)
    }

    fn start_auto(&self, options: &Options) -> Result<Simulation> {
        let mut simulation = self.start_cpu(None, Level::new())?;
        let scout = GpuScout::new(self.plan.clone(), options);
        simulation.auto = Some(Auto::new(&self.plan, self.threads.current_num_threads(), scout));
        simulation.backend.chosen_because = Some(STARTS_ON_CPU.into());
        Ok(simulation)
    }

    /// What a run would start on.
    pub fn foresee(&self, options: &Options) -> Result<Backend> {
        let backend = |engine| Backend { schedule: options.schedule, ..Backend::new(engine) };
        Ok(match options.implied_engine()? {
            Engine::Auto => Backend { chosen_because: Some(STARTS_ON_CPU.into()), ..backend(Engine::Cpu) },
            Engine::Gpu => {
                let adapter = adapters().swap_remove(Device::number(options.adapter.as_deref())?);
                Backend { adapter: Some(adapter.name), ..backend(Engine::Gpu) }
            }
            other => backend(other),
        })
    }
}

#[cfg(test)]
impl Simulation {
    pub(crate) fn on_device(model: &Model, device: &Arc<Device>) -> Result<Self> {
        let simulation = Planned::new(model, &Options::default())?.start_untested_gpu(&Options::default(), device)?;
        Ok(Self { model: model.clone(), ..simulation })
    }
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
