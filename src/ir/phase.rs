//! Phases and episodes: their lengths, their samples, and what learns in them.

use std::ops::Range;
use std::sync::Arc;

use super::ids::FieldId;
use crate::model::ReadoutRole;

/// The two timed words that differ for every phase and episode.
pub const EPISODE_KEY: [usize; 2] = [0, 1];
/// The timed word that masks whether the episode is part of a mini-batch.
pub const IN_BATCH: usize = 2;
/// The timed word that the changes of an episode are multiplied by.
pub const BATCH_SHARE: usize = 3;

pub struct Phase {
    pub name: String,
    /// The number of episodes before it.
    pub start: u32,
    /// The steps before it, and the recorded episodes before it.
    pub steps_before: u64,
    pub recorded_before: usize,
    pub episodes: u32,
    /// In each episode.
    pub steps: u32,
    pub different_samples: u32,
    pub mode: Mode,
    /// Runs of this many episodes do not depend on each other, so they may run side by side.
    pub width: u32,
    /// The episodes after which the host closes a batch. With `None`, each episode closes by itself.
    pub batch: Option<u32>,
    /// Kept variables that get a new value when the phase starts.
    pub assignments: Vec<(FieldId, u32)>,
    pub role: Option<ReadoutRole>,
    /// The class of each sample, if the role needs it.
    pub labels: Arc<[u32]>,
    /// The indices of the probes that are read, in order.
    pub probes: Vec<usize>,
    pub recorded: bool,
    pub samples: Samples,
}

pub enum Samples {
    Cycle { first: u32, count: u32 },
    Listed(Vec<u32>),
}

/// What learns in a phase, and how.
#[derive(Clone, PartialEq)]
pub struct Mode {
    /// For each projection.
    pub learns: Vec<bool>,
    /// For each population.
    pub is_frozen: Vec<bool>,
    pub is_batched: bool,
}

/// Which episode it is.
#[derive(Clone, Copy)]
pub struct Moment {
    pub phase: u32,
    /// Counted within the phase.
    pub episode: u32,
    /// Counted over all phases.
    pub number: u32,
}

/// What an engine needs to know of one episode.
#[derive(Clone)]
pub struct Episode {
    pub sample: u32,
    pub timed: Vec<u32>,
}

impl Phase {
    #[inline]
    pub fn reads(&self, probe: usize) -> bool {
        self.probes.binary_search(&probe).is_ok()
    }
}

pub fn steps_in(phases: &[Phase]) -> u64 {
    let Some((first, last)) = phases.first().zip(phases.last()) else { return 0 };
    last.steps_before + u64::from(last.episodes) * u64::from(last.steps) - first.steps_before
}

/// The number of recorded episodes in some phases.
pub fn recorded_episodes(phases: &[Phase]) -> usize {
    let Some((first, last)) = phases.first().zip(phases.last()) else { return 0 };
    last.recorded_before + if last.recorded { last.episodes as usize } else { 0 } - first.recorded_before
}

/// It also sees the timed words before it.
pub type TimedWord = Box<dyn Fn(Moment, &[u32]) -> u32 + Send + Sync>;

/// The last episodes, up to 64, of the last phase that shows several samples.
#[derive(Clone)]
pub struct Survey {
    pub phase: usize,
    pub episodes: Range<u32>,
}
