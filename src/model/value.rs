//! A number for each neuron or synapse.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use super::{Array, Data};

/// A number for each neuron or synapse: the same for all, listed, drawn or read from a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// The same for all.
    Number(f64),
    /// One for each.
    Array(Data<Array>),
    /// Drawn at random.
    Draw {
        /// What it is drawn from.
        distribution: Distribution,
        /// Whether all trials use one draw.
        shared: bool,
    },
}

/// What a [`Value`] is drawn from.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Distribution {
    /// Between a low and a high value.
    Uniform(f64, f64),
    /// With a mean and a standard deviation.
    Normal(f64, f64),
}

impl Value {
    /// Drawn by each trial, between `low` and `high`.
    pub fn uniform(low: f64, high: f64) -> Self {
        Self::Draw { distribution: Distribution::Uniform(low, high), shared: false }
    }

    /// Drawn by each trial from a normal distribution.
    pub fn normal(mean: f64, deviation: f64) -> Self {
        Self::Draw { distribution: Distribution::Normal(mean, deviation), shared: false }
    }

    /// Read from a CSV or NPY file.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::Array(Data::File(path.into()))
    }

    /// The same draw for every trial.
    pub fn shared(self) -> Self {
        match self {
            Self::Draw { distribution, .. } => Self::Draw { distribution, shared: true },
            other => other,
        }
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ValueTable {
    uniform: Option<Vec<f64>>,
    normal: Option<Vec<f64>>,
    file: Option<PathBuf>,
    shared: Option<bool>,
}

impl ValueTable {
    fn into_value(self) -> Result<Value, &'static str> {
        let draw = match (self.uniform.as_deref(), self.normal.as_deref(), self.file) {
            (Some(&[low, high]), None, None) => Value::uniform(low, high),
            (Some(_), None, None) => return Err("`uniform` takes two numbers: [low, high]"),
            (None, Some(&[mean, deviation]), None) => Value::normal(mean, deviation),
            (None, Some(_), None) => return Err("`normal` takes two numbers: [mean, standard deviation]"),
            (None, None, Some(path)) if self.shared.is_none() => Value::file(path),
            (None, None, Some(_)) => return Err("`shared` belongs to draws; all trials read the same file"),
            _ => return Err("give exactly one of `uniform`, `normal` and `file`"),
        };
        Ok(if self.shared == Some(true) { draw.shared() } else { draw })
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
