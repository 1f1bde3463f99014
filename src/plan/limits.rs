//! The bounds on a model's numbers, names and size.

use super::Plan;
use super::projections::{slice_range, split_slice};
use crate::error::{Error, Result, gigabytes};
use crate::model::{Connect, Density, Model, Value};

/// The most spikes of one input in one step, so that a count times half a rounded weight fits 32 bits.
pub const MAX_COUNT: u32 = 32_767;
/// The largest weight, value or coefficient, so that no product of two overflows `f32`.
pub const MAX_MAGNITUDE: f64 = 1e15;
/// The most steps in an episode, a delay or a refractory period.
pub const MAX_STEPS: u32 = i32::MAX as u32;

/// The most synapses of a sparse projection, which numbers them in 32 bits.
pub const MAX_SYNAPSES: f64 = 4e9;

/// An edge list counts as empty, since it has not been read, and a kernel as having few channels and one map.
pub fn expected_synapses(connect: &Connect, [sources, targets]: [f64; 2]) -> f64 {
    match *connect {
        Connect::All => sources * targets,
        Connect::Others => sources * (targets - 1.0),
        Connect::OneToOne => targets,
        Connect::Random { density: Density::Probability(chance), .. } => {
            if (0.0..=1.0).contains(&chance) {
                chance * sources * targets
            } else {
                0.0
            }
        }
        Connect::Random { density: Density::InDegree(count), .. } => f64::from(count) * targets,
        Connect::Random { density: Density::Total(count), .. } => count.into(),
        Connect::Edges(_) => 0.0,
        Connect::Convolution { kernel, .. } => f64::from(kernel).powi(2),
        Connect::Pool { size, .. } => f64::from(size).powi(2) * targets,
    }
}

pub fn in_range(x: f64) -> bool {
    x.abs() <= MAX_MAGNITUDE
}

pub fn out_of_range(x: f64) -> String {
    format!("{x:e} is not a number between -{MAX_MAGNITUDE:e} and {MAX_MAGNITUDE:e}")
}

/// The number of steps in a duration, a delay or a refractory period.
pub fn whole_steps(time: f64, dt: f64) -> u32 {
    (time / dt + 0.501).floor().min(MAX_STEPS.into()) as u32
}

pub fn positive(key: &str, x: f64) -> Result<f64> {
    if x > 0.0 && x.is_finite() { Ok(x) } else { Err(Error::at(key, format!("must be above 0, but is {x}"))) }
}

/// Names become file names, so they hold nothing that means something in a path.
pub fn check_name(key: &str, name: &str) -> Result<()> {
    if (1..=100).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') {
        return Ok(());
    }
    Err(Error::at(key, format!("{name:?} cannot be a name")).help("use up to 100 letters, digits, `_` and `-`"))
}

fn shortage(what: &str, needed: f64, free: f64) -> String {
    format!("{what} would need about {} of memory, and {} is free", gigabytes(needed), gigabytes(free))
}

impl Plan {
    /// Checks the `bytes` that an engine's own layout takes, which the model alone does not tell.
    pub fn check_engine_memory(&self, bytes: f64) -> Result<()> {
        if bytes <= self.free_memory {
            return Ok(());
        }
        Err(Error::at("trials", shortage("the model", bytes, self.free_memory))
            .help("run fewer trials, or a smaller network"))
    }

    /// Sparse wiring has an index, and a rule has traces, for each source and each different delay.
    pub(super) fn check_branches(&self, key: &str, sources: usize, delays: usize) -> Result<()> {
        let branches = sources as f64 * delays as f64;
        if branches < MAX_SYNAPSES && 4.0 * branches <= self.spare_memory {
            return Ok(());
        }
        Err(Error::at(key, format!("{delays} different delays from {sources} sources take too much memory"))
            .help("round the delays to fewer different values"))
    }

    pub fn check_recording_memory(&self, bytes: f64) -> Result<()> {
        if bytes <= self.spare_memory {
            return Ok(());
        }
        let message = shortage("the recordings", bytes, self.spare_memory);
        Err(Error::at("record", message).help("record less, or run fewer trials or episodes"))
    }
}

/// Refuses a model that cannot fit, before anything of its size is allocated. Returns the bytes left over.
pub fn check_memory(model: &Model, trials: usize, longest_episode: u32, free: u64) -> Result<f64> {
    const BYTES_PER_NEURON: f64 = 64.0;
    const BYTES_OF_STATISTICS: f64 = 72.0;
    let size = |name: &str| {
        let input = model.inputs.get(name).map(|input| input.size);
        f64::from(input.or(model.populations.get(name).map(|population| population.size)).unwrap_or(0))
    };
    let sliced = |text: &String| {
        let (name, slice) = split_slice(text);
        slice_range(slice, size(name) as usize).map_or(0.0, |range| range.len() as f64)
    };
    // Each part has its bytes for all trials together, and its bytes for each.
    let neurons = |table: &str, name: &String, bytes: f64| (format!("{table}.{name}.size"), 0.0, bytes * size(name));
    let inputs = model.inputs.keys().map(|name| neurons("inputs", name, BYTES_PER_NEURON));
    let with_statistics = BYTES_PER_NEURON + if model.has_statistics() { BYTES_OF_STATISTICS } else { 0.0 };
    let populations = model.populations.keys().map(|name| neurons("populations", name, with_statistics));
    let projections = model.projections.iter().map(|(name, projection)| {
        let synapses = expected_synapses(&projection.connect, [&projection.from, &projection.to].map(sliced));
        let (delay, is_sparse) = match &projection.delay {
            None => (0.0, false),
            Some(Value::Number(delay)) => (*delay, false),
            Some(Value::Draw(draw)) => (super::draws::range("", *draw).map_or(0.0, |[_, high]| high), true),
            Some(_) => (0.0, true),
        };
        let is_sparse = is_sparse
            || matches!(projection.connect, Connect::Random { .. })
            || [&projection.from, &projection.to].iter().any(|end| split_slice(end).1.is_some());
        let is_plastic = projection.plasticity.is_some();
        let is_own = is_plastic
            || projection.shared == Some(false)
            || matches!(projection.weight, Some(Value::Draw(draw)) if !draw.shared);
        let wiring = if is_sparse { synapses * if is_plastic { 12.0 } else { 4.0 } } else { 0.0 };
        let waiting = f64::from(whole_steps(delay, model.dt).min(longest_episode));
        let in_flight = waiting * (4.0 * size(split_slice(&projection.from).0) + 16.0);
        let [common, own] = if is_own { [0.0, 4.0 * synapses] } else { [4.0 * synapses, 0.0] };
        (format!("projections.{name}"), wiring + common, own + in_flight)
    });
    let parts: Vec<(String, f64, f64)> = inputs.chain(populations).chain(projections).collect();
    let (common, each) = parts.iter().fold((0.0, 0.0), |sums, (_, common, own)| (sums.0 + common, sums.1 + own));
    let (needed, free) = (common + each * trials as f64, free as f64);
    if needed <= free {
        return Ok(free - needed);
    }
    let message = shortage("the model", needed, free);
    Err(match parts.into_iter().max_by(|a, b| (a.1 + a.2).total_cmp(&(b.1 + b.2))) {
        Some((key, ..)) if common + each > free => {
            Error::at(key, message).help("this is its largest part; make it smaller")
        }
        _ => Error::at("trials", message)
            .help(format!("about {:.0} trials fit, counting sweep points", (free - common) / each)),
    })
}
