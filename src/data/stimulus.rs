//! All the data of one input, phase by phase.

use std::sync::Arc;

use super::frames::Frames;
use super::images::Images;
use super::spike_events::SpikeEvents;

/// An input's data. At most one list is not empty, and that has an entry for each phase.
#[derive(Default)]
pub struct Stimulus {
    pub spikes: Vec<Arc<SpikeEvents>>,
    pub frames: Vec<Arc<Frames>>,
    pub images: Vec<Arc<Images>>,
    /// The trial decides the sample, and not the episode.
    pub per_trial: bool,
    /// It does so by its point of the sweep.
    pub is_swept: bool,
}

impl Stimulus {
    /// The samples that a phase's episodes go through.
    pub fn samples(&self, phase: usize) -> u32 {
        if self.per_trial { 1 } else { self.held_samples(phase) }
    }

    /// Those of a phase's data, whether episodes or trials go through them.
    pub fn held_samples(&self, phase: usize) -> u32 {
        let counts = [
            self.spikes.get(phase).map(|table| table.samples),
            self.frames.get(phase).map(|frames| frames.samples),
            self.images.get(phase).map(|images| images.samples()),
        ];
        counts.into_iter().flatten().next().unwrap_or(1)
    }
}
