//! Takes a design, and gives what decides the speed of each kernel that its steps launch.

use std::collections::HashSet;

use serde::Serialize;

use super::dispatch::When;
use super::entry::Entry;
use super::jobs::{Memory, Sweep};
use super::shader::Shader;
use super::wgsl::Region;
use super::{Design, Device, buffers};
use crate::engine::Schedule;
use crate::error::Result;
use crate::ir::{Plan, Resource, Role};

/// All are for one copy of the network.
#[derive(Debug, Serialize)]
pub struct KernelCounts {
    pub schedule: Schedule,
    /// Phases in which the same things learn share a mode.
    pub mode: usize,
    pub name: &'static str,
    /// The steps of one dispatch. `None` if it runs whole episodes.
    pub steps: Option<usize>,
    pub threads: usize,
    pub workgroup: usize,
    /// The width of the atomics that sum arriving weights.
    pub atomic_bits: usize,
    /// The last three are for a step in which nothing fires. The bytes are those to and from the buffers.
    pub bytes: usize,
    pub barriers: usize,
    pub fences: usize,
}

impl Design {
    /// The kernels that steps launch, each with its module.
    fn step_kernels(&self) -> impl Iterator<Item = (usize, &Shader, &Entry)> {
        self.episodes.iter().enumerate().flat_map(|(mode, shader)| {
            let entries = shader.entries.iter().filter(|entry| matches!(entry.when, When::Step | When::Always));
            entries.map(move |entry| (mode, shader, entry))
        })
    }

    pub fn counts(&self, plan: &Plan) -> Vec<KernelCounts> {
        let counts = |(mode, shader, entry): (usize, &Shader, &Entry)| {
            let steps = (entry.when == When::Step).then_some(self.layout.window);
            let sweeps = HashSet::<&Sweep>::from_iter(&entry.counts.sweeps);
            let words = sweeps.into_iter().map(|sweep| words_in_a_step(plan, shader, *sweep, steps)).sum::<f64>();
            KernelCounts {
                schedule: self.layout.schedule,
                mode,
                name: entry.kernel,
                steps,
                threads: entry.invocations,
                workgroup: entry.workgroup,
                atomic_bits: if self.layout.driver.has_wide_atomics { 64 } else { 32 },
                bytes: if self.layout.schedule == Schedule::Thread { 0 } else { (4.0 * words) as usize },
                barriers: entry.counts.barriers,
                fences: entry.counts.fences,
            }
        };
        self.step_kernels().map(counts).collect()
    }

    /// Compiles each of those kernels, and then hands its counts to `compiled`. Nothing runs.
    pub fn compile_each(&self, plan: &Plan, device: &Device, mut compiled: impl FnMut(KernelCounts)) -> Result<()> {
        device.checked(|| {
            let (_, layout) = buffers::layouts(device);
            for ((_, shader, entry), counts) in self.step_kernels().zip(self.counts(plan)) {
                device.pipeline(&device.module(&shader.source), Some(&layout), &entry.name);
                compiled(counts);
            }
            Ok(())
        })
    }
}

/// What a sweep moves. State that has a home moves once in the `steps` of a dispatch.
fn words_in_a_step(plan: &Plan, shader: &Shader, sweep: Sweep, steps: Option<usize>) -> f64 {
    let layout = &shader.layout;
    let unless_at_home = |region: &Region| if region.has_home() { 0 } else { region.size };
    match sweep.memory {
        Memory::Planned(Resource::Field(field)) => match (&layout.fields[field], plan.fields[field].role, steps) {
            (region, role, Some(steps)) if region.has_home() && role != Role::Scratch => {
                region.size as f64 / steps as f64
            }
            (region, ..) => unless_at_home(region) as f64,
        },
        Memory::Planned(Resource::Spikes(source)) if sweep.writes => {
            let source = &layout.sources[source];
            (unless_at_home(&source.latest) + unless_at_home(&source.history).min(source.size)) as f64
        }
        Memory::Planned(Resource::Spikes(source)) => unless_at_home(&layout.sources[source].latest) as f64,
        Memory::Sums(projection) => 2.0 * unless_at_home(&layout.sums[projection]) as f64,
        _ => 0.0,
    }
}
