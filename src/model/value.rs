//! A number for each neuron or synapse.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Array, Data};

/// A number for each neuron or synapse: the same for all, listed, drawn or read from a file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub enum Value {
    /// The same for all.
    Number(f64),
    /// One for each.
    Array(Data<Array>),
    /// Drawn at random.
    Draw(Draw),
    /// A row for each trial, of one number or of one for each neuron.
    PerTrial(Data<Array>),
    /// One number at some neurons, and another at the rest.
    At {
        /// Those neurons.
        neurons: Selection,
        /// Their number.
        value: f64,
        /// That of the rest.
        otherwise: f64,
    },
}

/// How a [`Value`] is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Draw {
    /// What it is drawn from.
    pub distribution: Distribution,
    /// A draw outside this range takes the nearer end.
    pub clip: [f64; 2],
    /// Whether all trials use one draw.
    pub shared: bool,
}

/// What a [`Value`] is drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Distribution {
    /// Between a low and a high value.
    Uniform(f64, f64),
    /// With a mean and a standard deviation.
    Normal(f64, f64),
    /// With the mean and the standard deviation of its logarithm.
    LogNormal(f64, f64),
}

/// Some neurons, by number.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a list of neurons, counted from 0, or a list of such lists, one for each trial"
)]
pub enum Selection {
    /// The same in every trial.
    Same(Vec<u32>),
    /// A list for each trial.
    PerTrial(Vec<Vec<u32>>),
}

impl Value {
    fn draw(distribution: Distribution) -> Self {
        Self::Draw(Draw { distribution, clip: [f64::NEG_INFINITY, f64::INFINITY], shared: false })
    }

    /// Drawn by each trial, between `low` and `high`.
    pub fn uniform(low: f64, high: f64) -> Self {
        Self::draw(Distribution::Uniform(low, high))
    }

    /// Drawn by each trial from a normal distribution.
    pub fn normal(mean: f64, deviation: f64) -> Self {
        Self::draw(Distribution::Normal(mean, deviation))
    }

    /// Drawn by each trial as the exponential of a normal draw.
    pub fn lognormal(mean: f64, deviation: f64) -> Self {
        Self::draw(Distribution::LogNormal(mean, deviation))
    }

    /// Read from a CSV or NPY file.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::Array(Data::File(path.into()))
    }

    /// The same draw for every trial.
    pub fn shared(self) -> Self {
        if let Self::Draw(draw) = self { Self::Draw(Draw { shared: true, ..draw }) } else { self }
    }

    /// The same draw, kept from `low` to `high`.
    pub fn clip(self, low: f64, high: f64) -> Self {
        if let Self::Draw(draw) = self { Self::Draw(Draw { clip: [low, high], ..draw }) } else { self }
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(array.into())
    }
}

impl From<Vec<f64>> for Value {
    fn from(list: Vec<f64>) -> Self {
        Array::new(&[list.len()], list).into()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of numbers, a list of such lists, or a file's path")]
enum Rows {
    Numbers(Vec<f64>),
    Lists(Vec<Vec<f64>>),
    File(PathBuf),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ValueTable {
    uniform: Option<Vec<f64>>,
    normal: Option<Vec<f64>>,
    lognormal: Option<Vec<f64>>,
    clip: Option<Vec<f64>>,
    shared: Option<bool>,
    file: Option<PathBuf>,
    per_trial: Option<Rows>,
    at: Option<Selection>,
    value: Option<f64>,
    otherwise: Option<f64>,
}

impl ValueTable {
    fn into_value(self) -> Result<Value, String> {
        let pair = |list: Option<Vec<f64>>, key: &str, parts: &str| {
            let pair = list.map(<[f64; 2]>::try_from).transpose();
            pair.map_err(|_| format!("`{key}` takes two numbers: [{parts}]"))
        };
        let per_trial = match self.per_trial {
            None => None,
            Some(Rows::File(path)) => Some(Data::File(path)),
            Some(Rows::Numbers(list)) => Some(Array::new(&[list.len()], list).into()),
            Some(Rows::Lists(rows)) if rows.iter().all(|row| row.len() == rows[0].len()) => {
                Some(Array::new(&[rows.len(), rows[0].len()], rows.concat()).into())
            }
            Some(Rows::Lists(_)) => return Err("the lists of `per_trial` differ in length".into()),
        };
        let at = match (self.at, self.value, self.otherwise) {
            (Some(neurons), Some(value), rest) => Some(Value::At { neurons, value, otherwise: rest.unwrap_or(0.0) }),
            (None, None, None) => None,
            _ => return Err("write it as { at = [NEURONS], value = ... }, with `otherwise` unless that is 0".into()),
        };
        let forms = [
            pair(self.uniform, "uniform", "low, high")?.map(|[low, high]| Value::uniform(low, high)),
            pair(self.normal, "normal", "mean, standard deviation")?.map(|[mean, sd]| Value::normal(mean, sd)),
            pair(self.lognormal, "lognormal", "mean, standard deviation")?.map(|[mean, sd]| Value::lognormal(mean, sd)),
            self.file.map(Value::file),
            per_trial.map(Value::PerTrial),
            at,
        ];
        let clip = pair(self.clip, "clip", "low, high")?;
        match <[Value; 1]>::try_from(Vec::from_iter(forms.into_iter().flatten())) {
            Ok([Value::Draw(draw)]) => {
                Ok(Value::Draw(Draw { clip: clip.unwrap_or(draw.clip), shared: self.shared == Some(true), ..draw }))
            }
            Ok([value]) if clip.is_none() && self.shared.is_none() => Ok(value),
            Ok(_) => Err("`shared` and `clip` belong to draws".into()),
            Err(_) => Err("give exactly one of `uniform`, `normal`, `lognormal`, `file`, `per_trial` and `at`".into()),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Value;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(
                    "a number, a list, { uniform = [low, high] }, { normal = [mean, sd] } or { file = \"...\" }",
                )
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
                Ok(number.into())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
                self.visit_f64(number as f64)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Value, A::Error> {
                Vec::<f64>::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Value::from)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Value, A::Error> {
                let table = ValueTable::deserialize(de::value::MapAccessDeserializer::new(table))?;
                table.into_value().map_err(de::Error::custom)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}
