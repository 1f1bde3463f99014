//! Phases of an experiment, and the readout that classifies their samples.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Array, Data};

/// A stretch of episodes with its own samples and parameters.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Phase {
    /// What errors, overrides and the summary call it.
    pub name: String,
    /// By default one for each sample.
    pub episodes: Option<u32>,
    /// By default the model's.
    pub duration: Option<f64>,
    /// The first sample, and the one after the last; by default all.
    pub samples: Option<[u32; 2]>,
    /// The order of the samples.
    #[serde(default)]
    pub order: Order,
    /// Freezes weights, kept variables and normalisation. The episodes then run side by side.
    #[serde(default)]
    pub frozen: bool,
    /// Draws the same random numbers in every episode, so that a sample's spikes do not depend on its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub frozen_noise: bool,
    /// The projections that learn; by default all that are plastic. Populations that none of them ends on are frozen.
    pub learn: Option<Vec<String>>,
    /// Learns from several episodes at once.
    pub batch: Option<Batch>,
    /// Files that stand in for those of the named inputs.
    #[serde(default)]
    pub data: BTreeMap<String, PathBuf>,
    /// New values of parameters and variables such as `out.theta`, from this phase on.
    #[serde(default, deserialize_with = "by_parameter")]
    pub set: IndexMap<String, f64>,
    /// Parameters that move from episode to episode.
    #[serde(default, deserialize_with = "by_parameter")]
    pub schedule: IndexMap<String, Ramp>,
    /// What the readout does with this phase.
    pub readout: Option<ReadoutRole>,
    /// Stands in for the readout's labels.
    pub labels: Option<Data<Array>>,
}

/// Episodes that start from the same weights and kept variables, and whose changes are applied together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// How many there are.
    pub size: u32,
    /// How their changes combine.
    pub reduce: Reduce,
}

/// How the changes of a [`Batch`] combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reduce {
    /// They add up.
    Sum,
    /// They are averaged.
    Mean,
}

/// The results of an earlier run. A folder's path alone converts to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Load {
    /// Their folder.
    pub from: PathBuf,
    /// The trial to take, if there were several.
    pub trial: Option<u32>,
    /// Projections, populations and `readout`; by default all that learn.
    pub only: Option<Vec<String>>,
}

impl From<&str> for Load {
    fn from(folder: &str) -> Self {
        Self { from: folder.into(), ..Self::default() }
    }
}

/// The order in which a phase plays its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// As in the file.
    #[default]
    Sequential,
    /// Shuffled anew for each pass, alike in every trial.
    Shuffled,
}

/// A parameter's path from the first episode of a phase to the last. Exactly one of `to` and `factor` is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ramp {
    /// The first value; by default the one that the parameter has by then.
    pub from: Option<f64>,
    /// The last value.
    pub to: Option<f64>,
    /// The last value as a multiple of the first.
    pub factor: Option<f64>,
    /// The shape of the path.
    #[serde(default)]
    pub curve: Curve,
    /// A later phase, at whose end the last value is reached instead.
    pub through: Option<String>,
}

/// The shape of a [`Ramp`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Curve {
    /// Equal differences.
    #[default]
    Linear,
    /// Equal ratios.
    Geometric,
}

/// Classifies samples by the spikes of a population.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Readout {
    /// That population.
    pub population: String,
    /// The class of each sample: a name, or a number from 0. `table.csv#heading` is one column of a table.
    pub labels: Option<Data<Array>>,
    /// How spike counts become an answer.
    #[serde(default)]
    pub classifier: Classifier,
}

/// How spike counts become an answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Classifier {
    /// Each neuron takes the class that it fires most for, and the class with the most spikes wins.
    #[default]
    Vote,
    /// Softmax regression on the counts.
    Linear,
    /// The neurons are split evenly, in order, among this many classes, and the class with the most spikes wins.
    Groups(u32),
}

/// What the readout does with a phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReadoutRole {
    /// Fits the classifier.
    Label,
    /// Answers, and measures the accuracy.
    Test,
    /// Answers, with no labels.
    Predict,
    /// Answers, measures the accuracy, and rewards the rules that ask for it.
    Reward,
}

/// Reads a table whose keys hold a dot. TOML takes an unquoted dot for nesting, which would lose the keys' order.
pub(super) fn by_parameter<'de, D, T>(deserializer: D) -> Result<IndexMap<String, T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    #[derive(PartialEq, Eq, Hash, Deserialize)]
    #[serde(try_from = "String")]
    struct Dotted(String);

    impl TryFrom<String> for Dotted {
        type Error = de::value::Error;

        fn try_from(key: String) -> Result<Self, Self::Error> {
            if key.contains('.') {
                return Ok(Self(key));
            }
            Err(de::Error::custom(format!(
                "`{key}` is not a parameter's full name; \
                 put owner and parameter in one pair of quotes, as in \"out.tau_m\""
            )))
        }
    }

    Ok(IndexMap::<Dotted, T>::deserialize(deserializer)?.into_iter().map(|(key, value)| (key.0, value)).collect())
}
