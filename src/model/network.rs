//! Populations and projections.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};

use super::{Connect, Method, Selection, ShortTerm, Synapse, Value};

/// Neurons of one model.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Population {
    /// The number of neurons.
    pub size: u32,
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
    /// By default the most exact method that the equations allow.
    pub method: Option<Method>,
    /// What a spike does to `v`.
    #[serde(default)]
    pub reset: Reset,
    /// What happens for `t_ref` after a spike; by default `Hold`, unless the model has no reset.
    pub refractory: Option<Refractory>,
    /// Whether the neurons compete to fire.
    #[serde(default)]
    pub winner_take_all: WinnerTakeAll,
    /// Variables that outlive an episode.
    #[serde(default)]
    pub keep: Vec<String>,
    /// Neurons whose `v` stands still, and that never fire.
    pub silenced: Option<Selection>,
}

/// What a spike does to `v`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reset {
    /// Sets it to `v_reset`.
    #[default]
    Hard,
    /// Subtracts `v_th - v_reset`.
    Soft,
}

/// What happens for `t_ref` after a spike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refractory {
    /// The variables that the model holds stay as they are.
    Hold,
    /// They move, but the neuron cannot fire.
    Integrate,
}

/// Competition among the neurons that reach threshold in one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

/// Synapses from an input or a population onto a population.
#[derive(Clone, Debug, Default, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Divisor {
    /// The fan-in.
    FanIn,
    /// Its square root.
    SqrtFanIn,
}

/// What the rows of a weight matrix stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rows {
    /// Sources.
    Pre,
    /// Targets.
    Post,
}

/// A learning rule and its parameters.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Plasticity {
    /// The rule.
    pub rule: Rule,
    /// Whether spikes of one step pair.
    #[serde(default)]
    pub same_step: SameStep,
    /// Parameters that differ from the rule's defaults.
    #[serde(flatten, deserialize_with = "rule_parameters")]
    pub params: BTreeMap<String, f64>,
}

/// Flattening hides the key from serde's errors, so these name it themselves.
fn rule_parameters<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, f64>, D::Error> {
    let number = |(key, value): (String, toml::Value)| match (key.as_str(), value.as_str()) {
        ("pairing", Some("all")) | ("bounds", Some("hard")) => None,
        ("pairing", _) => Some(Err(format!("`pairing` can only be \"all\", not {value}"))),
        ("bounds", _) => Some(Err(format!("`bounds` can only be \"hard\", not {value}"))),
        _ => Some(match f64::deserialize(value.clone()) {
            Ok(number) => Ok((key, number)),
            Err(_) => Err(format!("`{key} = {value}` is not `rule`, `same_step` or a numeric parameter of the rule")),
        }),
    };
    let table = toml::Table::deserialize(deserializer)?;
    table.into_iter().filter_map(number).collect::<Result<_, _>>().map_err(de::Error::custom)
}

/// A built-in learning rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// Pair-based STDP.
    Stdp,
}

/// What comes of a spike that arrives in the step in which its target fires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SameStep {
    /// The two do not pair.
    #[default]
    Ignore,
    /// The arrival counts as the earlier one.
    Potentiate,
}

/// Scales the weights onto each neuron to a given norm.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    /// The kind of norm.
    pub norm: Norm,
    /// Its value afterwards.
    pub to: f64,
    /// The neurons whose weights are scaled.
    #[serde(default)]
    pub neurons: Neurons,
}

/// A measure of the weights onto one neuron.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Norm {
    /// The sum of their magnitudes.
    L1,
    /// The root of the sum of their squares.
    L2,
}

/// The neurons whose weights are normalised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Neurons {
    /// Every one.
    #[default]
    All,
    /// Those that fired in the episode.
    Fired,
}
