//! The buffers of a simulation, made once.

use std::ops::Range;

use super::device::{Device, STORAGE_BUFFERS};
use super::dispatch::Dispatch;
use super::layout::Layout;
use super::pace::Pace;
use crate::ir::Plan;

const SCRIPT_BINDING: u32 = 4;

/// As many trials as fit the adapter's bindings. Waves take turns.
pub struct Wave {
    pub trials: Range<usize>,
    pub state: wgpu::Buffer,
    pub tallies: wgpu::Buffer,
    /// For each bank, the weights and their changes.
    pub banks: Vec<[wgpu::Buffer; 2]>,
    /// For each bank.
    pub bindings: Vec<wgpu::BindGroup>,
}

pub struct Buffers {
    pub pipeline_layout: wgpu::PipelineLayout,
    /// For each bank.
    pub commons: Vec<wgpu::Buffer>,
    pub waves: Vec<Wave>,
    pub dispatches: wgpu::Buffer,
    pub script: wgpu::Buffer,
    pub output: wgpu::Buffer,
    /// The host reads one while the device fills the other.
    pub staging: [wgpu::Buffer; 2],
}

impl Buffers {
    pub fn new(device: &Device, plan: &Plan, layout: &Layout, paces: &[Pace]) -> Self {
        let most = |words: &dyn Fn(usize, u32, u32) -> usize| {
            let phases = plan.phases.iter().zip(paces);
            phases
                .map(|(phase, pace)| words(layout.replicas_in(phase), pace.longest_round, phase.steps))
                .fold(0, usize::max)
        };
        let (traffic, header) = (&layout.script, layout.script.header_words());
        let script = device.storage(
            "script",
            header
                + traffic.copies(layout.trials)
                    * most(&|replicas, steps, length| replicas * traffic.input.words(steps, length)),
        );
        let output_words =
            header + layout.trials * most(&|replicas, steps, length| replicas * traffic.output.words(steps, length));
        let output = device.storage("output", output_words);
        let dispatches = device.buffer(
            "dispatches",
            Dispatch::STRIDE * (layout.lead + 1) * most(&|_, steps, _| steps as usize),
            wgpu::BufferUsages::UNIFORM,
        );

        let commons: Vec<_> = layout.banks.iter().map(|bank| device.storage("commons", bank.common.words)).collect();
        for (projection, shards) in plan.projections.iter().zip(&layout.shards) {
            for shard in shards {
                let Some((csr, sparse)) = shard.csr.as_ref().zip(projection.sparse()) else { continue };
                csr.write_tables(projection, sparse, |at, words| device.upload(&commons[shard.bank], at, words));
                // The upload's own copy is freed only after a submission.
                device.queue.submit([]);
            }
        }
        let (group_layout, pipeline_layout) = layouts(device);
        let wave = |first: usize| {
            let state = device.storage("state", layout.state.words * layout.lanes());
            let tallies = device.storage("tallies", layout.tallies.words * layout.lanes());
            let sums = device.storage("sums", 2 * layout.all_sums.words * layout.lanes());
            let banks: Vec<_> = layout
                .banks
                .iter()
                .map(|bank| {
                    [("weights", bank.own), ("changes", bank.changes)]
                        .map(|(label, arena)| device.storage(label, arena.words * layout.trials))
                })
                .collect();
            let bind = |([bank, changes], common): (&[wgpu::Buffer; 2], &wgpu::Buffer)| {
                let size = wgpu::BufferSize::new(4 * Dispatch::STRIDE as u64);
                let uniform =
                    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &dispatches, offset: 0, size });
                let storage = [&state, bank, &tallies, &script, &output, common, changes, &sums]
                    .map(wgpu::Buffer::as_entire_binding);
                device.bind(&group_layout, [uniform].into_iter().chain(storage))
            };
            let bindings = banks.iter().zip(&commons).map(bind).collect();
            Wave { trials: first..plan.trials.min(first + layout.trials), state, tallies, banks, bindings }
        };
        Self {
            pipeline_layout,
            waves: (0..plan.trials).step_by(layout.trials).map(wave).collect(),
            staging: [(); 2].map(|()| device.buffer("staging", output_words, wgpu::BufferUsages::MAP_READ)),
            commons,
            dispatches,
            script,
            output,
        }
    }
}

pub fn layouts(device: &Device) -> (wgpu::BindGroupLayout, wgpu::PipelineLayout) {
    device.layouts((0..=STORAGE_BUFFERS).map(binding_type))
}

/// The bindings of `context.wgsl`.
fn binding_type(binding: u32) -> wgpu::BufferBindingType {
    match binding {
        0 => wgpu::BufferBindingType::Uniform,
        _ => wgpu::BufferBindingType::Storage { read_only: binding == SCRIPT_BINDING },
    }
}
