//! The contents of `summary.json`.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::digest;
use super::network::Network;
use crate::analysis::diagnosis::Finding;
use crate::analysis::fixed_point::FixedPointSummary;
use crate::data::Legend;
use crate::model::Dropped;
use crate::run::Backend;

/// The facts of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the layout of the results' files.
    pub format_version: u32,
    /// The version of Spikelet that ran.
    pub spikelet_version: String,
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
    /// The number that the first one has in the model, which is 0 unless only a part was run.
    pub first_trial: usize,
    /// Its parts.
    pub network: Network,
    /// What its channels and class numbers stand for, and what its network came from.
    #[serde(flatten)]
    pub legend: Legend,
    /// Each population's spikes in all trials and phases.
    pub spikes: BTreeMap<String, u64>,
    /// Each population's mean rate over all trials and phases.
    pub rates_hz: BTreeMap<String, f64>,
    /// That of the last phase that tests or, with none, of the last that rewards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// What looks wrong, and what to change.
    pub diagnosis: Vec<Finding>,
    /// From the model to the first step.
    pub build_seconds: f64,
    /// All steps, done and waited for.
    pub loop_seconds: f64,
    /// The phases, in order.
    pub phases: Vec<PhaseSummary>,
    /// Each swept parameter's value in every trial.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub sweep: IndexMap<String, Vec<f64>>,
    /// The names of each recording's axes.
    pub axes: BTreeMap<String, Vec<String>>,
    /// For each recording that has an axis of time, the steps from one row to the next.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub steps_per_row: BTreeMap<String, u32>,
    /// What running in integers did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed_point: Option<FixedPointSummary>,
}

/// The facts of one phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// Whether its readout tests.
    #[serde(default)]
    pub is_test: bool,
    /// The share of its samples that were classified correctly, over all trials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// The same for each trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy_by_trial: Option<Vec<f64>>,
    /// What it left out of each input's data, if anything.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dropped: BTreeMap<String, Dropped>,
}

impl Summary {
    /// Works out the figures that follow from the others.
    pub(super) fn derive_figures(&mut self, trial_digests: &[u64]) {
        let steps: u64 = self.phases.iter().map(|phase| u64::from(phase.episodes) * u64::from(phase.steps)).sum();
        let seconds = steps as f64 * self.dt / 1000.0;
        let rate = |(name, spikes): (&String, &u64)| {
            (name.clone(), *spikes as f64 / (self.trials * self.network.populations[name].size) as f64 / seconds)
        };
        self.rates_hz = self.spikes.iter().map(rate).collect();
        if let Some(report) = &mut self.fixed_point {
            let rates = report.spikes_in_f32.iter().map(rate);
            report.rate_shift_hz = rates.map(|(name, rate)| (name.clone(), self.rates_hz[&name] - rate)).collect();
        }
        for phase in &mut self.phases {
            let mean = |shares: &Vec<f64>| shares.iter().sum::<f64>() / shares.len() as f64;
            phase.accuracy = phase.accuracy_by_trial.as_ref().map(mean);
        }
        let scored = self.phases.iter().filter(|phase| phase.accuracy.is_some());
        self.accuracy = scored.max_by_key(|phase| phase.is_test).and_then(|phase| phase.accuracy);
        self.loop_seconds = self.phases.iter().map(|phase| phase.loop_seconds).sum();
        self.digest = digest::combine(trial_digests);
    }
}
