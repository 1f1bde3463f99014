//! Times dispatches by the device's own clock.

use super::device::Device;
use crate::engine::Profile;
use crate::error::Result;

const DISPATCHES_IN_A_SET: usize = wgpu::QUERY_SET_MAX_QUERIES as usize / 2;

/// The timestamps of one submission.
#[derive(Default)]
pub struct Timer {
    sets: Vec<wgpu::QuerySet>,
    kernels: Vec<&'static str>,
}

impl Timer {
    /// A pass for one dispatch, since few devices can read their clock inside a pass.
    pub fn pass<'a>(
        &mut self,
        device: &Device,
        encoder: &'a mut wgpu::CommandEncoder,
        kernel: &'static str,
    ) -> wgpu::ComputePass<'a> {
        let place = (self.kernels.len() % DISPATCHES_IN_A_SET) as u32;
        if place == 0 {
            let (ty, count) = (wgpu::QueryType::Timestamp, wgpu::QUERY_SET_MAX_QUERIES);
            self.sets.push(device.device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count }));
        }
        self.kernels.push(kernel);
        let timestamp_writes = self.sets.last().map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(2 * place),
            end_of_pass_write_index: Some(2 * place + 1),
        });
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes })
    }

    /// Waits for the passes, which must have been submitted.
    pub fn report(self, device: &Device, profile: &Profile) -> Result<()> {
        let tick_seconds = f64::from(device.queue.get_timestamp_period()) * 1e-9;
        for (set, kernels) in self.sets.iter().zip(self.kernels.chunks(DISPATCHES_IN_A_SET)) {
            let (usage, words) = (wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC, 4 * kernels.len());
            let buffer = device.buffer("timestamps", words, usage);
            let mut encoder = device.device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(set, 0..2 * kernels.len() as u32, &buffer, 0);
            device.queue.submit([encoder.finish()]);
            let ticks: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&device.download(&buffer, 0, words)?);
            let seconds = ticks.iter().map(|[start, end]| end.saturating_sub(*start) as f64 * tick_seconds);
            profile.add(kernels.iter().copied().zip(seconds));
        }
        Ok(())
    }
}
