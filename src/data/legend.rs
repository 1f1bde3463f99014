//! What a run notes for a model that loads it, and what such a model reads back.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::Model;

/// What a run's channels and class numbers stand for, and what its network came from. A model that loads the run goes by the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Legend {
    /// The name of each class, if the labels were names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    /// For each input whose table has headings, those of the columns that it took. For spikes, its channels' names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Vec<String>>,
    /// For each input with `range = "auto"`, each column's two ends.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ranges: BTreeMap<String, Vec<[f64; 2]>>,
    /// For each key whose draw shapes the network, where its numbers came from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub draws: BTreeMap<String, DrawOrigin>,
    /// The projections with no rule whose weights a program replaced.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub replaced: BTreeSet<String>,
    /// What a sweep, the phases or `load` made of each parameter that they changed.
    pub varied: BTreeMap<String, Varied>,
    /// The arrays and parameters that it took from an earlier run.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub loaded: BTreeSet<String>,
}

/// What it takes to make a draw again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrawOrigin {
    /// The seed.
    pub seed: u64,
    /// The trials in each point of the sweep.
    pub repeats: usize,
    /// The trial whose draw all have, if it was loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<usize>,
}

/// What a model that loads a run reads of its summary.
#[derive(Default, Deserialize)]
pub struct EarlierRun {
    #[serde(flatten)]
    pub legend: Legend,
    pub network: EarlierNetwork,
    pub first_trial: usize,
    /// Each swept parameter's value in every trial. JSON has no number for infinity.
    #[serde(default)]
    pub sweep: BTreeMap<String, Vec<Option<f64>>>,
    /// By the names of its arrays.
    pub axes: BTreeMap<String, Vec<String>>,
    pub phases: Vec<EarlierPhase>,
    /// The model that it saved, if its summary is the first release's, which does not tell how parameters varied.
    #[serde(skip)]
    pub model: Option<Model>,
}

#[derive(Deserialize)]
pub struct EarlierPhase {
    pub name: String,
    pub episodes: u32,
}

#[derive(Default, Deserialize)]
pub struct EarlierNetwork {
    pub projections: BTreeMap<String, EarlierProjection>,
}

#[derive(Deserialize)]
pub struct EarlierProjection {
    pub from: String,
    pub to: String,
    /// The first source and the first target of its slices, which the earliest summaries lack.
    pub first: Option<[usize; 2]>,
    pub rule: Option<String>,
}

/// What a run made of a parameter. Each pair is a scale and an offset, which act on the given or swept value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Varied {
    /// The number in the model, if it is the same for all neurons and trials.
    pub given: Option<f64>,
    /// The value of an earlier sweep that was loaded in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub swept: Option<f64>,
    /// In the first episode of each phase, unless no phase changes it.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub phases: IndexMap<String, [f64; 2]>,
    /// In the last episode.
    pub last: [f64; 2],
}
