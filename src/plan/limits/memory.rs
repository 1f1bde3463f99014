//! The memory that a model takes, in bytes, and the refusal of one that does not fit.
//!
//! It is counted twice. The model alone gives a lower bound, before planning allocates anything of its size. The plan
//! and an engine's layout then give the peak of the whole run.

use std::collections::HashMap;
use std::sync::Arc;

use super::{MAX_SYNAPSES, expected_synapses, whole_steps};
use crate::error::{Error, Result, gigabytes};
use crate::model::{Classifier, Connect, Density, Model, ReadoutRole, Value};
use crate::plan::projections::{slice_range, split_slice};
use crate::plan::{GroupKind, InitialWeights, Phase, Plan, ProbeKind, Projection};

/// What a sweep keeps of each neuron's spikes.
const BYTES_OF_STATISTICS: f64 = 80.0;

/// An input, a population or a projection.
struct Part {
    key: String,
    /// For all trials together.
    common: f64,
    /// For each trial.
    each: f64,
}

/// An input's array or table of spikes.
struct DataBytes {
    held: usize,
    /// What it takes besides while it is read.
    reading: usize,
}

fn shortage(what: &str, needed: &str, free: f64) -> String {
    format!("{what} would need {needed} of memory, and {} is free", gigabytes(free))
}

/// Blames the trials if fewer would fit, and else the largest part.
fn refusal(message: String, fitting_trials: f64, parts: impl Iterator<Item = Part>) -> Error {
    match parts.max_by(|a, b| (a.common + a.each).total_cmp(&(b.common + b.each))) {
        Some(Part { key, .. }) if fitting_trials < 1.0 => {
            Error::at(key, message).help("this is its largest part; make it smaller")
        }
        _ => Error::at("trials", message)
            .help(format!("about {:.0} trials fit, counting sweep points", fitting_trials.floor())),
    }
}

/// Refuses a model that surely cannot fit. Returns the bytes that its lower bound leaves over.
pub fn check_memory(model: &Model, trials: usize, longest_episode: u32, free: u64) -> Result<f64> {
    const BYTES_PER_CHANNEL: f64 = 16.0;
    const BYTES_PER_NEURON: f64 = 32.0;
    let inputs = model.inputs.iter().map(|(name, input)| Part {
        key: format!("inputs.{name}.size"),
        common: BYTES_PER_CHANNEL * f64::from(input.size),
        each: 0.0,
    });
    let per_neuron = BYTES_PER_NEURON + if model.has_statistics() { BYTES_OF_STATISTICS } else { 0.0 };
    let populations = model.populations.iter().map(|(name, population)| Part {
        key: format!("populations.{name}.size"),
        common: 0.0,
        each: per_neuron * f64::from(population.size),
    });
    let outlines = Vec::from_iter(model.projections.keys().map(|name| SynapseCount::new(model, name, longest_episode)));
    let projections = model.projections.keys().zip(&outlines).map(|(name, count)| Part {
        key: format!("projections.{name}"),
        common: count.wiring + count.common,
        each: count.each,
    });
    let parts = Vec::from_iter(inputs.chain(populations).chain(projections));
    let (common, each) = parts.iter().fold((0.0, 0.0), |sums, part| (sums.0 + part.common, sums.1 + part.each));
    let planning = outlines.iter().map(|count| count.wiring).sum::<f64>()
        + outlines.iter().map(|count| count.scratch).fold(0.0, f64::max);
    let (needed, free) = ((common + each * trials as f64).max(planning), free as f64);
    if needed <= free {
        return Ok(free - needed);
    }
    let message = shortage("the model", &format!("at least {}", gigabytes(needed)), free);
    Err(refusal(message, if planning > free { 0.0 } else { (free - common) / each }, parts.into_iter()))
}

/// The bytes of a projection, as far as the model tells.
struct SynapseCount {
    /// The lists of targets, which the plan holds.
    wiring: f64,
    /// What it takes besides to draw those lists.
    scratch: f64,
    common: f64,
    each: f64,
}

impl SynapseCount {
    fn new(model: &Model, name: &str, longest_episode: u32) -> Self {
        let projection = &model.projections[name];
        let size = |end: &str| {
            let name = split_slice(end).0;
            let input = model.inputs.get(name).map(|input| input.size);
            input.or(model.populations.get(name).map(|population| population.size)).unwrap_or(0) as usize
        };
        let ends = [&projection.from, &projection.to];
        let sliced = ends.map(|end| slice_range(split_slice(end).1, size(end)).map_or(0.0, |range| range.len() as f64));
        let synapses = expected_synapses(&projection.connect, sliced);
        let has_own_delays = !matches!(projection.delay, None | Some(Value::Number(_)));
        let is_sparse = has_own_delays
            || matches!(projection.connect, Connect::Random { .. })
            || ends.iter().any(|end| split_slice(end).1.is_some());
        let listed = if is_sparse { synapses } else { 0.0 };
        let target = if size(&projection.to) <= 1 << 16 { 2.0 } else { 4.0 };
        let scratch = match projection.connect {
            // Its columns are drawn first, and then turned into rows.
            Connect::Random { density: Density::InDegree(_), .. } => 8.0 + target,
            _ if has_own_delays => 4.0,
            _ => 0.0,
        };

        let is_plastic = projection.plasticity.is_some();
        let is_own = is_plastic || projection.shared == Some(false);
        let is_one_number = is_sparse && matches!(projection.weight, Some(Value::Number(_)));
        let shared_weights = if is_own || is_one_number { 0.0 } else { 4.0 * synapses };
        let columns = if is_plastic { 8.0 * listed } else { 0.0 };
        let delay = if let Some(Value::Number(delay)) = projection.delay { delay } else { 0.0 };
        let queue = 16.0 * f64::from(whole_steps(delay, model.dt).min(longest_episode));
        Self {
            wiring: target * listed,
            scratch: scratch * listed,
            common: shared_weights + columns + queue,
            each: if is_own { 4.0 * synapses } else { 0.0 },
        }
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
        let message = shortage("the model", &format!("about {}", gigabytes(needed)), free);
        if !self.recorded_weights.is_empty() && needed - self.result_bytes() <= free {
            return Err(Error::at("record", message)
                .help("saving weights takes a copy of them; list fewer in `record.weights`"));
        }
        let common: f64 = self.parts().map(|part| part.common).sum();
        let fitting = self.trials as f64 * (free - common) / (needed - common).max(1.0);
        Err(refusal(message, fitting, self.parts()))
    }

    /// Sparse wiring has an index, and a rule has traces, for each source and each different delay.
    pub(in crate::plan) fn check_branches(&self, key: &str, sources: usize, delays: usize) -> Result<()> {
        let branches = sources as f64 * delays as f64;
        if branches < MAX_SYNAPSES && 4.0 * branches <= self.spare_memory {
            return Ok(());
        }
        Err(Error::at(key, format!("{delays} different delays from {sources} sources take too much memory"))
            .help("round the delays to fewer different values"))
    }

    pub fn check_recording_memory(bytes: f64, spare: f64) -> Result<()> {
        if bytes <= spare {
            return Ok(());
        }
        let message = shortage("the recordings", &format!("about {}", gigabytes(bytes)), spare);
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
            let has_eligibility = projection.rule.as_ref().is_some_and(|rule| rule.eligibility.is_some());
            reordering.max(if has_eligibility { stored } else { 0.0 }) - listing_bytes(projection)
        };
        let scratch = self.recorded_weights.iter().map(|&index| scratch(&self.projections[index])).fold(0.0, f64::max);
        4.0 * words as f64 * self.trials as f64 + self.final_weight_bytes() + scratch
    }

    /// Near enough to tell the largest.
    fn parts(&self) -> impl Iterator<Item = Part> {
        let (mut of_groups, mut of_projections) = (vec![0.0; self.groups.len()], vec![0.0; self.projections.len()]);
        for field in &self.fields {
            let group = &self.groups[field.group];
            match group.kind {
                GroupKind::Arrivals(projection) => of_projections[projection] += 4.0 * group.size as f64,
                _ => of_groups[field.group] += 4.0 * group.size as f64,
            }
        }
        for (projection, bytes) in self.projections.iter().zip(&mut of_projections) {
            let pulses = 4.0 * (projection.echo.as_ref().map_or(0, |echo| echo.ring.len()) * projection.targets) as f64;
            of_groups[self.fields[projection.received].group] -= pulses;
            *bytes += pulses + 8.0 * projection.stored_changes() as f64;
        }
        let sources = self.sources.iter().enumerate().map(move |(index, source)| {
            let table = if index < self.inputs.len() { "inputs" } else { "populations" };
            Part { key: format!("{table}.{}.size", source.name), common: 0.0, each: of_groups[source.group] }
        });
        sources.chain(self.projections.iter().zip(of_projections).map(|(projection, state)| {
            let weights = 4.0 * projection.stored_weights() as f64;
            let [common, own] = if projection.shared { [weights, 0.0] } else { [0.0, weights] };
            let key = format!("projections.{}", projection.name);
            Part { key, common: planned_bytes(projection) as f64 + common, each: state + own }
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
