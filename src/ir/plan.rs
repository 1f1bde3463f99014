//! The plan: everything that affects the results of a model, decided once. Engines only walk it.

use std::collections::BTreeMap;

use super::fields::{Field, Group};
use super::fixed_point::{DeadBand, Format, TimeConstant};
use super::ids::{FieldId, GroupId};
use super::kernel::Kernel;
use super::passes::Passes;
use super::phase::{Episode, Mode, Moment, Phase, Samples, Survey, TimedWord, steps_in};
use super::population::{Carryover, Population};
use super::probes::{Probe, ProbeKind};
use super::projection::{Projection, Rule};
use super::readout::Readout;
use super::recording::Recording;
use super::source::{Drive, Source};
use super::table::Table;
use super::wiring::Wiring;
use crate::data::{Legend, Stimulus};
use crate::model::{Dropped, Symptom};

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
    /// What engines run.
    pub passes: Passes,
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
    pub timed: Vec<TimedWord>,
    /// In bytes: what is free, and what the lower bound of the model leaves of that.
    pub free_memory: f64,
    pub spare_memory: f64,
}

impl Plan {
    pub fn field_ids(&self) -> impl Iterator<Item = FieldId> + Clone + use<> {
        (0..self.fields.len()).map(FieldId)
    }

    pub fn group_ids(&self) -> impl Iterator<Item = GroupId> + Clone + use<> {
        (0..self.groups.len()).map(GroupId)
    }

    /// The number of elements of a field in one trial.
    pub fn size_of(&self, field: FieldId) -> usize {
        self.groups[self.fields[field].group].size
    }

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

    /// For each input that loses any data in the phase.
    pub fn dropped(&self, index: usize) -> BTreeMap<String, Dropped> {
        let phase = &self.phases[index];
        let count = |stimulus: &Stimulus| {
            let mut dropped = stimulus.frames.get(index).map_or_else(Dropped::default, |frames| frames.dropped);
            dropped.spikes += stimulus.spikes.get(index).map_or(0, |events| events.cropped);
            dropped.clipped = stimulus.images.get(index).map_or(0, |images| images.clipped);
            dropped.samples = u64::from(match (stimulus.per_trial, stimulus.held_samples(index)) {
                _ if stimulus.is_swept => 0,
                (true, held) => held.saturating_sub(self.repeats as u32),
                (false, held) => held.min(phase.different_samples).saturating_sub(phase.episodes),
            });
            dropped
        };
        let counts = self.sources.iter().map(|source| (&source.name, count(&source.stimulus)));
        counts.filter(|(_, lost)| *lost != Dropped::default()).map(|(name, lost)| (name.clone(), lost)).collect()
    }

    /// The nearest number that a variable or a static weight can be.
    pub fn representable(&self, x: f32) -> f32 {
        self.fixed_point.map_or(x, |format| format.nearest(x))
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
            matches!(p.wiring, Wiring::OneToOne) && p.delays == [0] && p.rule.is_none() && p.amounts.is_none()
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

impl Probe {
    /// The words in each of its rows.
    pub fn width(&self, plan: &Plan) -> usize {
        let neurons = self.chosen.as_ref().map_or(plan.size_of(self.field), |chosen| chosen.neurons.len());
        if self.kind == ProbeKind::Spikes { neurons.div_ceil(32) } else { neurons }
    }
}
