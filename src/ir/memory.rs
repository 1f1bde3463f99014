//! Takes a plan and the bytes of an engine's layout, and gives the peak memory of the run, or refuses one that does not fit.

use std::collections::HashMap;
use std::sync::Arc;

use super::fields::GroupKind;
use super::passes::Action;
use super::phase::Phase;
use super::plan::Plan;
use super::probes::ProbeKind;
use super::projection::Projection;
use super::weights::InitialWeights;
use crate::error::{Error, Result, gigabytes};
use crate::model::{Classifier, ReadoutRole};

/// What a sweep keeps of each neuron's spikes.
pub const BYTES_OF_STATISTICS: f64 = 80.0;

/// An input, a population or a projection.
pub struct MemoryPart {
    pub key: String,
    /// For all trials together.
    pub common: f64,
    /// For each trial.
    pub each: f64,
}

/// An input's array or table of spikes.
struct DataBytes {
    held: usize,
    /// What it takes besides while it is read.
    reading: usize,
}

pub fn memory_shortage(what: &str, needed: &str, free: f64) -> String {
    format!("{what} would need {needed} of memory, and {} is free", gigabytes(free))
}

/// Blames the trials if fewer would fit, and else the largest part.
pub fn memory_refusal(message: String, fitting_trials: f64, parts: impl Iterator<Item = MemoryPart>) -> Error {
    match parts.max_by(|a, b| (a.common + a.each).total_cmp(&(b.common + b.each))) {
        Some(MemoryPart { key, .. }) if fitting_trials < 1.0 => {
            Error::at(key, message).help("this is its largest part; make it smaller")
        }
        _ => Error::at("trials", message)
            .help(format!("about {:.0} trials fit, counting sweep points", fitting_trials.floor())),
    }
}

impl Plan {
    /// Bounds what the probes see in one span.
    pub const WORDS_PER_SPAN: usize = 1 << 24;

    /// The most that a run takes, if its engine takes `engine` bytes and its recordings go to a folder.
    pub fn peak_memory(&self, engine: f64) -> f64 {
        let running = self.held_bytes() + engine + self.span_bytes().max(self.result_bytes());
        let lower_bound = self.free_memory - self.spare_memory;
        running.max(self.planning_bytes()).max(lower_bound)
    }

    /// What such a run leaves for recordings.
    pub fn memory_left(&self, engine: f64) -> f64 {
        self.free_memory - self.peak_memory(engine)
    }

    /// Refuses a run whose engine would take so many bytes, unless it fits.
    pub fn check_engine_memory(&self, engine: f64) -> Result<()> {
        let (needed, free) = (self.peak_memory(engine), self.free_memory);
        if needed <= free {
            return Ok(());
        }
        let message = memory_shortage("the model", &format!("about {}", gigabytes(needed)), free);
        if !self.recorded_weights.is_empty() && needed - self.result_bytes() <= free {
            return Err(Error::at("record", message)
                .help("saving weights takes a copy of them; list fewer in `record.weights`"));
        }
        let common: f64 = self.parts().map(|part| part.common).sum();
        let fitting = self.trials as f64 * (free - common) / (needed - common).max(1.0);
        Err(memory_refusal(message, fitting, self.parts()))
    }

    pub fn check_recording_memory(bytes: f64, spare: f64) -> Result<()> {
        if bytes <= spare {
            return Ok(());
        }
        let message = memory_shortage("the recordings", &format!("about {}", gigabytes(bytes)), spare);
        Err(Error::at("record", message).help("record less, or run fewer trials or episodes"))
    }

    /// Those of the arrays that save the weights at the end, with their edges and delays.
    pub fn final_weight_bytes(&self) -> f64 {
        let copies = self.trials as f64 * if self.fixed_point.is_some() { 2.0 } else { 1.0 };
        let bytes = |projection: &Projection| 4.0 * copies * projection.synapses() as f64 + listing_bytes(projection);
        self.recorded_weights.iter().map(|&index| bytes(&self.projections[index])).sum()
    }

    /// What the plan, a sweep's statistics and the readout hold throughout the run.
    fn held_bytes(&self) -> f64 {
        let initial = self.initial.iter().map(|(_, table)| size_of_val(table.values()));
        let parameters = self.populations.iter().flat_map(|population| {
            let named = population.parameters.iter().map(|(_, table)| table);
            named.chain(&population.step_shares).map(|table| size_of_val(table.values()))
        });
        let data = self.data_bytes().map(|data| data.held);
        let tables: usize =
            initial.chain(parameters).chain(data).chain(self.projections.iter().map(planned_bytes)).sum();
        let measured: usize = self.sweep_probes.iter().flatten().map(|&p| self.size_of(self.probes[p].field) + 1).sum();
        let readout: f64 = self.phases.iter().map(|phase| self.readout_bytes(phase)).sum();
        tables as f64 + self.trials as f64 * (BYTES_OF_STATISTICS * measured as f64 + readout)
    }

    /// For one trial: its answers, or the counts that a linear classifier is fitted to.
    fn readout_bytes(&self, phase: &Phase) -> f64 {
        let (Some(readout), Some(role)) = (&self.readout, phase.role) else { return 0.0 };
        let neurons = self.size_of(self.populations[readout.population].count);
        f64::from(phase.episodes)
            * match role {
                ReadoutRole::Label if readout.classifier == Classifier::Linear => 2.0 * neurons as f64,
                ReadoutRole::Label => 0.0,
                _ => 4.0,
            }
    }

    /// Each array and table of the inputs, once however many phases play it.
    fn data_bytes(&self) -> impl Iterator<Item = DataBytes> {
        let mut distinct = HashMap::new();
        for stimulus in self.sources.iter().map(|source| &source.stimulus) {
            let (arrays, tables): (Vec<_>, Vec<_>) = stimulus.frames.iter().map(|frames| frames.data()).unzip();
            for array in arrays.into_iter().flatten().chain(stimulus.images.iter().map(|images| images.array())) {
                distinct.insert(Arc::as_ptr(array).addr(), DataBytes { held: array.bytes(), reading: array.bytes() });
            }
            for table in tables.into_iter().flatten().chain(&stimulus.spikes) {
                distinct
                    .insert(Arc::as_ptr(table).addr(), DataBytes { held: table.bytes(), reading: 2 * table.bytes() });
            }
        }
        distinct.into_values()
    }

    /// Data is there as a file's bytes, and in other forms, before it is stored.
    fn planning_bytes(&self) -> f64 {
        /// For each synapse of a matrix of weights, and of an edge list, which is sorted too.
        const MATRIX: usize = 10;
        const EDGE_LIST: usize = 44;
        let given = self.projections.iter().filter(|projection| given_bytes(projection) > 0);
        let weights = given.map(|p| p.stored_weights() * if p.sparse().is_some() { EDGE_LIST } else { MATRIX });
        self.held_bytes() + weights.chain(self.data_bytes().map(|data| data.reading)).fold(0, usize::max) as f64
    }

    /// The state and the counts that one span sees, once in the engine's logs and once in order.
    fn span_bytes(&self) -> f64 {
        let words = |phase: &Phase| {
            let probes = phase.probes.iter().map(|&probe| &self.probes[probe]).filter(|p| p.kind != ProbeKind::Spikes);
            let rows = |every_step, every| if every_step { phase.steps.div_ceil(every) } else { 1 };
            let words = probes.map(|probe| probe.width(self) as f64 * f64::from(rows(probe.every_step(), probe.every)));
            words.sum::<f64>() * f64::from(phase.episodes) * self.trials as f64
        };
        2.0 * 4.0 * self.phases.iter().map(words).fold(0.0, f64::max).min(Self::WORDS_PER_SPAN as f64)
    }

    /// What is gathered after the last step: each neuron's spikes, the kept variables and the weights.
    fn result_bytes(&self) -> f64 {
        let words = self.populations.iter().map(|p| self.size_of(p.total) * (1 + p.kept.len())).sum::<usize>();
        // Weights are listed from a copy in the engine's order, which is gone before their edges are listed.
        let scratch = |projection: &Projection| {
            let stored = 4.0 * self.trials as f64 * projection.stored_weights() as f64;
            let is_reordered = projection.is_lateral() || projection.delays.len() > 1;
            let reordering = if is_reordered { stored + 8.0 * projection.synapses() as f64 } else { 0.0 };
            let has_pending = projection.rule.as_ref().is_some_and(|rule| rule.pending.is_some());
            reordering.max(if has_pending { stored } else { 0.0 }) - listing_bytes(projection)
        };
        let scratch = self.recorded_weights.iter().map(|&index| scratch(&self.projections[index])).fold(0.0, f64::max);
        4.0 * words as f64 * self.trials as f64 + self.final_weight_bytes() + scratch
    }

    /// Near enough to tell the largest.
    fn parts(&self) -> impl Iterator<Item = MemoryPart> {
        let (mut of_groups, mut of_projections) = (vec![0.0; self.groups.len()], vec![0.0; self.projections.len()]);
        for field in &self.fields {
            let group = &self.groups[field.group];
            match group.kind {
                GroupKind::Arrivals(projection) => of_projections[projection] += 4.0 * group.size as f64,
                _ => of_groups[field.group] += 4.0 * group.size as f64,
            }
        }
        let delay_lines = self.passes.in_steps().filter_map(|pass| match &pass.action {
            Action::DelayLine(line) => Some((line.input, line.ring.len())),
            _ => None,
        });
        let pulse_steps = HashMap::<_, _>::from_iter(delay_lines);
        for (projection, bytes) in self.projections.iter().zip(&mut of_projections) {
            let pulses = 4.0 * (pulse_steps.get(&projection.received).unwrap_or(&0) * projection.targets) as f64;
            of_groups[self.fields[projection.received].group] -= pulses;
            *bytes += pulses + 8.0 * projection.stored_changes() as f64;
        }
        let sources = self.sources.iter().enumerate().map(move |(index, source)| {
            let table = if index < self.inputs.len() { "inputs" } else { "populations" };
            MemoryPart { key: format!("{table}.{}.size", source.name), common: 0.0, each: of_groups[source.group] }
        });
        sources.chain(self.projections.iter().zip(of_projections).map(|(projection, state)| {
            let weights = 4.0 * projection.stored_weights() as f64;
            let [common, own] = if projection.shared { [weights, 0.0] } else { [0.0, weights] };
            let key = format!("projections.{}", projection.name);
            MemoryPart { key, common: planned_bytes(projection) as f64 + common, each: state + own }
        }))
    }
}

fn given_bytes(projection: &Projection) -> usize {
    if let InitialWeights::Given(weights) = &projection.weights { size_of_val(&weights[..]) } else { 0 }
}

/// Its wiring, which a rule also needs by columns, and any weights that were given.
fn planned_bytes(projection: &Projection) -> usize {
    let columns = |synapses: usize| if projection.rule.is_some() { 8 * synapses + 4 * projection.targets } else { 0 };
    projection.sparse().map_or(0, |sparse| sparse.bytes() + columns(sparse.len())) + given_bytes(projection)
}

/// Those of the edges and the delays that are saved with its weights.
fn listing_bytes(projection: &Projection) -> f64 {
    let words = 2 * usize::from(projection.shape.len() == 1) + usize::from(projection.delays.len() > 1);
    4.0 * (words * projection.synapses()) as f64
}
