//! The order of the episodes, and the sample that each plays.

use std::collections::HashSet;
use std::sync::Arc;

use super::batches::MAX_BATCH;
use super::draws::Draws;
use super::limits::{MAX_STEPS, check_name, positive, whole_steps};
use super::projections::split_slice;
use super::{FieldId, Plan};
use crate::error::{Error, Result};
use crate::model::{self, Batch, Model, Order, ReadoutRole, Reduce};

/// A shuffled order is held in memory.
const MAX_SHUFFLED: u32 = 1 << 28;

pub struct Phase {
    pub name: String,
    /// The number of episodes before it.
    pub start: u32,
    /// The steps before it, and the recorded episodes before it.
    pub(super) steps_before: u64,
    pub(super) recorded_before: usize,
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
    /// The indices of the probes that are read.
    pub probes: Vec<usize>,
    pub recorded: bool,
    samples: Samples,
}

enum Samples {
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

impl Mode {
    fn new(model: &Model, outline: &Outline) -> Result<Self> {
        let (phase, plastic) = (&outline.phase, model.projections.iter().filter(|(_, p)| p.plasticity.is_some()));
        let names = || plastic.clone().map(|(name, _)| name);
        if let Some(name) = phase.learn.iter().flatten().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::unknown(outline.key("learn"), "plastic projection", name, names()));
        } else if phase.frozen && (phase.learn.is_some() || phase.batch.is_some()) {
            return Err(Error::at(outline.key("frozen"), "a frozen phase takes neither `learn` nor `batch`"));
        } else if phase.batch.is_some_and(|batch| !(1..=MAX_BATCH).contains(&batch.size)) {
            return Err(Error::at(outline.key("batch.size"), format!("must be from 1 to {MAX_BATCH}")));
        }
        let learns = |name: &String| !phase.frozen && phase.learn.as_ref().is_none_or(|names| names.contains(name));
        let is_taught =
            |population: &String| plastic.clone().any(|(name, p)| learns(name) && split_slice(&p.to).0 == population);
        Ok(Self {
            learns: model.projections.iter().map(|(name, p)| p.plasticity.is_some() && learns(name)).collect(),
            is_frozen: model
                .populations
                .keys()
                .map(|name| phase.frozen || (phase.learn.is_some() && !is_taught(name)))
                .collect(),
            is_batched: phase.batch.is_some(),
        })
    }
}

/// What the changes of an episode are multiplied by, in a phase with this batch and this many episodes.
pub(super) fn batch_share((batch, episodes): (Option<Batch>, u32), episode: u32) -> f64 {
    match batch {
        Some(Batch { size, reduce: Reduce::Mean }) => 1.0 / f64::from(size.min(episodes - episode / size * size)),
        _ => 1.0,
    }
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

impl Plan {
    pub fn episode(&self, phase: usize, episode: u32) -> Episode {
        let moment = Moment { phase: phase as u32, episode, number: self.phases[phase].start + episode };
        let sample = match &self.phases[phase].samples {
            Samples::Cycle { first, count } => first + episode % count,
            Samples::Listed(samples) => samples[episode as usize],
        };
        let mut timed = Vec::with_capacity(self.timed.len());
        for word in &self.timed {
            timed.push(word(moment, &timed));
        }
        Episode { sample, timed }
    }
}

pub fn steps_in(phases: &[Phase]) -> u64 {
    let Some((first, last)) = phases.first().zip(phases.last()) else { return 0 };
    last.steps_before + u64::from(last.episodes) * u64::from(last.steps) - first.steps_before
}

/// A phase as the user wrote it, with the length of its episodes.
pub(super) struct Outline {
    pub phase: model::Phase,
    pub steps: u32,
    /// The start of its keys; empty for the one phase of a model that names none.
    prefix: String,
}

impl Outline {
    pub fn all(model: &Model) -> Result<Vec<Self>> {
        let steps = episode_steps("duration", model.duration, model.dt)?;
        if model.phases.is_empty() {
            let phase = model::Phase { episodes: model.episodes, ..model::Phase::new("run") };
            return Ok(vec![Self { phase, steps, prefix: String::new() }]);
        }
        if model.episodes.is_some() {
            return Err(Error::at("episodes", "the model has phases").help("give `episodes` in each phase instead"));
        }
        let mut names = HashSet::new();
        let outline = |(index, phase): (usize, &model::Phase)| {
            let key = format!("phases.{index}.name");
            check_name(&key, &phase.name)?;
            if !names.insert(phase.name.clone()) {
                return Err(Error::at(key, format!("two phases are called `{}`", phase.name)).help("rename one"));
            }
            let prefix = format!("phases.{}.", phase.name);
            let own_steps = |duration| episode_steps(&format!("{prefix}duration"), duration, model.dt);
            Ok(Self { phase: phase.clone(), steps: phase.duration.map_or(Ok(steps), own_steps)?, prefix })
        };
        model.phases.iter().enumerate().map(outline).collect()
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

fn episode_steps(key: &str, duration: f64, dt: f64) -> Result<u32> {
    match whole_steps(positive(key, duration)?, dt) {
        0 => Err(Error::at(key, format!("{duration} ms is shorter than one step of {dt} ms")).help("times are in ms")),
        MAX_STEPS => Err(Error::at(key, format!("an episode must be shorter than {MAX_STEPS} steps"))
            .help("split the run into `episodes`, or raise `dt`")),
        steps => Ok(steps),
    }
}

/// `available` has the number of samples in each phase.
pub(super) fn plan(model: &Model, outlines: &[Outline], available: &[u32], draws: Draws) -> Result<Vec<Phase>> {
    let fed = model.inputs.values().any(|input| input.feed.is_some());
    let mut phases: Vec<Phase> = Vec::new();
    let mut start = 0u32;
    for (index, (outline, &available)) in outlines.iter().zip(available).enumerate() {
        let (episodes, samples) = samples(outline, available, |pass, samples| draws.shuffle(index, pass, samples))?;
        let (mode, batch) = (Mode::new(model, outline)?, outline.phase.batch.map(|batch| batch.size));
        let width = if outline.phase.frozen { episodes } else { batch.unwrap_or(1).min(episodes) };
        phases.push(Phase {
            name: outline.phase.name.clone(),
            start,
            steps_before: steps_in(&phases),
            recorded_before: start as usize,
            episodes,
            steps: outline.steps,
            different_samples: outline.phase.samples.map_or(available, |[first, end]| end - first),
            mode,
            width: if fed { 1 } else { width },
            batch: batch.or((outline.phase.readout == Some(ReadoutRole::Reward)).then_some(1)),
            assignments: Vec::new(),
            role: outline.phase.readout,
            labels: Arc::new([]),
            probes: Vec::new(),
            recorded: true,
            samples,
        });
        let too_many = || Error::at(outline.key("episodes"), format!("a run has at most {} episodes", u32::MAX));
        start = start.checked_add(episodes).ok_or_else(too_many)?;
    }
    Ok(phases)
}

fn samples(outline: &Outline, available: u32, shuffle: impl Fn(usize, &mut [u32])) -> Result<(u32, Samples)> {
    let phase = &outline.phase;
    let [first, end] = phase.samples.unwrap_or([0, available]);
    if first >= end || end > available {
        return Err(Error::at(
            outline.key("samples"),
            format!("[{first}, {end}] is no range within {available} samples"),
        )
        .help("give the first sample, counted from 0, and the one after the last"));
    }
    let count = end - first;
    let episodes = phase.episodes.unwrap_or(count);
    if episodes == 0 {
        return Err(Error::at(outline.key("episodes"), "must be at least 1"));
    }
    let samples = match phase.order {
        // Inputs with different numbers of samples each keep their own cycle, unless they share labels.
        Order::Sequential if phase.samples.is_none() && phase.readout.is_none() => {
            Samples::Cycle { first, count: episodes }
        }
        Order::Sequential => Samples::Cycle { first, count },
        Order::Shuffled if episodes.max(count) > MAX_SHUFFLED => {
            return Err(Error::at(outline.key("order"), format!("at most {MAX_SHUFFLED} episodes can be shuffled")));
        }
        Order::Shuffled => {
            let mut order: Vec<u32> = (0..episodes.next_multiple_of(count)).map(|e| first + e % count).collect();
            order.chunks_mut(count as usize).enumerate().for_each(|(pass, samples)| shuffle(pass, samples));
            Samples::Listed(order)
        }
    };
    Ok((episodes, samples))
}
