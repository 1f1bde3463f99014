//! Checks a model and decides, once, everything that affects its results. Engines only walk the [`Plan`].

mod batches;
mod build;
mod classes;
mod columns;
mod compiler;
mod convolution;
mod course;
mod definition;
mod draws;
mod effects;
mod filter;
mod fixed_point;
mod frames;
mod images;
mod inheritance;
mod input_data;
mod inputs;
mod kinetics;
mod learned;
mod limits;
mod loader;
mod migration;
mod normalization;
mod parameters;
mod phases;
mod populations;
mod probes;
mod products;
mod projection;
mod projections;
mod random_wiring;
mod readout;
mod recordings;
mod reward;
mod rule;
mod sparse;
mod stimuli;
mod survey;
mod system;
mod table;
mod times;
mod variations;
mod weights;
mod winners;
mod wiring;

pub use columns::Pick;
pub use convolution::Convolution;
pub use draws::Stream;
pub use fixed_point::{Format, TimeConstant};
pub use frames::Frames;
pub use images::Images;
pub use inheritance::Varied;
pub use input_data::Stimulus;
pub use limits::MAX_MAGNITUDE;
pub use loader::{Camera, DrawOrigin, EarlierRun, Labels, Legend, Loader};
pub use phases::{Episode, Mode, Moment, Phase, steps_in};
pub use populations::DeadBand;
pub use probes::{Probe, ProbeKind};
pub use projection::{Echo, Eligibility, Factors, Normalization, Projection, Release, Rule, Update};
pub use projections::split_slice;
pub use readout::{Classes, Readout};
pub use recordings::{Form, Recording, recorded_episodes};
pub(crate) use sparse::with_targets;
pub use sparse::{Sparse, Target, Targets};
pub use stimuli::SpikeEvents;
pub use survey::Survey;
pub use table::Table;
pub use weights::{InitialWeights, Quantum, sum_to_f32};
pub use wiring::Wiring;

use crate::model::{Method, Symptom, WinnerTakeAll};

pub type Tape = crate::equations::Tape<Slot>;

/// An index into [`Plan::fields`].
pub type FieldId = usize;
/// An index into [`Plan::groups`].
pub type GroupId = usize;

/// The group with one element in each trial. Every tape may read its fields.
pub const TRIAL: GroupId = 0;
/// Normalisation adds up this many consecutive sources at a time, then adds up those sums.
pub const NORM_BLOCK: usize = 32;

/// Timed words: the mask of whether the episode is part of a mini-batch, and what its changes are multiplied by.
const IN_BATCH: usize = 2;
pub const BATCH_SHARE: usize = 3;

pub struct Plan {
    pub dt: f64,
    pub seed: u64,
    /// Sweep points times repeats, unless the plan is for a part of them.
    pub trials: usize,
    /// The number that the first one has in the model.
    pub first_trial: usize,
    /// The trials of each point of the sweep.
    pub repeats: usize,
    /// Each swept parameter with its value in every trial.
    pub sweep: Vec<(String, Vec<f64>)>,
    pub groups: Vec<Group>,
    pub fields: Vec<Field>,
    /// What fields hold before the first episode. The others hold zero.
    pub initial: Vec<(FieldId, Table<u32>)>,
    /// Run before each episode, in any order.
    pub resets: Vec<Kernel>,
    /// The inputs, then the populations.
    pub sources: Vec<Source>,
    pub inputs: Vec<Drive>,
    pub populations: Vec<Population>,
    /// Populations in the order of a step. Those of one level do not depend on each other.
    pub levels: Vec<Vec<usize>>,
    pub projections: Vec<Projection>,
    pub phases: Vec<Phase>,
    pub readout: Option<Readout>,
    pub legend: Legend,
    pub probes: Vec<Probe>,
    pub recordings: Vec<Recording>,
    pub recorded_weights: Vec<usize>,
    /// For each population of a sweep, the probe whose spikes give its statistics, if there is one.
    pub sweep_probes: Vec<Option<usize>>,
    /// The data files that were read, each with a hash.
    pub files: Vec<(std::path::PathBuf, u64)>,
    /// Whether any step draws random numbers.
    pub has_noise: bool,
    pub survey: Option<Survey>,
    pub expected: Vec<Symptom>,
    pub fixed_point: Option<Format>,
    /// What fixed point makes of them, by name.
    pub time_constants: Vec<(String, TimeConstant)>,
    pub dead_bands: Vec<DeadBand>,
    timed: Vec<TimedWord>,
    /// In bytes: what is free, and what the lower bound of the model leaves of that.
    free_memory: f64,
    spare_memory: f64,
}

/// It also sees the timed words before it.
type TimedWord = Box<dyn Fn(Moment, &[u32]) -> u32 + Send + Sync>;

/// Where a tape loads from or stores to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Field(FieldId),
    /// A word that changes between episodes: an index into [`Episode::timed`].
    Timed(usize),
    /// The element's word in the image that this input shows.
    Pixel(usize),
    /// The element's value in this input's present frame.
    Frame(usize),
    /// What the one element of this source has sent in this step.
    Sent(usize),
    /// The element's number in its group.
    Index,
    /// The step's number in its episode.
    Step,
    /// The row whose weights are being drawn.
    Source,
    /// One of two words that a tape hands to the engine.
    Result(usize),
}

/// Elements that tapes run over.
pub struct Group {
    pub size: usize,
    pub kind: GroupKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupKind {
    Trial,
    Input(usize),
    Population,
    /// The maps of a convolution.
    Maps,
    /// The branches of this projection.
    Arrivals(usize),
}

/// One word for each element of a group, in each trial.
pub struct Field {
    /// Such as `out.v`.
    pub name: String,
    pub group: GroupId,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A state variable or a trace.
    Variable,
    /// Other state, which users do not see.
    Internal,
    /// A wrapping sum over all episodes.
    Tally,
    /// Follows from the plan, the weights and the episode. Engines may rearrange it.
    Setting,
    /// Has no meaning between steps.
    Scratch,
}

/// A tape to run for each element of a group.
pub struct Kernel {
    pub group: GroupId,
    pub tape: Tape,
}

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
    /// A bit for each episode of the [`Survey`] in which the neuron fired.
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

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub field: FieldId,
    /// What rounding has taken from a slow variable so far.
    pub carry: Option<FieldId>,
}

impl Plan {
    /// The number of elements of a field in one trial.
    pub fn size_of(&self, field: FieldId) -> usize {
        self.groups[self.fields[field].group].size
    }

    /// The length of a trial.
    pub fn seconds(&self) -> f64 {
        steps_in(&self.phases) as f64 * self.dt / 1000.0
    }

    pub fn timed_words(&self) -> usize {
        self.timed.len()
    }

    pub fn population_name(&self, population: usize) -> &str {
        &self.sources[self.populations[population].source].name
    }

    /// The sample that an input plays. Its data takes that modulo its own number of samples.
    pub fn sample(&self, input: usize, episode: &Episode, trial: usize) -> u32 {
        let (stimulus, trial) = (&self.sources[input].stimulus, self.first_trial + trial);
        match stimulus.per_trial {
            true if stimulus.is_swept => (trial / self.repeats) as u32,
            true => (trial % self.repeats) as u32,
            false => episode.sample,
        }
    }

    /// The synapses of a trial, counting a shared kernel at each of its places.
    pub fn connections(&self) -> usize {
        self.projections.iter().map(|projection| projection.rows() * projection.targets).sum()
    }

    /// Whether a source is an input with a tape, each of whose channels drives only its own neurons, and at once.
    pub fn is_private(&self, source: usize) -> bool {
        let is_straight = |p: &Projection| {
            matches!(p.wiring, Wiring::OneToOne) && p.delays == [0] && p.rule.is_none() && p.release.is_none()
        };
        self.inputs.get(source).is_some_and(|drive| drive.kernel().is_some())
            && self.projections.iter().all(|projection| projection.source != source || is_straight(projection))
            && self.rules().all(|(.., rule)| rule.signal != Some(source))
    }

    /// The plastic projections, with their rules.
    pub fn rules(&self) -> impl Iterator<Item = (usize, &Projection, &Rule)> {
        let projections = self.projections.iter().enumerate();
        projections.filter_map(|(index, projection)| Some((index, projection, projection.rule.as_ref()?)))
    }

    /// Those that learn in a mode.
    pub fn learning<'a>(&'a self, mode: &'a Mode) -> impl Iterator<Item = (usize, &'a Projection, &'a Rule)> {
        self.rules().filter(|(index, ..)| mode.learns[*index])
    }

    /// Those of the populations that learn in a mode, each with its index.
    pub fn carryovers<'a>(&'a self, mode: &'a Mode) -> impl Iterator<Item = (usize, &'a Carryover)> {
        let learning = self.populations.iter().enumerate().filter(|(index, _)| !mode.is_frozen[*index]);
        learning.filter_map(|(index, population)| Some((index, population.carryover.as_ref()?)))
    }

    /// The most episodes of any one phase that may run side by side.
    pub fn independent_episodes(&self) -> usize {
        self.phases.iter().map(|phase| phase.width as usize).max().unwrap_or(1)
    }

    /// A rough count of the operations in one step of one trial, for choosing engines and schedules.
    pub fn work_per_step(&self) -> usize {
        const SYNAPSES_PER_EVENT: usize = 30;
        8 * self.groups.iter().map(|group| group.size).sum::<usize>() + self.connections() / SYNAPSES_PER_EVENT
    }
}
