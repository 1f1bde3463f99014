//! How the plan asks for the data that a model names. It knows nothing of files itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Pick, Varied};
use crate::error::Result;
use crate::model::{Array, Data, EdgeList, Input, Model, SpikeTable, TimeUnit};

/// Fetches the data that the model names at `key`.
pub trait Loader {
    fn array(&self, key: &str, data: &Data<Array>) -> Result<Arc<Array>>;
    /// An array with a row for each sample.
    fn samples(&self, key: &str, data: &Data<Array>, pick: Pick) -> Result<Arc<Array>>;
    /// `input` says how to read the table.
    fn spikes(&self, key: &str, data: &Data<SpikeTable>, input: &Input) -> Result<Arc<SpikeTable>>;
    fn events(&self, key: &str, data: &Data<SpikeTable>, camera: Camera) -> Result<Arc<SpikeTable>>;
    fn labels(&self, key: &str, data: &Data<Array>, samples: usize) -> Result<Labels>;
    /// The column that a path names, as in `table.csv#heading`.
    fn heading<'p>(&self, path: &'p Path) -> Option<&'p str>;
    fn edges(&self, key: &str, data: &Data<EdgeList>) -> Result<Arc<EdgeList>>;
    /// Of the run whose results are in `folder`. It is empty if they have none.
    fn summary(&self, folder: &Path) -> Result<EarlierRun>;
    /// Those read so far, each with a hash.
    fn files(&self) -> Vec<(PathBuf, u64)>;
}

/// What it takes to read an event camera's files.
#[derive(Clone, Copy)]
pub struct Camera {
    pub sensor: [u32; 2],
    pub time_unit: Option<TimeUnit>,
}

/// The class of each sample.
pub struct Labels {
    pub numbers: Arc<Array>,
    /// Unless it is empty, the numbers are places in this list.
    pub names: Vec<String>,
}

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
