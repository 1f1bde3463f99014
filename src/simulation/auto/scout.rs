//! Finds a GPU and brings up engines on it, on another thread, while the run goes on.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, TryRecvError};
use std::thread::JoinHandle;

use crate::engine::gpu::{Design, Device, Gpu, adapters, has_hardware, schedules_to_try};
use crate::engine::{self, Schedule};
use crate::error::{Error, Result, gigabytes};
use crate::ir::{FieldId, Plan};
use crate::simulation::{Backend, Engine, Options, memory, self_test};

/// What a driver may take to compile.
const COMPILER_BYTES: u64 = 1 << 29;

/// Gives `None` until the work is done. An error is the reason to do without its result.
pub type Pending<T> = Box<dyn FnMut() -> Option<std::result::Result<T, String>> + Send>;

/// An engine that is ready to be given a state.
pub struct Candidate {
    pub engine: Box<dyn engine::Engine>,
    pub backend: Backend,
}

pub struct Survey {
    /// The identity of the GPU.
    pub device: String,
    /// The likely fastest first.
    pub schedules: Vec<Schedule>,
}

pub trait Scout: Send {
    fn survey(&self) -> Pending<Survey>;

    fn bring_up(&self, schedule: Schedule) -> Pending<Candidate>;
}

pub struct GpuScout(Arc<Mission>);

pub struct Mission {
    plan: Arc<Plan>,
    adapter: Option<String>,
    binding_limit: Option<u64>,
    is_called_off: AtomicBool,
}

impl GpuScout {
    pub fn new(plan: Arc<Plan>, options: &Options) -> Self {
        Self(Mission::new(plan, options).into())
    }
}

impl Drop for GpuScout {
    fn drop(&mut self) {
        self.0.is_called_off.store(true, Ordering::Relaxed);
    }
}

impl Scout for GpuScout {
    fn survey(&self) -> Pending<Survey> {
        let mission = self.0.clone();
        in_background(move || mission.survey())
    }

    fn bring_up(&self, schedule: Schedule) -> Pending<Candidate> {
        let mission = self.0.clone();
        in_background(move || mission.bring_up(&Device::open(mission.adapter.as_deref())?, schedule, memory::unused()))
    }
}

impl Mission {
    pub fn new(plan: Arc<Plan>, options: &Options) -> Self {
        let (adapter, binding_limit) = (options.auto_adapter.clone(), options.binding_limit);
        Self { plan, adapter, binding_limit, is_called_off: false.into() }
    }

    fn survey(&self) -> Result<Survey> {
        if memory::unused() < COMPILER_BYTES {
            // Even listing the adapters loads their drivers.
            return Err(Error::Device("there is too little memory to look for a GPU".into()));
        }
        let number = has_hardware()?.then(|| Device::number(self.adapter.as_deref())).transpose()?;
        let hardware = number.map(|number| adapters().swap_remove(number)).filter(|adapter| !adapter.software);
        let hardware = hardware.ok_or_else(|| Error::NoAdapter("no hardware GPU was found".into()))?;
        Ok(Survey { device: hardware.identity(), schedules: schedules_to_try(&self.plan) })
    }

    /// The host has `unused` bytes of memory.
    pub fn bring_up(&self, device: &Arc<Device>, schedule: Schedule, unused: u64) -> Result<Candidate> {
        let design = Design::on(device, &self.plan, Some(schedule), self.binding_limit)?;
        // The host holds a copy of the state to fall back on, and another on its way to the GPU. An integrated GPU's
        // buffers are in the host's memory too.
        let copies = if device.adapter.discrete { 2 } else { 3 };
        let needed = copies * design.bytes(&self.plan) + COMPILER_BYTES;
        if needed > unused {
            let [needed, unused] = [needed, unused].map(|bytes| gigabytes(bytes as f64));
            return Err(Error::Device(format!("trying the GPU could take {needed} of memory, and {unused} is unused")));
        }
        self.check_wanted()?;
        if !self_test::passes(device, schedule)? {
            return Err(Error::Device(format!("{} fails the self-test", device.adapter.name)));
        }
        self.check_wanted()?;
        let mut engine = Box::new(Gpu::new(device.clone(), self.plan.clone(), design)?);
        self.check_wanted()?;
        engine::initialise(&mut *engine, &self.plan)?;
        // Reading waits for the uploads, which would otherwise count against the first span.
        engine::Engine::read(&mut *engine, engine::Item::Field(FieldId(0)), 0..1)?;
        let adapter = Some(device.adapter.name.clone());
        Ok(Candidate { engine, backend: Backend { adapter, schedule: Some(schedule), ..Backend::new(Engine::Gpu) } })
    }

    fn check_wanted(&self) -> Result<()> {
        if self.is_called_off.load(Ordering::Relaxed) { Err(Error::Usage("the run is over".into())) } else { Ok(()) }
    }
}

/// A driver can crash if the process unloads it while it compiles. So no run waits for these threads, but the end of
/// the thread that started them does.
struct Helpers {
    process: u32,
    threads: Vec<JoinHandle<()>>,
}

thread_local! {
    static HELPERS: RefCell<Helpers> = const { RefCell::new(Helpers { process: 0, threads: Vec::new() }) };
}

impl Helpers {
    /// Those that are still at work. A forked process has none of its parent's.
    fn busy(&mut self) -> &mut Vec<JoinHandle<()>> {
        if std::mem::replace(&mut self.process, std::process::id()) != std::process::id() {
            std::mem::forget(std::mem::take(&mut self.threads));
        }
        self.threads.retain(|thread| !thread.is_finished());
        &mut self.threads
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.busy().drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Whether an orderly end of this thread would wait for a GPU's driver.
#[cfg(feature = "cli")]
pub fn is_scouting() -> bool {
    HELPERS.with_borrow_mut(|helpers| !helpers.busy().is_empty())
}

fn in_background<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Pending<T> {
    let (sender, receiver) = mpsc::channel();
    // Compilers recurse deeply, and expect the stack of a main thread.
    let builder = std::thread::Builder::new().name("spikelet scout".into()).stack_size(16 << 20);
    let thread = builder.spawn(move || drop(sender.send(work().map_err(|error| error.to_string()))));
    HELPERS.with_borrow_mut(|helpers| helpers.busy().extend(thread));
    Box::new(move || match receiver.try_recv() {
        Ok(result) => Some(result),
        Err(TryRecvError::Empty) => None,
        Err(TryRecvError::Disconnected) => Some(Err("the GPU could not be brought up".into())),
    })
}
