//! The bounds on a model's numbers, names and size.

use super::Plan;
use crate::error::{Error, Result};
use crate::model::{Connect, Model};

/// The most spikes of one input in one step, so that a count times half a rounded weight fits 32 bits.
pub const MAX_COUNT: u32 = 32_767;
/// The largest weight, value or coefficient, so that no product of two overflows `f32`.
pub const MAX_MAGNITUDE: f64 = 1e15;
/// The most steps in an episode, a delay or a refractory period.
pub const MAX_STEPS: u32 = i32::MAX as u32;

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

pub fn gigabytes(bytes: f64) -> String {
    if bytes < 1e15 { format!("{:.1} GB", bytes / 1e9) } else { format!("{:.1e} GB", bytes / 1e9) }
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

    pub fn check_recording_memory(&self, bytes: f64) -> Result<()> {
        if bytes <= self.spare_memory {
            return Ok(());
        }
        let message = shortage("the recordings", bytes, self.spare_memory);
        Err(Error::at("record", message).help("record less, or run fewer trials or episodes"))
    }
}

/// Refuses a model that cannot fit, before anything of its size is allocated. Returns the bytes left over.
pub fn check_memory(model: &Model, longest_episode: u32, free: u64) -> Result<f64> {
    const BYTES_PER_NEURON: f64 = 64.0;
    let size = |name: &String| {
        let input = model.inputs.get(name).map(|input| input.size);
        f64::from(input.or(model.populations.get(name).map(|population| population.size)).unwrap_or(0))
    };
    let neurons = |table: &str, name: &String| (format!("{table}.{name}.size"), BYTES_PER_NEURON * size(name));
    let inputs = model.inputs.keys().map(|name| neurons("inputs", name));
    let populations = model.populations.keys().map(|name| neurons("populations", name));
    let projections = model.projections.iter().map(|(name, projection)| {
        let rows = if projection.connect == Connect::OneToOne { 1.0 } else { size(&projection.from) };
        let in_flight = f64::from(whole_steps(projection.delay.unwrap_or(0.0), model.dt).min(longest_episode));
        (
            format!("projections.{name}"),
            4.0 * rows * size(&projection.to) + in_flight * (4.0 * size(&projection.from) + 16.0),
        )
    });
    let parts: Vec<(String, f64)> = inputs.chain(populations).chain(projections).collect();
    let one_trial: f64 = parts.iter().map(|(_, bytes)| bytes).sum();
    let points: f64 = model.sweep.values().map(|values| values.len() as f64).product();
    let trials = points * f64::from(model.trials.unwrap_or(1));
    let (needed, free) = (one_trial * trials, free as f64);
    if needed <= free {
        return Ok(free - needed);
    }
    let message = shortage("the model", needed, free);
    Err(match parts.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
        Some((key, _)) if one_trial > free => Error::at(key, message).help("this is its largest part; make it smaller"),
        _ => Error::at("trials", message)
            .help(format!("about {:.0} trials fit, counting sweep points", free / one_trial)),
    })
}
