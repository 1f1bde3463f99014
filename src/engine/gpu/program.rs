//! Compiled shaders, and how much work goes into one launch and one submission.

use super::device::Device;
use super::layout::Layout;
use super::script::Traffic;
use super::shader::{Entry, Shader};
use crate::engine::Schedule;
use crate::plan::{Phase, Plan};

/// Keeps a submission well under a desktop's watchdog, even on an integrated GPU.
const WORK_PER_SUBMISSION: usize = 1 << 31;
const WORDS_PER_SUBMISSION: usize = 1 << 22;
const PLAIN_STEPS: usize = 512;
const LOOPED_STEPS: usize = 8192;

pub struct Program {
    pub launches: Vec<(Entry, wgpu::ComputePipeline)>,
}

impl Program {
    pub fn compile(device: &Device, layout: &wgpu::PipelineLayout, shader: Shader) -> Self {
        if shader.entries.is_empty() {
            return Self { launches: Vec::new() };
        }
        let module = device.module(&shader.source);
        let compile = |entry: Entry| {
            let pipeline = device.pipeline(&module, Some(layout), &entry.name);
            (entry, pipeline)
        };
        Self { launches: shader.entries.into_iter().map(compile).collect() }
    }
}

/// The most steps in a row, in one phase.
#[derive(Clone, Copy)]
pub struct Pace {
    pub launch: u32,
    pub submission: u32,
}

impl Pace {
    /// `None` if one step alone would pass the driver's `loop_budget`. `limit` is the most words in a buffer.
    pub fn new(
        plan: &Plan,
        layout: &Layout,
        phase: &Phase,
        loops: [usize; 2],
        loop_budget: Option<usize>,
        limit: usize,
    ) -> Option<Self> {
        let replicas = layout.replicas_in(phase);
        let (lanes, words) = (layout.trials * replicas, WORDS_PER_SUBMISSION.min(limit - layout.script.header_words()));
        let is_plain = layout.schedule == Schedule::Plain;
        let submission = (if is_plain { PLAIN_STEPS } else { LOOPED_STEPS })
            .min(WORK_PER_SUBMISSION / (plan.work_per_step() * lanes))
            .min(layout.script.input.steps_within(words / replicas, phase.steps))
            .min(layout.script.output.steps_within(words / lanes, phase.steps))
            .max(1);
        let iterations = Traffic { step: loops[0], episode: loops[1] };
        let launch = match loop_budget {
            _ if is_plain => 1,
            Some(budget) if iterations.words(1, 1) > budget => return None,
            Some(budget) => iterations.steps_within(budget, phase.steps).clamp(1, submission),
            None => submission,
        };
        Some(Self { launch: launch as u32, submission: submission as u32 })
    }
}
