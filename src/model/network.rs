//! Populations and projections.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Connect, Method, Normalize, Plasticity, Selection, ShortTerm, Synapse, Value};

/// Neurons of one model.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Population {
    /// The number of neurons.
    pub size: u32,
    /// Their height, width and channels, for convolution and pooling. They go by row, then column, then channel.
    pub shape: Option<[u32; 3]>,
    /// A built-in model or one of the [`Model`](super::Model)'s own; by default `lif`.
    pub model: Option<String>,
    /// One of the model's named sets of parameters.
    pub preset: Option<String>,
    /// Parameters that differ from the model's defaults.
    #[serde(default)]
    pub params: BTreeMap<String, Value>,
    /// Initial values that differ from the model's defaults.
    #[serde(default)]
    pub init: BTreeMap<String, Value>,
    /// By default `Exact` where that solves the equations, and otherwise `Splitting`.
    pub method: Option<Method>,
    /// What a spike does to `v`.
    #[serde(default)]
    pub reset: Reset,
    /// What happens for `t_ref` after a spike; by default `Hold`, unless the model has no reset.
    pub refractory: Option<Refractory>,
    /// Whether the neurons compete to fire.
    #[serde(default)]
    pub winner_take_all: WinnerTakeAll,
    /// Competition within a `shape`, while the population learns.
    pub winners: Option<Winners>,
    /// Variables that outlive an episode.
    #[serde(default)]
    pub keep: Vec<String>,
    /// Neurons whose `v` stands still, and that never fire.
    pub silenced: Option<Selection>,
}

/// What a spike does to `v`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reset {
    /// Sets it to `v_reset`.
    #[default]
    Hard,
    /// Subtracts `v_th - v_reset`.
    Soft,
}

/// What happens for `t_ref` after a spike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Refractory {
    /// The variables that the model holds stay as they are.
    Hold,
    /// They move, but the neuron cannot fire.
    Integrate,
}

/// Competition among the neurons that reach threshold in one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum WinnerTakeAll {
    /// They all fire.
    #[default]
    Off,
    /// The one with the highest `v` fires, and the others have `v` reset.
    On,
    /// The one with the highest `v` fires, and the whole population has `v` reset.
    ResetAll,
}

impl<'de> Deserialize<'de> for WinnerTakeAll {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Boolean(false) => Ok(Self::Off),
            toml::Value::Boolean(true) => Ok(Self::On),
            toml::Value::String(text) if text == "reset_all" => Ok(Self::ResetAll),
            other => Err(de::Error::custom(format!("expected true, false or \"reset_all\", found {other}"))),
        }
    }
}

/// Lets one neuron fire in a step, and few in an episode. Each bars its map, and all maps around its place.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Winners {
    /// The most in an episode.
    pub count: u32,
    /// How many rows and columns the barred square reaches to each side.
    #[serde(default)]
    pub radius: u32,
}

/// Synapses from an input or a population onto a population.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Projection {
    /// The name of the source, or a slice of it such as `exc[0:100]`.
    pub from: String,
    /// The name of the target, or a slice of it.
    pub to: String,
    /// Which pairs have a synapse.
    #[serde(default)]
    pub connect: Connect,
    /// The initial weights, unless an edge list has them. A list goes by source, then target.
    pub weight: Option<Value>,
    /// With -1 the weights are magnitudes, and their negatives are delivered; by default 1.
    pub sign: Option<f64>,
    /// Multiplies what the synapses deliver, and leaves their weights and bounds as they are; by default 1.
    pub scale: Option<f64>,
    /// Scales the initial weights.
    pub divide_by: Option<Divisor>,
    /// With `false` each trial keeps its own copy of weights that are the same in all, so that a program can set it.
    pub shared: Option<bool>,
    /// What the rows of a matrix of weights or delays stand for. A square matrix needs it.
    pub rows: Option<Rows>,
    /// By default none from an input, and one step from a population.
    pub delay: Option<Value>,
    /// By default `Current` from analog values, and `Delta` otherwise.
    pub synapse: Option<Synapse>,
    /// How recent spikes weaken or strengthen the next.
    pub short_term: Option<ShortTerm>,
    /// How the weights learn.
    pub plasticity: Option<Plasticity>,
    /// How the weights are rescaled after each episode of learning.
    pub normalize: Option<Normalize>,
}

/// What a projection's weights are divided by. The fan-in is the mean number of its synapses onto a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Divisor {
    /// The fan-in.
    FanIn,
    /// Its square root.
    SqrtFanIn,
}

/// What the rows of a weight matrix stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rows {
    /// Sources.
    Pre,
    /// Targets.
    Post,
}

impl Population {
    pub(crate) fn model_name(&self) -> &str {
        self.model.as_deref().unwrap_or("lif")
    }
}
