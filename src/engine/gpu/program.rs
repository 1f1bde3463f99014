//! Takes shaders, and gives their pipelines. A device keeps the last few, since a model that is run again with another
//! seed or other weights has the same shaders.

use std::sync::PoisonError;

use xxhash_rust::xxh3::xxh3_128;

use super::device::Device;
use super::entry::Entry;
use super::shader::Shader;

const KEPT_MODULES: usize = 16;

pub struct Program {
    pub launches: Vec<(Entry, wgpu::ComputePipeline)>,
    /// As [`Shader::lead`].
    pub lead: usize,
}

impl Program {
    pub fn compile(device: &Device, layout: &wgpu::PipelineLayout, shader: Shader) -> Self {
        let (lead, hash) = (shader.lead(), xxh3_128(shader.source.as_bytes()));
        if shader.entries.is_empty() {
            return Self { launches: Vec::new(), lead };
        }
        let kept = || device.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        let known = kept().iter().find(|(known, _)| *known == hash).map(|(_, pipelines)| pipelines.clone());
        let pipelines = known.unwrap_or_else(|| {
            #[cfg(test)]
            super::traffic::note(|traffic| traffic.modules += 1);
            let module = device.module(&shader.source);
            shader.entries.iter().map(|entry| device.pipeline(&module, Some(layout), &entry.name)).collect()
        });
        let mut kept = kept();
        kept.retain(|(known, _)| *known != hash);
        if kept.len() == KEPT_MODULES {
            kept.remove(0);
        }
        kept.push((hash, pipelines.clone()));
        Self { launches: shader.entries.into_iter().zip(pipelines).collect(), lead }
    }
}
