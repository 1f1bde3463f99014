//! Learning rules, and how a projection uses one.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::neuron::formulas;

/// A weight changes by `lr*(up - down)`. Every rule also has the parameters `lr`, `w_min` and `w_max`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LearningRule {
    /// Each parameter's default: a number, or an expression of the parameters before it.
    #[serde(deserialize_with = "formulas")]
    #[schemars(with = "super::shorthand::Formulas")]
    pub params: IndexMap<String, String>,
    /// Parameters with no default.
    pub required: Vec<String>,
    /// Traces of the arriving spikes, each with its time constant.
    #[serde(deserialize_with = "formulas")]
    #[schemars(with = "super::shorthand::Formulas")]
    pub source_traces: IndexMap<String, String>,
    /// Traces of the target's spikes, each with its time constant.
    #[serde(deserialize_with = "formulas")]
    #[schemars(with = "super::shorthand::Formulas")]
    pub target_traces: IndexMap<String, String>,
    /// A product of `x` or `y`, of factors that concern the source, and of factors that concern the target.
    pub up: Option<String>,
    /// Another such product.
    pub down: Option<String>,
}

/// A learning rule and its parameters.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Plasticity {
    /// A built-in rule or one of the [`Model`](super::Model)'s own.
    pub rule: String,
    /// Which spikes pair.
    #[serde(default)]
    pub pairing: Pairing,
    /// How the bounds act.
    #[serde(default)]
    pub bounds: Bounds,
    /// Whether spikes of one step pair.
    #[serde(default)]
    pub same_step: SameStep,
    /// What multiplies the rule's changes.
    pub reward: Option<Reward>,
    /// Parameters that differ from the rule's defaults.
    #[serde(flatten, deserialize_with = "rule_parameters")]
    pub params: BTreeMap<String, f64>,
}

/// Flattening hides the key from serde's errors, so these name it themselves.
fn rule_parameters<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, f64>, D::Error> {
    const KEYS: &str = "`rule`, `pairing`, `bounds`, `same_step`, `reward`";
    let number = |(key, value): (String, toml::Value)| match f64::deserialize(value.clone()) {
        Ok(number) => Ok((key, number)),
        Err(_) => Err(de::Error::custom(format!("`{key} = {value}` is not {KEYS} or a numeric parameter of the rule"))),
    };
    toml::Table::deserialize(deserializer)?.into_iter().map(number).collect()
}

/// Which spikes pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pairing {
    /// A spike adds 1 to its traces.
    #[default]
    All,
    /// A spike sets its traces to 1.
    Nearest,
}

/// How the bounds of the weights act.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bounds {
    /// They clamp.
    #[default]
    Hard,
    /// `up` also shrinks towards `w_max`, and `down` towards `w_min`.
    Soft,
}

/// What multiplies a rule's changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected the name of an input or population, or { correct = ..., wrong = ... }")]
pub enum Reward {
    /// What the input or population of this name sends. Its size is 1.
    Signal(String),
    /// A number at the end of each episode, by the readout's answer.
    Answer {
        /// For the sample's class.
        correct: f64,
        /// For any other answer, or none.
        wrong: f64,
    },
}

/// What comes of a spike that arrives in the step in which its target fires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SameStep {
    /// The two do not pair.
    #[default]
    Ignore,
    /// The arrival counts as the earlier one.
    Potentiate,
}

/// Scales the weights onto each neuron to a given norm.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Norm {
    /// The sum of their magnitudes.
    L1,
    /// The root of the sum of their squares.
    L2,
}

/// The neurons whose weights are normalised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Neurons {
    /// Every one.
    #[default]
    All,
    /// Those that fired in the episode.
    Fired,
}
