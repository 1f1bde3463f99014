//! The whole model: a network, and the experiment to run on it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Attachment, FixedPoint, Input, LearningRule, Load, NeuronModel, Phase, Population, Projection, Readout, Record,
    Symptom, shorthand, sweep,
};
use crate::error::Result;

/// A network and the experiment to run on it. Times are in ms and rates in Hz.
///
/// It deserialises from a model file. What it serialises to only tells models apart, and is no such file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Model {
    /// The length of a step.
    pub dt: f64,
    /// The length of an episode.
    pub duration: f64,
    /// Episodes in a row; by default one for each input sample.
    pub episodes: Option<u32>,
    /// Independent copies of the network, for each point of the sweep; by default one.
    pub trials: Option<u32>,
    /// Decides every random draw.
    #[serde(default)]
    pub seed: u64,
    /// The user's own kinds of neuron, by name.
    #[serde(default)]
    pub models: BTreeMap<String, NeuronModel>,
    /// The user's own learning rules, by name.
    #[serde(default)]
    pub rules: BTreeMap<String, LearningRule>,
    /// Sources of spikes or analog values, by name.
    #[serde(default)]
    pub inputs: BTreeMap<String, Input>,
    /// Groups of neurons, by name.
    #[serde(default)]
    pub populations: BTreeMap<String, Population>,
    /// Groups of synapses, by name.
    #[serde(default)]
    pub projections: BTreeMap<String, Projection>,
    /// Values of parameters such as `out.tau_m`. The run covers their grid, first key slowest.
    #[serde(default, deserialize_with = "sweep::by_parameter")]
    #[schemars(with = "IndexMap<String, sweep::Values>")]
    pub sweep: IndexMap<String, Vec<f64>>,
    /// Stretches of episodes, run in order.
    #[serde(default)]
    pub phases: Vec<Phase>,
    /// The population whose spikes classify the samples.
    pub readout: Option<Readout>,
    /// What to record; by default the learned weights.
    pub record: Option<Record>,
    /// Runs the neurons and weights in saturating integers.
    #[serde(default, deserialize_with = "shorthand::optional")]
    #[schemars(with = "Option<shorthand::OrName<FixedPoint>>")]
    pub fixed_point: Option<FixedPoint>,
    /// The results of an earlier run, whose learning this one starts from.
    #[serde(default, deserialize_with = "shorthand::optional")]
    #[schemars(with = "Option<shorthand::OrName<Load>>")]
    pub load: Option<Load>,
    /// The findings that the model shows on purpose.
    #[serde(default, skip_serializing)]
    pub expect: Vec<Symptom>,
    /// Where relative paths start, as seen from the model file's folder.
    #[serde(skip_serializing)]
    pub folder: Option<PathBuf>,
    /// Tells whoever lacks a data file where to get it.
    #[serde(skip_serializing)]
    pub data_hint: Option<String>,
    /// Whether this resumes a checkpoint of the first release. That run ends as it began: with methods of first order,
    /// defaults that are worked out once, draws for each trial, its rounding of spike times, and settings that are not [questioned](Self::question).
    #[serde(skip)]
    pub(crate) resumes_first_release: bool,
    #[serde(skip)]
    pub(crate) file: Option<Arc<ModelFile>>,
    #[serde(skip)]
    pub(crate) attachments: BTreeMap<PathBuf, Attachment>,
}

impl Model {
    /// The number of trials, counting those of every sweep point.
    pub fn total_trials(&self) -> usize {
        self.sweep.values().map(Vec::len).fold(self.trials.unwrap_or(1) as usize, usize::saturating_mul)
    }

    /// Runs a check of whether settings do what their author must have meant. A saved run that began without such checks
    /// ends without them, since its model cannot be mended any more.
    pub(crate) fn question(&self, check: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.resumes_first_release { Ok(()) } else { check() }
    }

    /// Whether the trials are samples, which all meet the network that the first one draws.
    pub(crate) fn has_one_network(&self) -> bool {
        !self.resumes_first_release && self.inputs.values().any(|input| input.per_trial)
    }

    /// Whether it is a sweep that looks at every spike.
    pub(crate) fn has_statistics(&self) -> bool {
        !self.sweep.is_empty() && self.record.as_ref().is_none_or(|record| record.statistics != Some(false))
    }

    /// The value that the sweep's parameter at `position` has at a point of the grid.
    pub(crate) fn swept_value(&self, position: usize, point: usize) -> f64 {
        let (values, faster) = (&self.sweep[position], self.sweep.values().skip(position + 1));
        values[point / faster.map(Vec::len).product::<usize>() % values.len()]
    }
}

/// Where a model came from, so that paths resolve and errors can quote their line.
#[derive(Debug)]
pub(crate) struct ModelFile {
    pub path: PathBuf,
    pub text: String,
    /// With the overrides.
    pub table: toml::Value,
    /// Keys whose value is not the file's.
    pub overridden: Vec<Vec<String>>,
}
