//! One trial's state, and the moment of its run at which a pass meets it.

use std::sync::Arc;

use crate::engine::Item;
use crate::ir::{Episode, FieldId, Kernel, Plan, Slot, TRIAL};

#[derive(Clone)]
pub struct Trial {
    pub fields: Vec<Vec<u32>>,
    /// Trials point to the same weights until one of them writes.
    pub weights: Vec<Arc<Vec<f32>>>,
    /// For each projection, the two further words of its synapses.
    pub variables: Vec<[Vec<u32>; 2]>,
    /// For each source, a ring of what it sent in the last steps.
    pub sent: Vec<Vec<Vec<f32>>>,
}

impl Trial {
    pub fn new(plan: &Plan) -> Self {
        let projections = || plan.projections.iter();
        Self {
            fields: plan.fields.iter().map(|field| vec![0; plan.groups[field.group].size]).collect(),
            weights: projections().map(|projection| vec![0.0; projection.stored_weights()].into()).collect(),
            variables: projections().map(|projection| [(); 2].map(|()| vec![0; projection.stored_changes()])).collect(),
            sent: plan.sources.iter().map(|s| vec![vec![0.0; s.size]; s.max_delay as usize + 1]).collect(),
        }
    }

    pub fn item(&mut self, item: Item) -> &mut [u32] {
        match item {
            Item::Field(field) => &mut self.fields[field],
            Item::Weights(projection) => bytemuck::cast_slice_mut(self.weights_mut(projection)),
            Item::Changes { projection, high } => &mut self.variables[projection][usize::from(high)],
            Item::Sent { source, step } => bytemuck::cast_slice_mut(self.sent(source, step)),
        }
    }

    pub fn weights_mut(&mut self, projection: usize) -> &mut [f32] {
        Arc::make_mut(&mut self.weights[projection]).as_mut_slice()
    }

    pub fn sent(&mut self, source: usize, step: u32) -> &mut Vec<f32> {
        let slots = self.sent[source].len();
        &mut self.sent[source][step as usize % slots]
    }

    pub fn real(&self, field: FieldId, element: usize) -> f32 {
        f32::from_bits(self.fields[field][element])
    }
}

/// One trial at one moment.
pub struct Now<'a> {
    pub plan: &'a Plan,
    pub trial: &'a mut Trial,
    pub number: usize,
    pub phase: usize,
    pub episode: &'a Episode,
    pub step: u32,
    /// The row whose weights are being drawn.
    pub row: u32,
    /// Each input's image or frame.
    pub data: Vec<Vec<u32>>,
}

impl<'a> Now<'a> {
    /// At the start of an episode of the trial with this `number`.
    pub fn new(plan: &'a Plan, trial: &'a mut Trial, number: usize, phase: usize, episode: &'a Episode) -> Self {
        Self { plan, trial, number, phase, episode, step: 0, row: 0, data: vec![Vec::new(); plan.inputs.len()] }
    }

    /// Runs a tape for every element, and returns each one's results.
    pub fn run(&mut self, kernel: &Kernel) -> Vec<[u32; 2]> {
        let mut results = vec![[0; 2]; self.plan.groups[kernel.group].size];
        let mut words = Vec::new();
        for (element, result) in results.iter_mut().enumerate() {
            kernel.tape.evaluate(&mut words, |slot| match slot {
                Slot::Field(field) if self.plan.fields[field].group == TRIAL => self.trial.fields[field][0],
                Slot::Field(field) => self.trial.fields[field][element],
                Slot::Timed(index) => self.episode.timed[index],
                Slot::Pixel(input) | Slot::Frame(input) => self.data[input][element % self.data[input].len()],
                Slot::Sent(source) => {
                    self.trial.sent[source][self.step as usize % self.trial.sent[source].len()][0].to_bits()
                }
                Slot::Index => element as u32,
                Slot::Step => self.step,
                Slot::Source => self.row,
                Slot::Result(index) => result[index],
            });
            for &(slot, value) in &kernel.tape.stores {
                match slot {
                    Slot::Field(field) => self.trial.fields[field][element] = words[value.0],
                    Slot::Result(index) => result[index] = words[value.0],
                    _ => unreachable!("tapes store only fields and results"),
                }
            }
        }
        results
    }
}
