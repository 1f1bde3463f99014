//! What every engine does: it takes spans of steps, and lets its state be read and written.

use std::ops::Range;
use std::time::Duration;

use super::{Observations, Profile, Schedule, Span};
use crate::error::Result;
use crate::ir::{FieldId, Plan};

/// Gets the next words of an item.
pub type Take<'a> = &'a mut dyn FnMut(&[u32]) -> Result<()>;
/// Gives them.
pub type Fill<'a> = &'a mut dyn FnMut(&mut [u32]) -> Result<()>;

/// Part of the state of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Field(FieldId),
    /// A projection's weights, as its wiring orders them. Shared ones are read and written as those of trial 0.
    Weights(usize),
    /// The low or the high one of the two further words that each synapse has.
    Changes {
        projection: usize,
        high: bool,
    },
    /// What a source sent in a step of this episode, no longer ago than its longest delay.
    Sent {
        source: usize,
        step: u32,
    },
}

impl Item {
    pub fn trials(self, plan: &Plan) -> Range<usize> {
        0..if matches!(self, Self::Weights(index) if plan.projections[index].shared) { 1 } else { plan.trials }
    }

    pub fn words(self, plan: &Plan) -> usize {
        match self {
            Self::Field(field) => plan.size_of(field),
            Self::Weights(projection) | Self::Changes { projection, .. } => {
                plan.projections[projection].stored_weights()
            }
            Self::Sent { source, .. } => plan.sources[source].size,
        }
    }
}

pub trait Engine: Send {
    /// Runs the tapes of the weights that are drawn.
    fn draw_weights(&mut self) -> Result<()>;

    fn run(&mut self, span: &Span, seen: &mut Observations) -> Result<()>;

    /// An item's words, trial after trial.
    fn read(&mut self, item: Item, trials: Range<usize>) -> Result<Vec<u32>>;

    fn write(&mut self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()>;

    /// Hands over one trial's item from first word to last, in small parts if the engine can.
    fn read_in_parts(&mut self, item: Item, trial: usize, take: Take) -> Result<()> {
        take(&self.read(item, trial..trial + 1)?)
    }

    /// The reverse, for an item of so many `words`.
    fn write_in_parts(&mut self, item: Item, trial: usize, words: usize, fill: Fill) -> Result<()> {
        let mut whole = vec![0; words];
        fill(&mut whole)?;
        self.write(item, trial..trial + 1, &whole)
    }

    /// What it takes of the host's memory.
    fn host_bytes(&self) -> f64 {
        0.0
    }

    /// How it walks the work, if it has a choice.
    fn schedule(&self) -> Option<Schedule>;

    /// What a driver took to compile its kernels.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `bench` asks"))]
    fn compile_time(&self) -> Duration {
        Duration::ZERO
    }

    /// From now on, adds the time of each kernel to `profile`.
    fn time_kernels(&mut self, profile: Profile) -> Result<()>;
}
