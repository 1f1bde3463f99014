//! The bounds on a model's numbers, names and size.

use crate::error::{Error, Result};
use crate::model::Array;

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
#[inline]
pub fn whole_steps(time: f64, dt: f64) -> u32 {
    // The cast rounds down.
    (time / dt + 0.501).min(MAX_STEPS.into()) as u32
}

/// A pulse lasts whole steps, so rounding its width would change its charge by as much.
pub fn check_pulse_width(key: &str, width: f64, dt: f64) -> Result<()> {
    const TOLERANCE: f64 = 0.01;
    let rounded = f64::from(whole_steps(width, dt)) * dt;
    if (rounded - width).abs() <= TOLERANCE * width {
        return Ok(());
    }
    Err(Error::at(key, format!("a pulse of {width} ms would last {} ms in steps of {dt} ms", rounded as f32))
        .help("make it a multiple of `dt`, or lower `dt`"))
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

/// A larger mini-batch could overflow the integer sums of its changes.
pub const MAX_BATCH: u32 = 1024;

pub fn check_rows(array: &Array) -> Result<()> {
    let doubt = array.origin.file.as_ref().zip(array.origin.doubt);
    doubt.map_or(Ok(()), |(file, (line, why))| Err(Error::data(format!("{}:{line}", file.display()), why)))
}

pub fn check_numbers(key: &str, array: &Array) -> Result<()> {
    match array.find(0, |x| !in_range(x)) {
        Some(index) => Err(Error::data(array.place(key, index), out_of_range(array.get(index)))),
        None => Ok(()),
    }
}
