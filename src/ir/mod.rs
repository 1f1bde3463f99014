//! The intermediate representation: the types of a plan, and queries on them. Lowering makes one, and engines run it.

mod access;
mod convolution;
mod fields;
mod fixed_point;
mod ids;
mod kernel;
mod memory;
mod passes;
mod phase;
mod plan;
mod population;
mod probes;
mod projection;
mod readout;
mod recording;
mod source;
mod sparse;
mod synapse_program;
mod table;
mod weights;
mod wiring;

pub use access::{Access, Resource};
pub use convolution::Convolution;
pub use fields::{Field, Group, GroupKind, Role, Variable};
pub use fixed_point::{DeadBand, Format, TimeConstant, WIDE, decay_factor, signed_less};
pub use ids::{FieldId, GroupId, TRIAL};
pub use kernel::{Kernel, Slot, Tape};
pub use memory::{BYTES_OF_STATISTICS, MemoryPart, memory_refusal, memory_shortage};
pub use passes::{Action, Contest, DelayLine, EpisodeParts, EpisodePasses, Firing, Pass, Passes, Purpose, Scaling};
pub use phase::{
    BATCH_SHARE, EPISODE_KEY, Episode, IN_BATCH, Mode, Moment, Phase, Samples, Survey, TimedWord, recorded_episodes,
    steps_in,
};
pub use plan::Plan;
pub use population::{Announcement, Carryover, Dynamics, Population};
pub use probes::{Chosen, Probe, ProbeKind};
pub use projection::{NORM_BLOCK, Projection, Rule, Verdicts};
pub use readout::{Classes, Readout};
pub use recording::{Form, Recording};
pub use source::{Drive, Poisson, Source, Threshold};
pub(crate) use sparse::with_targets;
pub use sparse::{Sparse, Target, Targets, gather, group_by_key};
pub use synapse_program::{OnSpikes, OuterProduct, Selection, SynapseSlot, Unchanged, Walk};
pub use table::Table;
pub use weights::{InitialWeights, PRECISION, Quantum, sum_to_f32};
pub use wiring::Wiring;
