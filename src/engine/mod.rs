//! Three ways to walk a plan, all giving the same bits.

pub mod cpu;
pub mod gpu;
mod observations;
mod profile;
pub mod reference;
mod schedule;
mod span;

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

pub use observations::{Observations, Volley};
pub use profile::{KernelTime, Profile};
pub use schedule::Schedule;
pub use span::Span;

use crate::error::Result;
use crate::plan::{FieldId, InitialWeights, Plan};

/// Part of the state of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Field(FieldId),
    /// A projection's weights, as its wiring orders them. Shared ones are read and written as those of trial 0.
    Weights(usize),
    /// The low or the high word of each synapse's sum of changes. An eligibility is in the low one.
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

    /// How it walks the work, if it has a choice.
    fn schedule(&self) -> Option<Schedule>;

    /// What a driver took to compile its kernels.
    fn compile_time(&self) -> Duration {
        Duration::ZERO
    }

    /// From now on, adds the time of each kernel to `profile`.
    fn time_kernels(&mut self, profile: Profile) -> Result<()>;
}

/// Cuts an item's trials into runs whose words are few enough to hold at once.
pub fn trial_chunks(plan: &Plan, item: Item) -> impl Iterator<Item = Range<usize>> + use<> {
    const WORDS: usize = 1 << 22;
    let (trials, size) = (item.trials(plan).end, (WORDS / item.words(plan).max(1)).max(1));
    (0..trials).step_by(size).map(move |first| first..trials.min(first + size))
}

/// Gives a new engine, whose memory is all zero, its first values.
pub fn initialise(engine: &mut dyn Engine, plan: &Plan) -> Result<()> {
    for (field, table) in &plan.initial {
        let size = plan.size_of(*field);
        let words = (0..plan.trials).flat_map(|trial| (0..size).map(move |element| table.get(trial, element)));
        engine.write(Item::Field(*field), 0..plan.trials, &words.collect::<Vec<_>>())?;
    }
    for (index, projection) in plan.projections.iter().enumerate() {
        if let InitialWeights::Given(weights) = &projection.weights {
            for trials in trial_chunks(plan, Item::Weights(index)) {
                let copies: Cow<[f32]> =
                    if trials.len() == 1 { weights.into() } else { weights.repeat(trials.len()).into() };
                engine.write(Item::Weights(index), trials, bytemuck::cast_slice(&copies))?;
            }
        }
    }
    engine.draw_weights()
}
