//! What the engines report while they run, for the recordings and the readout.

use std::ops::Range;

use super::ids::FieldId;

#[derive(PartialEq)]
pub struct Probe {
    pub kind: ProbeKind,
    pub field: FieldId,
    pub population: usize,
    /// It looks at the steps whose number is a multiple of this.
    pub every: u32,
    /// `None` for all neurons.
    pub chosen: Option<Chosen>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProbeKind {
    /// A bit for each neuron after a step.
    Spikes,
    /// A word for each neuron after a step.
    State,
    /// A word for each neuron after each episode.
    Counts,
}

#[derive(PartialEq)]
pub struct Chosen {
    pub neurons: Vec<u32>,
    /// Each neuron's place among them, counted from 1, or 0.
    pub places: FieldId,
}

impl Probe {
    pub fn every_step(&self) -> bool {
        self.kind != ProbeKind::Counts
    }

    /// Whether it gives a row after a step, or with `None` at the end of the episode.
    pub fn is_due(&self, step: Option<u32>) -> bool {
        step.map_or(!self.every_step(), |step| self.every_step() && step.is_multiple_of(self.every))
    }

    /// The numbers, within an episode, of the rows that some steps give.
    pub fn rows(&self, steps: &Range<u32>) -> Range<u32> {
        steps.start.div_ceil(self.every)..steps.end.div_ceil(self.every)
    }
}
