//! Takes a design, and gives what decides the speed of each kernel that its steps launch.

use serde::Serialize;

use super::dispatch::When;
use super::shader::Entry;
use super::{Design, Device, buffers};
use crate::engine::Schedule;
use crate::error::Result;

#[derive(Serialize)]
pub struct KernelCounts {
    pub schedule: Schedule,
    /// Phases in which the same things learn share a mode.
    pub mode: usize,
    pub name: &'static str,
    /// In each copy of the network.
    pub threads: usize,
    pub workgroup: usize,
    /// The steps of one dispatch. `None` if it runs whole episodes.
    pub steps: Option<usize>,
}

impl Design {
    fn counts(&self, mode: usize, entry: &Entry) -> KernelCounts {
        KernelCounts {
            schedule: self.layout.schedule,
            mode,
            name: entry.kernel,
            threads: entry.invocations,
            workgroup: entry.workgroup,
            steps: (entry.when == When::Step).then_some(self.layout.window),
        }
    }

    /// Compiles each kernel of a step, and then hands its counts to `compiled`. Nothing runs.
    pub fn compile_each(&self, device: &Device, mut compiled: impl FnMut(KernelCounts)) -> Result<()> {
        device.checked(|| {
            let (_, layout) = buffers::layouts(device);
            for (mode, shader) in self.episodes.iter().enumerate() {
                let module = device.module(&shader.source);
                for entry in shader.entries.iter().filter(|entry| matches!(entry.when, When::Step | When::Always)) {
                    device.pipeline(&module, Some(&layout), &entry.name);
                    compiled(self.counts(mode, entry));
                }
            }
            Ok(())
        })
    }
}
