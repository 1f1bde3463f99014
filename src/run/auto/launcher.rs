//! Finds a GPU and launches engines on it, on another thread, while the run goes on.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, TryRecvError};
use std::thread::JoinHandle;

use crate::engine::gpu::{Demands, Design, Device, Gpu, adapters, has_hardware, schedules_to_try};
use crate::engine::{self, Schedule};
use crate::error::{Error, Result, gigabytes};
use crate::ir::{FieldId, Plan};
use crate::run::instance::Instance;
use crate::run::memory;
use crate::run::options::{Backend, Engine, Options};
use crate::run::start::SelfTest;

/// What a driver may take to compile.
const COMPILER_BYTES: u64 = 1 << 29;

/// Gives `None` until the work is done. An error is the reason to do without its result.
pub type Pending<T> = Box<dyn FnMut() -> Option<std::result::Result<T, String>> + Send>;

pub struct GpuInfo {
    /// The identity of the GPU.
    pub device: String,
    /// The likely fastest first.
    pub schedules: Vec<Schedule>,
}

/// Tests replace it with stand-ins for the engines.
pub trait Launcher: Send {
    fn find_gpu(&self) -> Pending<GpuInfo>;

    /// Gives an engine that is ready to take a state.
    fn launch(&self, schedule: Schedule) -> Pending<Instance>;
}

pub struct BackgroundLauncher(Arc<GpuRequest>);

/// What the launcher's threads need to know of a run.
pub struct GpuRequest {
    plan: Arc<Plan>,
    adapter: Option<String>,
    binding_limit: Option<u64>,
    self_test: SelfTest,
    is_cancelled: AtomicBool,
}

impl BackgroundLauncher {
    pub fn new(plan: Arc<Plan>, options: &Options, self_test: SelfTest) -> Self {
        Self(GpuRequest::new(plan, options, self_test).into())
    }
}

impl Drop for BackgroundLauncher {
    fn drop(&mut self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl Launcher for BackgroundLauncher {
    fn find_gpu(&self) -> Pending<GpuInfo> {
        let request = self.0.clone();
        in_background(move || request.find_gpu())
    }

    fn launch(&self, schedule: Schedule) -> Pending<Instance> {
        let request = self.0.clone();
        in_background(move || request.launch(&Device::open(request.adapter.as_deref())?, schedule, memory::unused()))
    }
}

impl GpuRequest {
    pub fn new(plan: Arc<Plan>, options: &Options, self_test: SelfTest) -> Self {
        let (adapter, binding_limit) = (options.auto_adapter.clone(), options.binding_limit);
        Self { plan, adapter, binding_limit, self_test, is_cancelled: false.into() }
    }

    fn find_gpu(&self) -> Result<GpuInfo> {
        if memory::unused() < COMPILER_BYTES {
            // Even listing the adapters loads their drivers.
            return Err(Error::Device("there is too little memory to look for a GPU".into()));
        }
        let number = has_hardware()?.then(|| Device::number(self.adapter.as_deref())).transpose()?;
        let hardware = number.map(|number| adapters().swap_remove(number)).filter(|adapter| !adapter.software);
        let hardware = hardware.ok_or_else(|| Error::NoAdapter("no hardware GPU was found".into()))?;
        Ok(GpuInfo { device: hardware.identity(), schedules: schedules_to_try(&self.plan) })
    }

    /// The host has `unused` bytes of memory.
    pub fn launch(&self, device: &Arc<Device>, schedule: Schedule, unused: u64) -> Result<Instance> {
        let design = Design::on(
            device,
            &self.plan,
            Demands { schedule: Some(schedule), binding_limit: self.binding_limit, ..Demands::default() },
        )?;
        // The host holds a copy of the state to fall back on, and another on its way to the GPU. An integrated GPU's
        // buffers are in the host's memory too.
        let copies = if device.adapter.discrete { 2 } else { 3 };
        let needed = copies * design.bytes(&self.plan) + COMPILER_BYTES;
        if needed > unused {
            let [needed, unused] = [needed, unused].map(|bytes| gigabytes(bytes as f64));
            return Err(Error::Device(format!("trying the GPU could take {needed} of memory, and {unused} is unused")));
        }
        self.check_wanted()?;
        if !(self.self_test)(device, schedule)? {
            return Err(Error::Device(format!("{} fails the self-test", device.adapter.name)));
        }
        self.check_wanted()?;
        let mut engine = Box::new(Gpu::new(device.clone(), self.plan.clone(), design)?);
        self.check_wanted()?;
        engine::initialise(&mut *engine, &self.plan)?;
        // Reading waits for the uploads, which would otherwise count against the first span.
        engine::Engine::read(&mut *engine, engine::Item::Field(FieldId(0)), 0..1)?;
        let adapter = Some(device.adapter.name.clone());
        let backend = Backend { adapter, schedule: Some(schedule), ..Backend::new(Engine::Gpu) };
        Ok(Instance { plan: self.plan.clone(), engine, backend })
    }

    fn check_wanted(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(Error::Usage("the run is over".into())) } else { Ok(()) }
    }
}

/// A driver can crash if the process unloads it while it compiles. So no run waits for these threads, but the end of
/// the thread that started them does.
struct LauncherThreads {
    process: u32,
    threads: Vec<JoinHandle<()>>,
}

thread_local! {
    static THREADS: RefCell<LauncherThreads> = const { RefCell::new(LauncherThreads { process: 0, threads: Vec::new() }) };
}

impl LauncherThreads {
    /// Those that are still at work. A forked process has none of its parent's.
    fn busy(&mut self) -> &mut Vec<JoinHandle<()>> {
        if std::mem::replace(&mut self.process, std::process::id()) != std::process::id() {
            std::mem::forget(std::mem::take(&mut self.threads));
        }
        self.threads.retain(|thread| !thread.is_finished());
        &mut self.threads
    }
}

impl Drop for LauncherThreads {
    fn drop(&mut self) {
        self.busy().drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Whether an orderly end of this thread would wait for a GPU's driver.
#[cfg(feature = "cli")]
pub fn is_launching_gpu() -> bool {
    THREADS.with_borrow_mut(|threads| !threads.busy().is_empty())
}

fn in_background<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Pending<T> {
    let (sender, receiver) = mpsc::channel();
    // Compilers recurse deeply, and expect the stack of a main thread.
    let builder = std::thread::Builder::new().name("spikelet launch".into()).stack_size(16 << 20);
    let thread = builder.spawn(move || drop(sender.send(work().map_err(|error| error.to_string()))));
    THREADS.with_borrow_mut(|threads| threads.busy().extend(thread));
    Box::new(move || match receiver.try_recv() {
        Ok(result) => Some(result),
        Err(TryRecvError::Empty) => None,
        Err(TryRecvError::Disconnected) => Some(Err("the GPU could not be brought up".into())),
    })
}
