//! What a run keeps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shorthand::{self, OrName};

/// What a run keeps.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Record {
    /// Populations whose every spike is kept.
    #[serde(deserialize_with = "shorthand::list")]
    #[schemars(with = "Vec<OrName<Entry>>")]
    pub spikes: Vec<Entry>,
    /// Populations whose spikes are counted in each episode, or in each window.
    #[serde(deserialize_with = "shorthand::list")]
    #[schemars(with = "Vec<OrName<Entry>>")]
    pub counts: Vec<Entry>,
    /// Populations whose mean rate is kept for each step, or for each window.
    #[serde(deserialize_with = "shorthand::list")]
    #[schemars(with = "Vec<OrName<Entry>>")]
    pub rates: Vec<Entry>,
    /// Variables such as `out.v`, kept at the end of a step.
    #[serde(deserialize_with = "shorthand::list")]
    #[schemars(with = "Vec<OrName<Entry>>")]
    pub state: Vec<Entry>,
    /// Projections whose final weights are kept, and with `every` their history too.
    #[serde(deserialize_with = "shorthand::list")]
    #[schemars(with = "Vec<OrName<Entry>>")]
    pub weights: Vec<Entry>,
    /// The phases in which all but weights are recorded; by default all.
    pub phases: Option<Vec<String>>,
    /// With `false`, a sweep measures only rates, and spares the look at every spike.
    pub statistics: Option<bool>,
}

impl Record {
    pub(crate) fn nothing() -> Self {
        Self { statistics: Some(false), ..Self::default() }
    }
}

/// One thing to record. A name alone converts to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Entry {
    /// Its name, in which a population may have a slice: `out[0:10].v`.
    pub of: String,
    /// The neurons to record; by default all.
    pub neurons: Option<Vec<u32>>,
    /// The steps from one sample of state or weights to the next.
    pub every: Option<u32>,
    /// The time that a count or a rate covers.
    pub window: Option<f64>,
}

impl From<&str> for Entry {
    fn from(name: &str) -> Self {
        Self { of: name.into(), ..Self::default() }
    }
}

impl From<&String> for Entry {
    fn from(name: &String) -> Self {
        name.as_str().into()
    }
}
