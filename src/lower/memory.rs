//! Takes a model, and refuses it if even a lower bound of its memory does not fit. Nothing of its size is allocated yet.

use crate::error::{Error, Result, gigabytes};
use crate::ir::{BYTES_OF_STATISTICS, MemoryPart, memory_refusal, memory_shortage};
use crate::model::limits::whole_steps;
use crate::model::slice::{slice_range, split_slice};
use crate::model::{Connect, Density, Model, Value};
use crate::wiring::{MAX_SYNAPSES, expected_synapses};

/// Refuses a model that surely cannot fit. Returns the bytes that its lower bound leaves over.
pub fn check_memory(model: &Model, trials: usize, longest_episode: u32, free: u64) -> Result<f64> {
    const BYTES_PER_CHANNEL: f64 = 16.0;
    const BYTES_PER_NEURON: f64 = 32.0;
    let inputs = model.inputs.iter().map(|(name, input)| MemoryPart {
        key: format!("inputs.{name}.size"),
        common: BYTES_PER_CHANNEL * f64::from(input.size),
        each: 0.0,
    });
    let per_neuron = BYTES_PER_NEURON + if model.has_statistics() { BYTES_OF_STATISTICS } else { 0.0 };
    let populations = model.populations.iter().map(|(name, population)| MemoryPart {
        key: format!("populations.{name}.size"),
        common: 0.0,
        each: per_neuron * f64::from(population.size),
    });
    let specs = Vec::from_iter(model.projections.keys().map(|name| SynapseCount::new(model, name, longest_episode)));
    let projections = model.projections.keys().zip(&specs).map(|(name, count)| MemoryPart {
        key: format!("projections.{name}"),
        common: count.wiring + count.common,
        each: count.each,
    });
    let parts = Vec::from_iter(inputs.chain(populations).chain(projections));
    let (common, each) = parts.iter().fold((0.0, 0.0), |sums, part| (sums.0 + part.common, sums.1 + part.each));
    let planning = specs.iter().map(|count| count.wiring).sum::<f64>()
        + specs.iter().map(|count| count.scratch).fold(0.0, f64::max);
    let (needed, free) = ((common + each * trials as f64).max(planning), free as f64);
    if needed <= free {
        return Ok(free - needed);
    }
    let message = memory_shortage("the model", &format!("at least {}", gigabytes(needed)), free);
    Err(memory_refusal(message, if planning > free { 0.0 } else { (free - common) / each }, parts.into_iter()))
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

/// Sparse wiring has an index, and a rule has traces, for each source and each different delay.
pub fn check_branches(key: &str, sources: usize, delays: usize, spare_memory: f64) -> Result<()> {
    let branches = sources as f64 * delays as f64;
    if branches < MAX_SYNAPSES && 4.0 * branches <= spare_memory {
        return Ok(());
    }
    Err(Error::at(key, format!("{delays} different delays from {sources} sources take too much memory"))
        .help("round the delays to fewer different values"))
}
