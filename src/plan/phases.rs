//! The order of the episodes, and the sample that each plays.

use std::sync::Arc;

use super::build::Loader;
use super::draws::Draws;
use super::limits::{MAX_STEPS, check_name, positive, whole_steps};
use super::{FieldId, Plan};
use crate::error::{Error, Result};
use crate::model::{self, Model, Order, ReadoutRole};

const MAX_CLASSES: f64 = 65_536.0;
/// A shuffled order is held in memory.
const MAX_SHUFFLED: u32 = 1 << 28;

pub struct Phase {
    pub name: String,
    /// The number of episodes before it.
    pub start: u32,
    pub episodes: u32,
    /// In each episode.
    pub steps: u32,
    pub frozen: bool,
    /// No episode depends on another, so they may run side by side.
    pub independent: bool,
    /// Kept variables that get a new value when the phase starts.
    pub assignments: Vec<(FieldId, u32)>,
    pub readout: Option<Readout>,
    /// The indices of the probes that are read.
    pub probes: Vec<usize>,
    pub recorded: bool,
    samples: Samples,
}

enum Samples {
    Cycle { first: u32, count: u32 },
    Listed(Vec<u32>),
}

pub struct Readout {
    pub role: ReadoutRole,
    pub population: usize,
    /// The class of each sample.
    pub labels: Arc<[u32]>,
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
    phases.iter().map(|phase| u64::from(phase.episodes) * u64::from(phase.steps)).sum()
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
        let outline = |(index, phase): (usize, &model::Phase)| {
            let key = format!("phases.{index}.name");
            check_name(&key, &phase.name)?;
            if model.phases[..index].iter().any(|earlier| earlier.name == phase.name) {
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
pub(super) fn plan(
    model: &Model,
    outlines: &[Outline],
    available: &[u32],
    draws: Draws,
    loader: &dyn Loader,
) -> Result<Vec<Phase>> {
    let fed = model.inputs.values().any(|input| input.feed.is_some());
    let mut phases: Vec<Phase> = Vec::new();
    let mut start = 0u32;
    for (index, (outline, &available)) in outlines.iter().zip(available).enumerate() {
        let (episodes, samples) = samples(outline, available, |pass, samples| draws.shuffle(index, pass, samples))?;
        let readout = readout(model, outline, available, loader)?;
        let plays = |phase: &Phase, role| phase.readout.as_ref().is_some_and(|readout| readout.role == role);
        if outline.phase.readout == Some(ReadoutRole::Test) && !phases.iter().any(|p| plays(p, ReadoutRole::Label)) {
            return Err(Error::at(outline.key("readout"), "no neuron has a label yet")
                .help("put a phase with `readout = \"label\"` before this one"));
        }
        phases.push(Phase {
            name: outline.phase.name.clone(),
            start,
            episodes,
            steps: outline.steps,
            frozen: outline.phase.frozen,
            independent: outline.phase.frozen && !fed,
            assignments: Vec::new(),
            readout,
            probes: Vec::new(),
            recorded: true,
            samples,
        });
        let too_many = || Error::at(outline.key("episodes"), format!("a run has at most {} episodes", u32::MAX));
        start = start.checked_add(episodes).ok_or_else(too_many)?;
    }
    if model.readout.is_some() && phases.iter().all(|phase| phase.readout.is_none()) {
        return Err(Error::at("readout", "no phase uses the readout")
            .help("add a phase with `readout = \"label\"` and one with `readout = \"test\"`"));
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

fn readout(model: &Model, outline: &Outline, samples: u32, loader: &dyn Loader) -> Result<Option<Readout>> {
    let phase = &outline.phase;
    let Some(role) = phase.readout else {
        let unused = |_| Err(Error::at(outline.key("labels"), "the phase has no `readout` to use them"));
        return phase.labels.as_ref().map_or(Ok(None), unused);
    };
    let Some(readout) = &model.readout else {
        return Err(Error::at(outline.key("readout"), "the model has no `[readout]`")
            .help("add that table, with `population` and `labels`"));
    };
    if let Some((name, _)) = model.inputs.iter().find(|(_, input)| input.per_trial) {
        return Err(Error::at(format!("inputs.{name}.per_trial"), "the readout needs every trial to see every sample"));
    }
    if role == ReadoutRole::Test && !phase.frozen {
        return Err(Error::at(outline.key("readout"), "the network would learn from its test samples")
            .help("add `frozen = true` to this phase"));
    }
    if phase.labels.is_none() && !phase.data.is_empty() {
        return Err(Error::at(outline.key("data"), "the phase has its own samples, but not its own `labels`")
            .help("add the file with their classes as `labels`"));
    }
    let names = || model.populations.keys();
    let unknown = || Error::unknown("readout.population", "population", &readout.population, names());
    let population = names().position(|name| *name == readout.population).ok_or_else(unknown)?;
    let (key, data) = match &phase.labels {
        Some(data) => (outline.key("labels"), data),
        None => ("readout.labels".to_owned(), &readout.labels),
    };
    let array = loader.labels(&key, data)?;
    if array.len() != samples as usize {
        let message = format!("there are {} labels for the {samples} samples of phase `{}`", array.len(), phase.name);
        return Err(Error::at(key, message).help("give one class number for each sample"));
    }
    if let Some(index) = array.iter().position(|x| x.fract() != 0.0 || !(0.0..MAX_CLASSES).contains(&x)) {
        let message = format!("the label {} is not a whole number from 0 to {}", array.get(index), MAX_CLASSES - 1.0);
        return Err(Error::data(array.place(&key, index), message));
    }
    Ok(Some(Readout { role, population, labels: array.iter().map(|x| x as u32).collect() }))
}
