//! What the engines report while they run, for the recordings and the readout.

use std::ops::Range;

use super::build::Draft;
use super::table::Table;
use super::{FieldId, Plan};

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

impl Chosen {
    pub(super) fn new(draft: &mut Draft, field: FieldId, neurons: Vec<u32>) -> Self {
        let mut places = vec![0; draft.plan.size_of(field)];
        neurons.iter().zip(1..).for_each(|(neuron, place)| places[*neuron as usize] = place);
        let table = Table::from_fn(1, places.len(), |_, neuron| places[neuron]);
        Self { neurons, places: draft.coefficient(draft.plan.fields[field].group, table) }
    }
}

impl Probe {
    /// One that sees every neuron's spikes, or their counts.
    pub(super) fn of_spikes(plan: &Plan, population: usize, kind: ProbeKind) -> Self {
        let planned = &plan.populations[population];
        let field = if kind == ProbeKind::Spikes { planned.fired } else { planned.count };
        Self { kind, field, population, every: 1, chosen: None }
    }

    /// The words in each of its rows.
    pub fn width(&self, plan: &Plan) -> usize {
        let neurons = self.chosen.as_ref().map_or(plan.size_of(self.field), |chosen| chosen.neurons.len());
        if self.kind == ProbeKind::Spikes { neurons.div_ceil(32) } else { neurons }
    }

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

impl Plan {
    /// Returns its index, which equal probes share.
    pub(super) fn add_probe(&mut self, probe: Probe) -> usize {
        self.probes.iter().position(|known| *known == probe).unwrap_or_else(|| {
            self.probes.push(probe);
            self.probes.len() - 1
        })
    }
}
