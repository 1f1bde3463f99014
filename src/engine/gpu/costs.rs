//! Measures what a device charges for the things that a step is made of.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::device::Device;
use crate::error::Result;

const KERNELS: &str = include_str!("../../../shaders/costs.wgsl");
/// 256 MiB, which is more than any GPU's cache.
const MOST_WORDS: usize = 1 << 26;
/// As many sums as a large network has.
const SUMS: usize = 1 << 17;
/// The iterations of a kernel that loops.
const TURNS: usize = 2000;
const ATOMIC_WORKGROUPS: usize = 4096;
/// A timing is repeated until it lasts this long, so that the cost of a submission is lost in it.
const LONG_ENOUGH: Duration = Duration::from_millis(20);

/// Times are in nanoseconds, by the host's clock.
#[derive(Debug, Serialize)]
pub struct Costs {
    /// A dispatch that does nothing, and waits for the one before.
    pub dispatch_ns: f64,
    /// What the host spends to encode and submit it.
    pub encode_ns: f64,
    pub workgroup_barrier_ns: f64,
    pub storage_barrier_ns: f64,
    /// A load from anywhere in a large buffer.
    pub load_ns: f64,
    /// One of a million atomic additions, to many words and to four.
    pub scattered_atomic_ns: f64,
    pub contended_atomic_ns: f64,
    /// Reading one word back.
    pub readback_ns: f64,
    /// Bytes read plus bytes written in a large copy.
    pub gigabytes_per_second: f64,
}

/// What one dispatch of a kernel takes, in nanoseconds.
struct Timing {
    host: f64,
    device: f64,
}

struct Rig<'a> {
    device: &'a Device,
    module: wgpu::ShaderModule,
    layout: wgpu::PipelineLayout,
    bindings: wgpu::BindGroup,
    vectors: wgpu::Buffer,
}

impl Device {
    pub fn costs(&self) -> Result<Costs> {
        let words = MOST_WORDS.min(self.adapter.binding_limit as usize / 4) & !0xfff;
        self.checked(|| {
            let rig = Rig::new(self, words);
            let each_turn = |kernel| Ok(rig.time(kernel, 1)?.device / TURNS as f64);
            let each_atomic =
                |kernel| Ok(rig.time(kernel, ATOMIC_WORKGROUPS)?.device / (256 * ATOMIC_WORKGROUPS) as f64);
            let (gigabytes_per_second, empty) =
                (4.0 * words as f64 / rig.time("copy", words / 8 / 256)?.device, rig.time("nothing", 1)?);
            Ok(Costs {
                dispatch_ns: empty.device,
                encode_ns: empty.host,
                workgroup_barrier_ns: each_turn("workgroup_barriers")?,
                storage_barrier_ns: each_turn("storage_barriers")?,
                load_ns: each_turn("dependent_loads")?,
                scattered_atomic_ns: each_atomic("scattered_atomics")?,
                contended_atomic_ns: each_atomic("contended_atomics")?,
                readback_ns: median(|| rig.time_readback())?,
                gigabytes_per_second,
            })
        })
    }
}

impl<'a> Rig<'a> {
    fn new(device: &'a Device, words: usize) -> Self {
        let storage = wgpu::BufferBindingType::Storage { read_only: false };
        let (group_layout, layout) = device.layouts([storage; 2]);
        let (vectors, sums) = (device.storage("vectors", words), device.storage("sums", SUMS));
        let bindings = device.bind(&group_layout, [&vectors, &sums].map(wgpu::Buffer::as_entire_binding));
        let module = device.module(&format!("const WORDS = {words}u; const TURNS = {TURNS}u;\n{KERNELS}"));
        Self { device, module, layout, bindings, vectors }
    }

    fn wait(&self) -> Result<()> {
        self.device.download(&self.vectors, 0, 1).map(drop)
    }

    fn time_readback(&self) -> Result<f64> {
        let started = Instant::now();
        self.wait().map(|()| started.elapsed().as_nanos() as f64)
    }

    fn time(&self, kernel: &str, workgroups: usize) -> Result<Timing> {
        let pipeline = self.device.pipeline(&self.module, Some(&self.layout), kernel);
        let run = |dispatches: u32| -> Result<Timing> {
            let started = Instant::now();
            let mut encoder = self.device.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &self.bindings, &[]);
            (0..dispatches).for_each(|_| pass.dispatch_workgroups(workgroups as u32, 1, 1));
            drop(pass);
            let commands = encoder.finish();
            let encoded = started.elapsed();
            self.device.queue.submit([commands]);
            let submitted = started.elapsed();
            self.wait()?;
            let finished = started.elapsed();
            let each = |time: Duration| time.as_nanos() as f64 / f64::from(dispatches);
            Ok(Timing { host: each(submitted), device: each(finished - encoded) })
        };
        run(1)?;
        let mut dispatches = 1;
        while run(dispatches)?.device * f64::from(dispatches) < LONG_ENOUGH.as_nanos() as f64 && dispatches < 4096 {
            dispatches *= 4;
        }
        Ok(Timing { host: median(|| Ok(run(dispatches)?.host))?, device: median(|| Ok(run(dispatches)?.device))? })
    }
}

fn median(measure: impl Fn() -> Result<f64>) -> Result<f64> {
    let mut values = [measure()?, measure()?, measure()?];
    values.sort_by(f64::total_cmp);
    Ok(values[1])
}
