//! Neuron models and synapses, which together make a population's equations.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::error::suggest;

/// A kind of neuron, as equations. Every model also has the input `i` and parameters such as `bias` and `t_ref`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NeuronModel {
    /// Each parameter's default: a number, or an expression of the parameters before it.
    #[serde(default, deserialize_with = "formulas")]
    #[schemars(with = "super::shorthand::Formulas")]
    pub params: IndexMap<String, String>,
    /// Each variable's initial value, which may also name the variables before it. One variable is `v`.
    #[serde(deserialize_with = "formulas")]
    #[schemars(with = "super::shorthand::Formulas")]
    pub state: IndexMap<String, String>,
    /// Such as `dv/dt = -v/tau`, or `name = ...` to name an expression. A variable with none changes only at spikes.
    #[serde(deserialize_with = "statements")]
    #[schemars(with = "super::shorthand::OrName<Vec<String>>")]
    pub equations: Vec<String>,
    /// A comparison. With none, the neurons never fire.
    pub threshold: Option<String>,
    /// Statements that run in order after a spike. With none, a neuron fires when its threshold turns true.
    #[serde(default, deserialize_with = "statements")]
    #[schemars(with = "super::shorthand::OrName<Vec<String>>")]
    pub reset: Vec<String>,
    /// The variables that stand still while a neuron is refractory; by default `v`.
    pub hold: Option<Vec<String>>,
    /// Named sets of other defaults for the parameters.
    #[serde(default)]
    pub presets: IndexMap<String, IndexMap<String, f64>>,
}

/// A list, or one text in which a line or a semicolon ends each. A line goes on after an operator or within brackets.
fn statements<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    const OPERATORS: [char; 7] = ['+', '-', '*', '/', '=', '<', '>'];
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        list => return list.try_into().map_err(|cause: toml::de::Error| de::Error::custom(cause.message())),
    };
    let mut statements: Vec<String> = Vec::new();
    let is_open = |last: &str| {
        let ends_in_word = [" and", " or"].iter().any(|word| last.ends_with(word));
        last.ends_with(OPERATORS) || ends_in_word || last.matches('(').count() > last.matches(')').count()
    };
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    let parts = lines.flat_map(|line| line.split(';').map(str::trim).enumerate());
    for (place, part) in parts.filter(|(_, part)| !part.is_empty()) {
        match statements.last_mut().filter(|_| place == 0) {
            Some(last) if part.starts_with(OPERATORS) || is_open(last) => *last += &format!(" {part}"),
            _ => statements.push(part.into()),
        }
    }
    Ok(statements)
}

pub(super) fn formulas<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, String>, D::Error> {
    let formula = |(name, value): (String, toml::Value)| match value {
        toml::Value::String(text) => Ok((name, text)),
        toml::Value::Integer(_) | toml::Value::Float(_) => Ok((name, value.to_string())),
        _ => Err(de::Error::custom(format!("`{name}` must be a number, or an expression in quotes"))),
    };
    toml::Table::deserialize(deserializer)?.into_iter().map(formula).collect()
}

pub(super) const SYNAPSE_KINDS: [&str; 6] = ["delta", "current", "exponential", "conductance", "alpha", "pulse"];

/// Where a synapse's input goes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Synapse {
    /// It adds to `v`.
    Delta,
    /// It adds to the current `i` for one step.
    Current,
    /// It adds to a current that decays.
    Exponential {
        /// The time constant of the decay.
        tau: f64,
    },
    /// It adds to a conductance `g` that decays, whose current is `g*(reversal - v)`.
    Conductance {
        /// The time constant of the decay.
        tau: f64,
        /// The potential at which the current turns round.
        reversal: f64,
    },
    /// It starts a current, or with `reversal` a conductance, that peaks at the weight after `tau`.
    Alpha {
        /// The time to the peak.
        tau: f64,
        /// The potential at which a conductance's current turns round.
        reversal: Option<f64>,
    },
    /// It adds to the current `i` for some time.
    Pulse {
        /// That time.
        width: f64,
    },
    /// It adds to this variable of the target's model.
    Target(String),
}

impl Synapse {
    /// Its time constant and reversal potential, if it has a variable of its own.
    pub(crate) fn kinetics(&self) -> Option<(f64, Option<f64>)> {
        match *self {
            Self::Exponential { tau } => Some((tau, None)),
            Self::Conductance { tau, reversal } => Some((tau, Some(reversal))),
            Self::Alpha { tau, reversal } => Some((tau, reversal)),
            _ => None,
        }
    }

    pub(crate) fn is_conductance(&self) -> bool {
        matches!(self, Self::Conductance { .. } | Self::Alpha { reversal: Some(_), .. })
    }
}

/// Short-term depression and facilitation (Tsodyks, Pawelzik and Markram, 1998).
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShortTerm {
    /// The share of its resources, and so of its weight, that a rested synapse releases.
    pub u: f64,
    /// The time constant with which resources come back; 0 for no depression.
    #[serde(default)]
    pub tau_rec: f64,
    /// The time constant with which a spike stops raising the share; 0 for no facilitation.
    #[serde(default)]
    pub tau_facil: f64,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SynapseTable {
    #[schemars(extend("enum" = SYNAPSE_KINDS))]
    kind: Option<String>,
    tau: Option<f64>,
    reversal: Option<f64>,
    width: Option<f64>,
    target: Option<String>,
}

impl<'de> Deserialize<'de> for Synapse {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(kind) => SynapseTable { kind: Some(kind), ..SynapseTable::default() },
            table => SynapseTable::deserialize(table).map_err(|cause| de::Error::custom(cause.message()))?,
        };
        let fault = match (table.kind.as_deref(), table.tau, table.reversal, table.width, table.target) {
            (Some("delta"), None, None, None, None) => return Ok(Self::Delta),
            (Some("current"), None, None, None, None) => return Ok(Self::Current),
            (Some("exponential"), Some(tau), None, None, None) => return Ok(Self::Exponential { tau }),
            (Some("conductance"), Some(tau), Some(reversal), None, None) => {
                return Ok(Self::Conductance { tau, reversal });
            }
            (Some("alpha"), Some(tau), reversal, None, None) => return Ok(Self::Alpha { tau, reversal }),
            (Some("pulse"), None, None, Some(width), None) => return Ok(Self::Pulse { width }),
            (None, None, None, None, Some(variable)) => return Ok(Self::Target(variable)),
            (Some("alpha"), ..) => {
                "write it as { kind = \"alpha\", tau = ... }, with `reversal` for a conductance".into()
            }
            (Some("pulse"), ..) => "write it as { kind = \"pulse\", width = ... }".into(),
            (Some("delta" | "current"), ..) => "this kind takes no other key".into(),
            (Some("exponential"), ..) => "write it as { kind = \"exponential\", tau = ... }".into(),
            (Some("conductance"), ..) => "write it as { kind = \"conductance\", tau = ..., reversal = ... }".into(),
            (Some(kind), ..) => {
                format!("there is no kind `{kind}`; {}", suggest(kind, SYNAPSE_KINDS))
            }
            (None, ..) => "give a `kind`, or a `target` alone".into(),
        };
        Err(de::Error::custom(fault))
    }
}
