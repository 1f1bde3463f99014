//! Compiled shaders.

use super::device::Device;
use super::shader::{Entry, Shader};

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
