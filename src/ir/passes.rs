//! An episode as lists of passes. Running them one after the other, each for all its elements, defines the result.

use super::ids::FieldId;
use super::kernel::Kernel;
use super::population::Announcement;
use super::synapse_program::Walk;

/// The passes of every phase. Phases in which the same things learn share theirs.
#[derive(Default)]
pub struct Passes {
    pub modes: Vec<EpisodePasses>,
    /// Each phase's place among them.
    pub mode_of_phase: Vec<usize>,
    /// What the host does to its copy of some projections' weights, before users see them.
    pub on_reading: Vec<Walk>,
}

/// Something for each part of an episode.
pub struct EpisodeParts<T> {
    pub begin: T,
    pub step: T,
    pub end: T,
    /// After the episode, or after its batch.
    pub close: T,
}

pub type EpisodePasses = EpisodeParts<Vec<Pass>>;

pub struct Pass {
    pub purpose: Purpose,
    pub action: Action,
}

/// What a profile books a pass to. Where several share a kernel, the greatest names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Record,
    Traces,
    Inputs,
    Deliver,
    Integrate,
    Learn,
    Begin,
    End,
    Close,
}

pub enum Action {
    /// This input sends its spikes or values.
    Input(usize),
    Tape(Kernel),
    /// Puts the spikes that arrive at each branch into a field.
    CountArrivals {
        projection: usize,
        counts: FieldId,
    },
    /// Sums the weights of what arrives at this projection, into its `received`.
    Deliver(usize),
    DelayLine(DelayLine),
    /// The neurons that have crossed their threshold run the `reset`, and those that fire send a spike.
    Fire {
        firing: Firing,
        reset: Kernel,
    },
    Walk(Walk),
    /// The tape turns each column's sum into its factor.
    Normalise {
        scaling: Scaling,
        factor: Kernel,
    },
    /// A probe looks, if the phase reads it.
    Record(usize),
}

/// Hands each element the `input` that it had some steps ago.
#[derive(Clone)]
pub struct DelayLine {
    pub input: FieldId,
    /// Consecutive fields, one for each step of the wait. Step k swaps with field k modulo their number.
    pub ring: Vec<FieldId>,
    pub output: FieldId,
}

#[derive(Clone, Copy)]
pub struct Firing {
    pub population: usize,
    /// A mask. With no contest, it is also that of the neurons that fire.
    pub crossed: FieldId,
    pub contest: Option<Contest>,
}

/// Of the neurons that have crossed, only the one with the highest `v` fires.
#[derive(Clone, Copy)]
pub struct Contest {
    /// Whether every neuron then counts as having crossed.
    pub resets_all: bool,
    pub announcement: Option<Announcement>,
}

/// Measures each column of weights into `sum`, and then sets `w = clamp(w * factor)`.
#[derive(Clone, Copy)]
pub struct Scaling {
    pub projection: usize,
    /// Whether it sums the squares of the weights, and not their magnitudes.
    pub squares: bool,
    pub sum: FieldId,
    pub factor: FieldId,
    pub bounds: [FieldId; 2],
    /// The factor is 1 for each column at which this field is zero.
    pub only_where: Option<FieldId>,
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Record => "record",
            Self::Traces => "traces",
            Self::Inputs => "inputs",
            Self::Deliver => "deliver",
            Self::Integrate => "integrate",
            Self::Learn => "learn",
            Self::Begin => "begin",
            Self::End => "end",
            Self::Close => "close",
        }
    }
}

impl Pass {
    pub fn walk(&self) -> Option<&Walk> {
        if let Action::Walk(walk) = &self.action { Some(walk) } else { None }
    }
}

impl<T> EpisodeParts<T> {
    pub fn as_ref(&self) -> EpisodeParts<&T> {
        EpisodeParts { begin: &self.begin, step: &self.step, end: &self.end, close: &self.close }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> EpisodeParts<U> {
        EpisodeParts {
            begin: convert(self.begin),
            step: convert(self.step),
            end: convert(self.end),
            close: convert(self.close),
        }
    }
}

impl EpisodePasses {
    pub fn all(&self) -> impl Iterator<Item = &Pass> {
        self.begin.iter().chain(&self.step).chain(&self.end).chain(&self.close)
    }

    /// Those of a step.
    pub fn walks(&self) -> impl Iterator<Item = &Walk> {
        self.step.iter().filter_map(Pass::walk)
    }
}

impl Passes {
    pub fn of_phase(&self, phase: usize) -> &EpisodePasses {
        &self.modes[self.mode_of_phase[phase]]
    }

    pub fn all(&self) -> impl Iterator<Item = &Pass> {
        self.modes.iter().flat_map(EpisodePasses::all)
    }

    /// Those of the steps of any phase.
    pub fn in_steps(&self) -> impl Iterator<Item = &Pass> {
        self.modes.iter().flat_map(|mode| &mode.step)
    }
}
