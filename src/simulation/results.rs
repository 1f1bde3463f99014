//! What a finished run gives.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Backend, FixedPointSummary, Simulation, digest};
use crate::engine::Item;
use crate::error::{Error, Result};
use crate::io::{OutputFolder, write_npy};
use crate::plan::{recorded_episodes, steps_in};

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
    Signed(Recording<i32>),
    /// It was written while the run went on.
    Saved(PathBuf),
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
    /// For each recording that has an axis of time, the steps from one row to the next.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub steps_per_row: BTreeMap<String, u32>,
    /// What running in integers did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed_point: Option<FixedPointSummary>,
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

impl Recorded {
    fn misread(&self, name: &str) -> Error {
        Error::Usage(match self {
            Self::Integers(_) => format!("`{name}` holds integers; read it with `integers`"),
            Self::Floats(_) => format!("`{name}` holds floats; read it with `floats`"),
            Self::Signed(_) => format!("`{name}` holds signed integers; read it with `signed`"),
            Self::Saved(path) => format!("`{name}` is not in memory, but in {}", path.display()),
        })
    }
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
            other => Err(other.misread(name)),
        }
    }

    /// Recorded state or weights.
    pub fn floats(&self, name: &str) -> Result<&Recording<f32>> {
        match self.recording(name)? {
            Recorded::Floats(recording) => Ok(recording),
            other => Err(other.misread(name)),
        }
    }

    /// Predictions, the classes of neurons, or the integer weights of a run in fixed point.
    pub fn signed(&self, name: &str) -> Result<&Recording<i32>> {
        match self.recording(name)? {
            Recorded::Signed(recording) => Ok(recording),
            other => Err(other.misread(name)),
        }
    }

    fn recording(&self, name: &str) -> Result<&Recorded> {
        self.recordings.get(name).ok_or_else(|| Error::unknown_name("recording", name, self.names()))
    }

    /// Writes `NAME.npy` for each recording, and last `summary.json`.
    pub fn save(&self, folder: &OutputFolder) -> Result<()> {
        for (name, recorded) in &self.recordings {
            let name = format!("{name}.npy");
            if matches!(recorded, Recorded::Saved(path) if *path == folder.path().join(&name)) {
                continue;
            }
            folder.write(&name, |file| match recorded {
                Recorded::Signed(array) => write_npy(file, &array.shape, &array.values),
                Recorded::Saved(path) => std::io::copy(&mut std::fs::File::open(path)?, file).map(drop),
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
        self.sample_weights()?;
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
                let edges = Recording { shape: vec![synapses, 2], values: projection.edges().flatten().collect() };
                weights.push((format!("{}.edges", projection.name), Recorded::Integers(edges)));
            }
            if delays > 1 {
                let times =
                    projection.in_order().map(|(branch, _)| f64::from(projection.delays[branch % delays]) * plan.dt);
                let times =
                    Recording { shape: projection.shape.clone(), values: times.map(|time| time as f32).collect() };
                weights.push((format!("{}.delays", projection.name), Recorded::Floats(times)));
            }
            if let Some(format) = plan.fixed_point {
                let whole = Recording {
                    shape: shape.clone(),
                    values: values.iter().map(|weight| format.whole(*weight)).collect(),
                };
                weights.push((format!("{}.integer_weights", projection.name), Recorded::Signed(whole)));
            }
            weights.push((format!("{}.weights", projection.name), Recorded::Floats(Recording { shape, values })));
        }
        for &field in plan.populations.iter().flat_map(|population| &population.kept) {
            let values =
                Recording { shape: vec![plan.trials, plan.size_of(field)], values: self.read(Item::Field(field))? };
            weights.push((format!("{}.final", plan.fields[field].name), Recorded::Floats(values)));
        }
        let fixed_point = plan.fixed_point.map(|format| self.report_fixed_point(format, &rates_hz)).transpose()?;
        let phases = plan.phases.iter().enumerate().map(|(index, phase)| {
            let accuracy_by_trial = self.judge.accuracies(&plan, index);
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
            steps_per_row: plan
                .recordings
                .iter()
                .filter_map(|array| Some((array.name.clone(), array.steps?)))
                .collect(),
            fixed_point,
        };
        let mut recordings = self.recorder.map_or(Ok(BTreeMap::new()), |recorder| recorder.finish(&plan))?;
        recordings.extend(weights.into_iter().chain(self.judge.finish(&plan)));
        Ok(Results { summary, trial_digests, recordings })
    }
}
