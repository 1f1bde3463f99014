//! How the plan asks for the data that a model names. It knows nothing of files itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Result, suggest};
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
    fn edges(&self, key: &str, data: &Data<EdgeList>) -> Result<Arc<EdgeList>>;
    /// That of the run whose results are in `folder`. It is empty if they have no summary.
    fn legend(&self, folder: &Path) -> Result<Legend>;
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

/// What a run's channels and class numbers stand for. A model that loads the run goes by the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Legend {
    /// The name of each class, if the labels were names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    /// For each input whose table has headings, those of the columns that it took.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Vec<String>>,
    /// For each input with `range = "auto"`, each column's two ends.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ranges: BTreeMap<String, Vec<[f64; 2]>>,
}

/// The columns to take from a table, by their headings.
#[derive(Clone, Copy)]
pub enum Pick<'a> {
    AllBut(&'a [String]),
    Only(&'a [String]),
    /// The same, but all of a table that has no headings.
    Like(&'a [String]),
}

impl Pick<'_> {
    pub const ALL: Self = Self::AllBut(&[]);

    /// Whether a row is surely the header, even if some of its cells are numbers.
    pub fn recognises<'c>(self, cells: impl Iterator<Item = &'c str>) -> bool {
        let cells = std::collections::HashSet::<&str>::from_iter(cells);
        match self {
            Self::AllBut(names) => names.iter().any(|name| cells.contains(&**name)),
            Self::Only(names) | Self::Like(names) => {
                !names.is_empty() && names.iter().all(|name| cells.contains(&**name))
            }
        }
    }

    /// Their places among the `headings`. With no headings there are none, which stands for all columns.
    pub fn places(self, headings: &[String]) -> std::result::Result<Vec<usize>, String> {
        let names = match self {
            Self::AllBut(names) => {
                return Ok((0..headings.len()).filter(|at| !names.contains(&headings[*at])).collect());
            }
            Self::Like(names) if headings.is_empty() || names == headings => return Ok((0..headings.len()).collect()),
            Self::Only(_) if headings.is_empty() => return Err("its columns have no headings to choose them by".into()),
            Self::Only(names) | Self::Like(names) => names,
        };
        let mut places = BTreeMap::<_, Vec<usize>>::new();
        headings.iter().enumerate().for_each(|(place, heading)| places.entry(heading).or_default().push(place));
        let place = |name: &String| match places.get(name).map(|places| &places[..]) {
            Some(&[place]) => Ok(place),
            Some(_) => Err(format!("there are two columns {name:?}; rename one")),
            None if matches!(self, Self::Like(_)) => Err(format!(
                "it lacks the column {name:?} that the network takes; columns are matched by their headings"
            )),
            None => Err(format!("there is no column {name:?}; {}", suggest(name, headings))),
        };
        names.iter().map(place).collect()
    }
}
