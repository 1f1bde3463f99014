//! How the plan asks for the data that a model names. It knows nothing of files itself.

use std::collections::{BTreeMap, HashSet};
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

/// What a model that loads a run reads of its summary.
#[derive(Default, Deserialize)]
pub struct EarlierRun {
    #[serde(flatten)]
    pub legend: Legend,
    pub network: EarlierNetwork,
}

#[derive(Default, Deserialize)]
pub struct EarlierNetwork {
    pub projections: BTreeMap<String, EarlierProjection>,
}

#[derive(Deserialize)]
pub struct EarlierProjection {
    pub from: String,
}

/// Headings with the same spelling mean the same, unless a table has both.
pub fn spelling(heading: &str) -> String {
    heading.parse::<f64>().map_or_else(|_| heading.to_lowercase(), |number| number.to_string())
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
        let cells = HashSet::<String>::from_iter(cells.map(spelling));
        let is_there = |name: &String| cells.contains(&spelling(name));
        match self {
            Self::AllBut(names) => names.iter().any(is_there),
            Self::Only(names) | Self::Like(names) => !names.is_empty() && names.iter().all(is_there),
        }
    }

    /// Their places among the `headings`. With no headings there are none, which stands for all columns.
    pub fn places(self, headings: &[String]) -> std::result::Result<Vec<usize>, String> {
        let mut places = BTreeMap::<_, Vec<usize>>::new();
        (0..headings.len()).for_each(|at| places.entry(spelling(&headings[at])).or_default().push(at));
        let find = |name: &String| {
            let alike = places.get(&spelling(name)).cloned().unwrap_or_default();
            let equal = Vec::from_iter(alike.iter().copied().filter(|at| headings[*at] == *name));
            if equal.is_empty() { alike } else { equal }
        };
        let names = match self {
            Self::AllBut(names) => {
                let left_out = Vec::from_iter(names.iter().flat_map(find));
                return Ok((0..headings.len()).filter(|at| !left_out.contains(at)).collect());
            }
            Self::Like(names) if headings.is_empty() || names == headings => return Ok((0..headings.len()).collect()),
            Self::Only(_) if headings.is_empty() => return Err("its columns have no headings to choose them by".into()),
            Self::Only(names) | Self::Like(names) => names,
        };
        let place = |name: &String| match find(name)[..] {
            [place] => Ok(place),
            [_, ..] => Err(format!("there are two columns {name:?}; rename one")),
            [] if matches!(self, Self::Like(_)) => Err(format!(
                "it lacks the column {name:?} that the network takes; columns are matched by their headings"
            )),
            [] => Err(format!("there is no column {name:?}; {}", suggest(name, headings))),
        };
        names.iter().map(place).collect()
    }
}
