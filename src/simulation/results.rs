//! What a finished run gives.

use std::collections::BTreeMap;
use std::io::Write;

use indexmap::IndexMap;
use serde::Serialize;

use super::recorder::recorded_episodes;
use super::{Backend, Simulation, digest, steps_in};
use crate::engine::Item;
use crate::error::{Error, Result};
use crate::io::{OutputFolder, write_npy};

/// The version of the files that [`Results::save`] writes.
const FORMAT_VERSION: u32 = 1;

/// A finished run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// The contents of `summary.json`.
    pub summary: Summary,
    /// Each trial's part of the digest. It does not depend on the trials that ran beside it.
    pub trial_digests: Vec<u64>,
    pub(super) recordings: BTreeMap<String, Recorded>,
}

/// A recorded array, last axis fastest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recording<T> {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The numbers.
    pub values: Vec<T>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Recorded {
    Integers(Recording<u32>),
    Floats(Recording<f32>),
}

/// The facts of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the layout of the results' files.
    pub format_version: u32,
    /// The version of Spikelet that ran.
    pub spikelet_version: &'static str,
    /// What it ran on.
    #[serde(flatten)]
    pub backend: Backend,
    /// A hash of every spike, the final state and the final weights.
    pub digest: String,
    /// The model's seed.
    pub seed: u64,
    /// The length of a step.
    pub dt: f64,
    /// The number of trials, counting those of every sweep point.
    pub trials: usize,
    /// Each population's mean rate over all trials and phases.
    pub rates_hz: BTreeMap<String, f64>,
    /// That of the last phase that tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// From the model to the first step.
    pub build_seconds: f64,
    /// All steps, done and waited for.
    pub loop_seconds: f64,
    /// The phases, in order.
    pub phases: Vec<PhaseSummary>,
    /// Each swept parameter's value in every trial.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub sweep: IndexMap<String, Vec<f64>>,
}

/// The facts of one phase.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PhaseSummary {
    /// Its name.
    pub name: String,
    /// The number of its episodes.
    pub episodes: u32,
    /// The steps in each.
    pub steps: u32,
    /// The place of its first episode in the recordings, if it is recorded.
    pub first_recorded_episode: Option<usize>,
    /// Its share of the loop's time.
    pub loop_seconds: f64,
    /// The share of its samples that were classified correctly, over all trials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// The same for each trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy_by_trial: Option<Vec<f64>>,
}

impl Results {
    /// The names of the recordings, such as `out.spikes`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.recordings.keys().map(String::as_str)
    }

    /// Recorded spikes, counts or edges.
    pub fn integers(&self, name: &str) -> Result<&Recording<u32>> {
        match self.recording(name)? {
            Recorded::Integers(recording) => Ok(recording),
            Recorded::Floats(_) => Err(Error::Usage(format!("`{name}` holds floats; read it with `floats`"))),
        }
    }

    /// Recorded state or weights.
    pub fn floats(&self, name: &str) -> Result<&Recording<f32>> {
        match self.recording(name)? {
            Recorded::Floats(recording) => Ok(recording),
            Recorded::Integers(_) => Err(Error::Usage(format!("`{name}` holds integers; read it with `integers`"))),
        }
    }

    fn recording(&self, name: &str) -> Result<&Recorded> {
        self.recordings.get(name).ok_or_else(|| Error::unknown_name("recording", name, self.names()))
    }

    /// Writes `NAME.npy` for each recording, and last `summary.json`.
    pub fn save(&self, folder: &OutputFolder) -> Result<()> {
        for (name, recorded) in &self.recordings {
            folder.write(&format!("{name}.npy"), |file| match recorded {
                Recorded::Integers(array) => write_npy(file, &array.shape, &array.values),
                Recorded::Floats(array) => write_npy(file, &array.shape, &array.values),
            })?;
        }
        folder.write("summary.json", |file| {
            serde_json::to_writer_pretty(&mut *file, &self.summary)?;
            writeln!(file)
        })
    }
}

impl Simulation {
    pub(super) fn into_results(mut self) -> Result<Results> {
        let (plan, trial_digests) = (self.plan.clone(), self.trial_digests()?);
        let seconds = steps_in(&plan.phases) as f64 * plan.dt / 1000.0;
        let mut rates_hz = BTreeMap::new();
        for (index, population) in plan.populations.iter().enumerate() {
            let totals = self.engine.read(Item::Field(population.total), 0..plan.trials)?;
            let spikes: u64 = totals.iter().copied().map(u64::from).sum();
            rates_hz.insert(plan.population_name(index).to_owned(), spikes as f64 / totals.len() as f64 / seconds);
        }
        let mut weights = Vec::new();
        for &index in &plan.recorded_weights {
            let (projection, values) = (&plan.projections[index], self.read_weights(index)?);
            let (shape, delays) = ([&[plan.trials], &projection.shape[..]].concat(), projection.delays.len());
            if let [synapses] = projection.shape[..] {
                let ends =
                    projection.in_order().flat_map(|(branch, place)| [branch / delays, projection.target_of(place)]);
                let edges = Recording { shape: vec![synapses, 2], values: ends.map(|end| end as u32).collect() };
                weights.push((format!("{}.edges", projection.name), Recorded::Integers(edges)));
            }
            if delays > 1 {
                let times =
                    projection.in_order().map(|(branch, _)| f64::from(projection.delays[branch % delays]) * plan.dt);
                let times =
                    Recording { shape: projection.shape.clone(), values: times.map(|time| time as f32).collect() };
                weights.push((format!("{}.delays", projection.name), Recorded::Floats(times)));
            }
            weights.push((format!("{}.weights", projection.name), Recorded::Floats(Recording { shape, values })));
        }
        let phases = plan.phases.iter().enumerate().map(|(index, phase)| {
            let accuracy_by_trial = self.voters.accuracies(&plan, index);
            PhaseSummary {
                name: phase.name.clone(),
                episodes: phase.episodes,
                steps: phase.steps,
                first_recorded_episode: phase.recorded.then(|| recorded_episodes(&plan.phases[..index])),
                loop_seconds: self.phase_times[index].as_secs_f64(),
                accuracy: accuracy_by_trial.as_ref().map(|shares| shares.iter().sum::<f64>() / shares.len() as f64),
                accuracy_by_trial,
            }
        });
        let phases: Vec<PhaseSummary> = phases.collect();
        let summary = Summary {
            format_version: FORMAT_VERSION,
            spikelet_version: env!("CARGO_PKG_VERSION"),
            backend: self.backend,
            digest: digest::combine(&trial_digests),
            seed: plan.seed,
            dt: plan.dt,
            trials: plan.trials,
            rates_hz,
            accuracy: phases.iter().rev().find_map(|phase| phase.accuracy),
            build_seconds: self.build_time.as_secs_f64(),
            loop_seconds: phases.iter().map(|phase| phase.loop_seconds).sum(),
            phases,
            sweep: plan.sweep.iter().cloned().collect(),
        };
        let mut recordings = self.recorder.finish(&plan);
        for (name, recorded) in &recordings {
            if let Recorded::Floats(state) = recorded {
                digest::check_finite(name, &state.values, state.shape[3])?;
            }
        }
        recordings.extend(weights);
        Ok(Results { summary, trial_digests, recordings })
    }
}
