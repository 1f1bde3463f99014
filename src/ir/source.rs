//! What sends spikes or values, and what drives an input.

use super::ids::{FieldId, GroupId};
use super::kernel::Kernel;
use crate::data::Stimulus;

/// Whatever sends spikes or values.
pub struct Source {
    pub name: String,
    pub size: usize,
    pub shape: Option<[u32; 3]>,
    pub group: GroupId,
    pub analog: bool,
    /// The longest delay of its projections that ends within an episode.
    pub max_delay: u32,
    /// Of one element in one step.
    pub most_spikes: u32,
    pub stimulus: Stimulus,
}

/// Where an input's spikes or values come from.
pub enum Drive {
    /// Those of its stimulus.
    Spikes,
    /// The first result of a tape.
    Computed(Kernel),
    Poisson(Poisson),
    /// The host writes this field. Spikes are cleared from it once sent.
    Fed(FieldId),
}

impl Drive {
    pub fn kernel(&self) -> Option<&Kernel> {
        match self {
            Self::Computed(kernel) | Self::Poisson(Poisson { draw: kernel, .. }) => Some(kernel),
            Self::Spikes | Self::Fed(_) => None,
        }
    }
}

/// The count in a step is the number of thresholds above a random word.
pub struct Poisson {
    /// Its first result is the word for an even step, and its second the word for the odd step that follows.
    pub draw: Kernel,
    /// Never rising.
    pub thresholds: Vec<Threshold>,
}

#[derive(Clone, Copy)]
pub enum Threshold {
    Constant(u32),
    Field(FieldId),
}
