//! Finds and opens adapters, and turns wgpu's faults into errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use serde::Serialize;

use crate::error::{Error, Result};

pub(super) const ARITHMETIC: &str = include_str!("../../../shaders/arithmetic.wgsl");
pub(super) const STORAGE_BUFFERS: u32 = 8;
const WIDE_ATOMICS: wgpu::Features = wgpu::Features::SHADER_INT64.union(wgpu::Features::SHADER_INT64_ATOMIC_ALL_OPS);

/// A GPU, or a driver that imitates one, as seen through one graphics API.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Adapter {
    /// The device's name, then the API in brackets.
    pub name: String,
    /// The driver and its version.
    pub driver: String,
    /// Whether it runs on the CPU.
    pub software: bool,
    /// Whether it has memory of its own.
    pub discrete: bool,
    /// The most bytes that a shader can see in one buffer.
    pub binding_limit: u64,
    /// The most storage buffers that a shader can see.
    pub storage_buffers: u32,
}

impl Adapter {
    /// Differs wherever the same model might compile to other code.
    pub(crate) fn identity(&self) -> String {
        format!("{}, {}, Spikelet {}", self.name, self.driver, env!("CARGO_PKG_VERSION"))
    }
}

struct Found {
    adapter: Adapter,
    handle: wgpu::Adapter,
    /// Some drivers crash when a process opens a device twice, so it is opened once and shared.
    device: OnceLock<std::result::Result<Arc<Device>, String>>,
}

/// Those of the `backends` that `WGPU_BACKEND` allows, and that can compute.
fn enumerate(backends: wgpu::Backends) -> Vec<wgpu::Adapter> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    descriptor.backends &= backends;
    let mut handles = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    handles.retain(|handle| {
        handle.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
            && handle.limits().max_storage_buffers_per_shader_stage >= STORAGE_BUFFERS
    });
    handles
}

/// Call it before any driver is used.
fn check_not_forked() -> Result<()> {
    static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
    if *FIRST_PROCESS.get_or_init(std::process::id) == std::process::id() {
        return Ok(());
    }
    Err(Error::NoAdapter("a GPU's driver does not survive a fork; start the process with `spawn`".into()))
}

/// Whether Vulkan, Metal or DX12 has a hardware GPU. Unlike [`adapters`], it keeps no driver loaded and leaves GL alone,
/// whose drivers crash a forked process at its exit.
pub fn has_hardware() -> Result<bool> {
    check_not_forked()?;
    Ok(enumerate(wgpu::Backends::PRIMARY).iter().any(|handle| !describe(handle).software))
}

/// The adapters that can compute, the likely fastest first.
fn found() -> &'static [Found] {
    static FOUND: OnceLock<Vec<Found>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut handles = enumerate(wgpu::Backends::all());
        handles.sort_by_key(|handle| {
            let info = handle.get_info();
            let kind = info.device_type;
            (kind == wgpu::DeviceType::Cpu, kind != wgpu::DeviceType::DiscreteGpu, info.backend == wgpu::Backend::Gl)
        });
        handles
            .into_iter()
            .map(|handle| Found { adapter: describe(&handle), handle, device: OnceLock::new() })
            .collect()
    })
}

fn describe(handle: &wgpu::Adapter) -> Adapter {
    let (info, limits) = (handle.get_info(), handle.limits());
    Adapter {
        name: format!("{} [{}]", info.name, info.backend),
        driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
        software: info.device_type == wgpu::DeviceType::Cpu,
        discrete: info.device_type == wgpu::DeviceType::DiscreteGpu,
        binding_limit: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
        storage_buffers: limits.max_storage_buffers_per_shader_stage,
    }
}

/// The adapters of this machine, the likely fastest first.
pub fn adapters() -> Vec<Adapter> {
    found().iter().map(|found| found.adapter.clone()).collect()
}

/// What a driver can and cannot do, beyond the limits that it reports.
#[derive(Clone, Copy)]
pub struct DriverLimits {
    /// Mesa's software driver gives an invocation this many loop iterations at most.
    pub loops: Option<usize>,
    /// Other software drivers may have such a cap too, so the kernels check.
    pub may_cut_loops: bool,
    /// SwiftShader takes minutes and many gigabytes to compile some unrolled shaders, even short ones.
    pub cannot_unroll: bool,
    /// Whether buffers can be marked `@coherent`. Only Metal before 3.2 lacks it, and its barriers need no such mark.
    pub has_coherent: bool,
    /// Whether it adds 64-bit integers atomically.
    pub has_wide_atomics: bool,
    /// The memory that the members of a workgroup share.
    pub workgroup_words: usize,
    /// For tests: workgroups take their work from the last to the first.
    pub is_reversed: bool,
    /// The most [events](super::work) in a submission.
    pub events: usize,
}

/// The slowest GPU of each kind should take no more than a second for these.
const INTEGRATED_EVENTS: usize = 1 << 29;
const DISCRETE_EVENTS: usize = 1 << 32;

/// Those of an integrated GPU with nothing beyond WebGPU's baseline.
impl Default for DriverLimits {
    fn default() -> Self {
        Self {
            loops: None,
            may_cut_loops: false,
            cannot_unroll: false,
            has_coherent: false,
            has_wide_atomics: false,
            workgroup_words: wgpu::Limits::default().max_compute_workgroup_storage_size as usize / 4,
            is_reversed: false,
            events: INTEGRATED_EVENTS,
        }
    }
}

pub struct Device {
    pub adapter: Adapter,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// Text that tests replace in every shader, and its replacement.
    planted_fault: Option<[String; 2]>,
    /// Serves all small downloads, so that a run makes no buffer between its steps.
    staging: Mutex<Option<wgpu::Buffer>>,
    /// The pipelines of the last few modules, the latest last, each with a hash of its text.
    pub(super) compiled: Mutex<Vec<(u128, Vec<wgpu::ComputePipeline>)>>,
    /// The first fault that no call was there to catch, such as the loss of the device.
    fault: Arc<Mutex<Option<String>>>,
}

impl Device {
    /// The place among the [`adapters`] of the first whose name contains `name`, in any case. `#0` is the first of all.
    pub fn number(name: Option<&str>) -> Result<usize> {
        check_not_forked()?;
        let wanted = name.unwrap_or("").to_lowercase();
        let names: Vec<&str> = found().iter().map(|found| &*found.adapter.name).collect();
        let number = match wanted.strip_prefix('#').and_then(|number| number.parse::<usize>().ok()) {
            Some(number) => (number < names.len()).then_some(number),
            None => names.iter().position(|name| name.to_lowercase().contains(&wanted)),
        };
        number.ok_or_else(|| {
            Error::NoAdapter(match name.filter(|_| !names.is_empty()) {
                Some(name) if name.starts_with('#') => {
                    format!("there is no adapter {name}; the last is #{}", names.len() - 1)
                }
                Some(name) => format!("no adapter's name contains `{name}`; choose from `{}`", names.join("`, `")),
                None => {
                    "no GPU adapter was found; install a Vulkan, Metal or DX12 driver, or use the `cpu` engine".into()
                }
            })
        })
    }

    /// Opens the adapter that [`number`](Self::number) finds.
    pub fn open(name: Option<&str>) -> Result<Arc<Self>> {
        let chosen = &found()[Self::number(name)?];
        let opened =
            chosen.device.get_or_init(|| Self::request(chosen).map(Arc::new).map_err(|cause| cause.to_string()));
        opened.clone().map_err(|cause| Error::Device(format!("cannot open {}: {cause}", chosen.adapter.name)))
    }

    fn request(found: &Found) -> std::result::Result<Self, wgpu::RequestDeviceError> {
        let useful = wgpu::Features::TIMESTAMP_QUERY | wgpu::Features::MEMORY_DECORATION_COHERENT | WIDE_ATOMICS;
        let required_features = found.handle.features() & useful;
        let descriptor =
            wgpu::DeviceDescriptor { required_features, required_limits: found.handle.limits(), ..Default::default() };
        let (device, queue) = pollster::block_on(found.handle.request_device(&descriptor))?;
        let fault = Arc::new(Mutex::new(None));
        let note = |fault: Arc<Mutex<Option<String>>>| {
            move |message: String| {
                fault.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(message);
            }
        };
        let (note_error, note_loss) = (note(fault.clone()), note(fault.clone()));
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| note_error(error.to_string())));
        device.set_device_lost_callback(move |_, message| note_loss(format!("the device was lost: {message}")));
        Ok(Self {
            adapter: found.adapter.clone(),
            device,
            queue,
            planted_fault: None,
            staging: Mutex::default(),
            compiled: Mutex::default(),
            fault,
        })
    }

    /// The same device with a fault: `faulty` stands in the shaders where `sound` stood.
    #[cfg(test)]
    pub fn with_fault(&self, sound: &str, faulty: &str) -> Arc<Self> {
        Arc::new(Self {
            // What is remembered of it must not pass for the sound device's.
            adapter: Adapter {
                driver: format!("{sound} as {faulty} at {:?}", std::time::SystemTime::now()),
                ..self.adapter.clone()
            },
            device: self.device.clone(),
            queue: self.queue.clone(),
            planted_fault: Some([sound.into(), faulty.into()]),
            staging: Mutex::default(),
            compiled: Mutex::default(),
            fault: self.fault.clone(),
        })
    }

    #[cfg(test)]
    pub fn destroy(&self) {
        self.device.destroy();
        drop(self.device.poll(wgpu::PollType::Poll));
    }

    pub(super) fn driver_limits(&self) -> DriverLimits {
        let is = |name| self.adapter.name.contains(name);
        DriverLimits {
            loops: is("llvmpipe").then_some(60_000),
            may_cut_loops: self.adapter.software,
            has_wide_atomics: self.device.features().contains(WIDE_ATOMICS),
            workgroup_words: self.device.limits().max_compute_workgroup_storage_size as usize / 4,
            is_reversed: false,
            cannot_unroll: is("SwiftShader"),
            has_coherent: self.device.features().contains(wgpu::Features::MEMORY_DECORATION_COHERENT),
            events: if self.adapter.discrete { DISCRETE_EVENTS } else { INTEGRATED_EVENTS },
        }
    }

    /// How long a round should take. A software adapter holds up no desktop.
    pub(super) fn round_time(&self) -> Duration {
        Duration::from_millis(if self.adapter.software { 5000 } else { 50 })
    }

    pub(super) fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::Device(format!("{}: {message}", self.adapter.name))
    }

    /// Runs calls to wgpu, and reports what went wrong in them.
    pub(super) fn checked<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let [first, second, memory] =
            [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let result = calls();
        let [memory, second, first] = [memory, second, first].map(|scope| pollster::block_on(scope.pop()));
        if memory.is_some() {
            return Err(self.error("out of memory; run fewer trials, or use the `cpu` engine"));
        }
        let fault = self.fault.lock().unwrap_or_else(PoisonError::into_inner).clone();
        fault.or(second.or(first).map(|error| error.to_string())).map_or(result, |message| Err(self.error(message)))
    }

    /// Compiles `source` after the arithmetic that all shaders share.
    pub(super) fn module(&self, source: &str) -> wgpu::ShaderModule {
        let mut text = format!("{ARITHMETIC}\n{source}");
        if let Some([sound, faulty]) = &self.planted_fault {
            text = text.replace(sound, faulty);
        }
        let source = wgpu::ShaderSource::Wgsl(text.into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some("spikelet"), source };
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop of the kernels counts to an end, and users' equations add no loop.
        unsafe { self.device.create_shader_module_trusted(descriptor, checks) }
    }

    pub(super) fn pipeline(
        &self,
        module: &wgpu::ShaderModule,
        layout: Option<&wgpu::PipelineLayout>,
        entry: &str,
    ) -> wgpu::ComputePipeline {
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(entry),
            layout,
            module,
            entry_point: Some(entry),
            // The kernels write workgroup memory before they read it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }

    /// The layouts for one group of buffers, numbered from 0. A uniform gets its offset with each dispatch.
    pub(super) fn layouts(
        &self,
        buffers: impl IntoIterator<Item = wgpu::BufferBindingType>,
    ) -> (wgpu::BindGroupLayout, wgpu::PipelineLayout) {
        let entry = |(binding, ty)| {
            let has_dynamic_offset = ty == wgpu::BufferBindingType::Uniform;
            let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None };
            wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
        };
        let entries = Vec::from_iter((0..).zip(buffers).map(entry));
        let group =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let pipeline = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&group)],
            immediate_size: 0,
        });
        (group, pipeline)
    }

    pub(super) fn bind<'a>(
        &self,
        layout: &wgpu::BindGroupLayout,
        resources: impl IntoIterator<Item = wgpu::BindingResource<'a>>,
    ) -> wgpu::BindGroup {
        let entries =
            Vec::from_iter((0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }));
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }

    /// A buffer of zeros. An empty one could not be bound, so it has at least four words.
    pub(super) fn buffer(&self, label: &str, words: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        #[cfg(test)]
        super::traffic::note(|traffic| traffic.buffers += 1);
        let (size, usage) = (4 * words.max(4) as u64, usage | wgpu::BufferUsages::COPY_DST);
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    pub(super) fn storage(&self, label: &str, words: usize) -> wgpu::Buffer {
        self.buffer(label, words, wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC)
    }

    pub(super) fn upload(&self, buffer: &wgpu::Buffer, first_word: usize, words: &[u32]) {
        self.queue.write_buffer(buffer, 4 * first_word as u64, bytemuck::cast_slice(words));
    }

    pub(super) fn download(&self, buffer: &wgpu::Buffer, first_word: usize, words: usize) -> Result<Vec<u32>> {
        const KEPT_WORDS: usize = 1 << 20;
        let new = |words| self.buffer("download", words, wgpu::BufferUsages::MAP_READ);
        // It is taken out while in use, so that threads do not wait for each other.
        let kept = || self.staging.lock().unwrap_or_else(PoisonError::into_inner);
        let staging = if words <= KEPT_WORDS { kept().take().unwrap_or_else(|| new(KEPT_WORDS)) } else { new(words) };
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 4 * first_word as u64, &staging, 0, 4 * words as u64);
        let submission = self.queue.submit([encoder.finish()]);
        let read = self.read(&staging, words, submission, <[u32]>::to_vec)?;
        if words <= KEPT_WORDS {
            *kept() = Some(staging);
        }
        Ok(read)
    }

    /// Waits for the submission that fills `staging`, and looks at its first words.
    pub(super) fn read<T>(
        &self,
        staging: &wgpu::Buffer,
        words: usize,
        submission: Option<wgpu::SubmissionIndex>,
        look: impl FnOnce(&[u32]) -> T,
    ) -> Result<T> {
        #[cfg(test)]
        super::traffic::note(|traffic| traffic.reads.push(4 * words));
        let (sender, receiver) = futures_intrusive::channel::shared::oneshot_channel();
        let slice = staging.slice(..4 * words as u64);
        slice.map_async(wgpu::MapMode::Read, move |result| drop(sender.send(result)));
        let wait = wgpu::PollType::Wait { submission_index: submission, timeout: None };
        // wgpu panics where the device is lost during the wait.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait))).map_err(|panic| {
            let cause = panic.downcast_ref::<String>().map_or("", |text| text);
            self.error(format!("the device was lost, or its driver failed. {cause}").trim_end())
        })?;
        polled.map_err(|cause| self.error(cause))?;
        let mapped = pollster::block_on(receiver.receive()).ok_or_else(|| self.error("a read was dropped"))?;
        mapped.map_err(|cause| self.error(cause))?;
        let seen = look(bytemuck::cast_slice(&slice.get_mapped_range().map_err(|cause| self.error(cause))?));
        staging.unmap();
        Ok(seen)
    }
}
