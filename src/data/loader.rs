//! How lowering asks for the data that a model names: it gives a key and a path, and gets arrays and tables.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::columns::Pick;
use super::legend::EarlierRun;
use crate::error::Result;
use crate::model::{Array, Data, EdgeList, Input, SpikeTable, TimeUnit};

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
