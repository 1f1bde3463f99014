//! A planned population: its fields, and the kernels that advance them.

use super::fields::Variable;
use super::ids::FieldId;
use super::kernel::Kernel;
use super::table::Table;
use crate::model::{Method, WinnerTakeAll};

pub struct Population {
    pub source: usize,
    /// Indices of the projections onto it.
    pub incoming: Vec<usize>,
    /// While learning, and while frozen.
    pub dynamics: [Dynamics; 2],
    pub announcement: Option<Announcement>,
    /// Present if the model has mini-batches.
    pub carryover: Option<Carryover>,
    /// Its model's name.
    pub kind: String,
    pub method: Method,
    /// The neurons that cannot fire: those that are silenced, or that have no threshold.
    pub mute: Table<bool>,
    /// For each variable, `dt` as a share of its time constant.
    pub step_shares: Vec<Table<f64>>,
    /// A bit for each episode of the [`Survey`](super::Survey) in which the neuron fired.
    pub answers: Option<[FieldId; 2]>,
    /// With the variables' initial values, before any phase changes them.
    pub parameters: Vec<(String, Table<f64>)>,
    /// The model's variables.
    pub variables: Vec<Variable>,
    /// Those that outlive an episode.
    pub kept: Vec<FieldId>,
    pub v: FieldId,
    /// A mask of the neurons that fire.
    pub fired: FieldId,
    /// Spikes in this episode.
    pub count: FieldId,
    /// Spikes in all episodes.
    pub total: FieldId,
    /// A sum over the phase, episode and step of every spike.
    pub spike_hash: FieldId,
    /// The steps since each neuron left the range of sane values, counting that one.
    pub watch: Option<FieldId>,
    /// How often fixed point has saturated.
    pub overflows: Option<FieldId>,
}

impl Population {
    pub fn parameter(&self, name: &str) -> Option<&Table<f64>> {
        self.parameters.iter().find_map(|(known, table)| (known == name).then_some(table))
    }

    /// Whether it does in any phase.
    pub fn competes(&self) -> bool {
        self.dynamics[0].competition != WinnerTakeAll::Off
    }
}

/// After each step with competition, the engine puts the winner's tag in `winner`, or else 0.
#[derive(Clone, Copy)]
pub struct Announcement {
    pub tags: FieldId,
    /// A field of the trial.
    pub winner: FieldId,
}

/// Tapes that run while a population learns.
pub struct Carryover {
    /// At the end of each episode.
    pub ending: Kernel,
    /// When it, or its batch, has closed and the weights are final.
    pub closing: Kernel,
    /// Spikes since the last closing.
    pub recent: FieldId,
}

pub struct Dynamics {
    pub competition: WinnerTakeAll,
    /// A mask of the neurons that reached threshold and may fire. With no competition it is the field `fired`.
    pub crossed: FieldId,
    /// Integrates, receives and writes `crossed`.
    pub integrate: Kernel,
    /// Resets and counts. It changes nothing where `crossed` is false.
    pub fire: Kernel,
}
