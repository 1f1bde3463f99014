//! Takes a built model and the options of a run, and gives the engine that they ask for, ready for its first step.

use std::sync::Arc;

use super::build::BuiltModel;
use super::instance::Instance;
use super::options::{Backend, Engine, Options};
use crate::engine::Schedule;
use crate::engine::cpu::{Cpu, Processor};
use crate::engine::gpu::{Design, Device, Gpu, adapters};
use crate::engine::reference::Reference;
use crate::error::Result;
use crate::model::Model;

const STARTS_ON_CPU: &str = "`auto` starts here, and tries a GPU if the run turns out long";

/// Tells whether a device gives the CPU's bits under a schedule. It is handed in, since it makes whole runs itself.
pub type SelfTest = fn(&Arc<Device>, Schedule) -> Result<bool>;

pub fn start_engine(built: &BuiltModel, options: &Options, self_test: SelfTest) -> Result<Instance> {
    match options.implied_engine()? {
        Engine::Auto => {
            let mut instance = start_cpu(built, None, Processor::default())?;
            instance.backend.chosen_because = Some(STARTS_ON_CPU.into());
            Ok(instance)
        }
        Engine::Gpu => start_gpu(built, options, &Device::open(options.adapter.as_deref())?, self_test),
        Engine::Cpu => start_cpu(
            built,
            options.schedule,
            Processor { generates_code: !options.no_accelerators, ..Processor::default() },
        ),
        Engine::Reference => start_reference(built),
    }
}

pub fn start_reference(built: &BuiltModel) -> Result<Instance> {
    let engine = Reference::new(built.plan.clone())?;
    Instance::new(built.plan.clone(), Box::new(engine), Backend::new(Engine::Reference))
}

pub fn start_cpu(built: &BuiltModel, schedule: Option<Schedule>, processor: Processor) -> Result<Instance> {
    built.threads.install(|| {
        let engine = Cpu::new(built.plan.clone(), schedule, built.threads.clone(), processor)?;
        Instance::new(built.plan.clone(), Box::new(engine), Backend::new(Engine::Cpu))
    })
}

pub fn start_gpu(built: &BuiltModel, options: &Options, device: &Arc<Device>, self_test: SelfTest) -> Result<Instance> {
    let mut instance = start_untested_gpu(built, options, device)?;
    let schedule = instance.backend.schedule.unwrap_or(Schedule::Plain);
    instance.backend.bits_may_differ = !self_test(device, schedule)?;
    Ok(instance)
}

/// On the caller's thread, since wgpu keeps a record of each thread that has used it.
pub fn start_untested_gpu(built: &BuiltModel, options: &Options, device: &Arc<Device>) -> Result<Instance> {
    let design = Design::on(device, &built.plan, options.demands())?;
    let engine = Gpu::new(device.clone(), built.plan.clone(), design)?;
    let backend = Backend { adapter: Some(device.adapter.name.clone()), ..Backend::new(Engine::Gpu) };
    Instance::new(built.plan.clone(), Box::new(engine), backend)
}

/// What a run would start on.
pub fn foresee_backend(options: &Options) -> Result<Backend> {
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

/// The WGSL modules that the `gpu` engine compiles for a model, for the tests that translate them. It needs no adapter.
#[doc(hidden)]
pub fn shader_sources(model: &Model, options: &Options) -> Result<Vec<String>> {
    let limit = options.binding_limit.unwrap_or(wgpu::Limits::default().max_storage_buffer_binding_size);
    let (built, schedule) = (BuiltModel::new(model, options)?, options.schedule.filter(|s| s.is_for_gpu()));
    Ok(Design::new(&built.plan, schedule, limit, Default::default())?.sources())
}
