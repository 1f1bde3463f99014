//! The arrays that observers give at the end of a run.

use std::path::PathBuf;

use npyz::AutoSerialize;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::io::{lengths, split_recording, words};

/// An array of the results.
pub struct NamedArray {
    /// Such as `out.spikes`.
    pub name: String,
    pub axes: Vec<&'static str>,
    pub values: Recorded,
}

impl NamedArray {
    pub fn new(name: String, axes: &[&'static str], values: Recorded) -> Self {
        Self { name, axes: axes.into(), values }
    }
}

/// A recorded array, last axis fastest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "T: bytemuck::Pod")]
#[non_exhaustive]
pub struct Recording<T> {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The numbers.
    #[serde(with = "words")]
    pub values: Vec<T>,
}

/// By bits, so that a statistic with no value equals itself.
impl<T: bytemuck::Pod> PartialEq for Recording<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && bytemuck::cast_slice::<T, u8>(&self.values) == bytemuck::cast_slice::<T, u8>(&other.values)
    }
}

/// A recording of any type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Recorded {
    /// Spikes, counts or edges.
    Integers(Recording<u32>),
    /// State, rates or weights.
    Floats(Recording<f32>),
    /// Predictions, the classes of neurons, or integer weights.
    Signed(Recording<i32>),
    /// An NPY file holds it.
    Saved(PathBuf),
}

impl Recorded {
    pub(crate) fn in_memory(&self) -> Result<Self> {
        let Self::Saved(path) = self else { return Ok(self.clone()) };
        let bytes = std::fs::read(path).map_err(Error::io(path))?;
        let (header, data) = split_recording(path, &bytes)?;
        let shape = lengths(&header);
        let file = npyz::NpyFile::with_header(header, data);
        let read = match file.dtype() {
            dtype if dtype == f32::default_dtype() => {
                file.into_vec().map(|values| Self::Floats(Recording { shape, values }))
            }
            dtype if dtype == i32::default_dtype() => {
                file.into_vec().map(|values| Self::Signed(Recording { shape, values }))
            }
            _ => file.into_vec().map(|values| Self::Integers(Recording { shape, values })),
        };
        read.map_err(Error::io(path))
    }
}
