//! The values of a sweep, as a list or as a range.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::Curve;

const MAX_COUNT: u32 = 1_000_000;

/// A list, or so many values from one end to the other.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a list of numbers, or { from = ..., to = ..., count = ... } with an optional `curve`")]
pub(super) enum Values {
    List(Vec<f64>),
    Range {
        from: f64,
        to: f64,
        count: u32,
        #[serde(default)]
        curve: Curve,
    },
}

#[derive(Deserialize)]
#[serde(try_from = "Values")]
struct Listed(Vec<f64>);

impl TryFrom<Values> for Listed {
    type Error = de::value::Error;

    fn try_from(values: Values) -> Result<Self, Self::Error> {
        let (from, to, count, curve) = match values {
            Values::List(list) => return Ok(Self(list)),
            Values::Range { from, to, count, curve } => (from, to, count, curve),
        };
        if !(2..=MAX_COUNT).contains(&count) {
            return Err(de::Error::custom(format!("`count` must be from 2 to {MAX_COUNT}")));
        } else if curve == Curve::Geometric && from * to <= 0.0 {
            return Err(de::Error::custom("a geometric range cannot reach or cross 0"));
        }
        let at = |done: f64| match curve {
            Curve::Linear => from * (1.0 - done) + to * done,
            Curve::Geometric => from * libm::pow(to / from, done),
        };
        // Twelve digits turn 0.30000000000000004 into the number that a list would have.
        let tidy = |x: f64| format!("{x:.11e}").parse().unwrap_or(x);
        Ok(Self((0..count).map(|k| tidy(at(f64::from(k) / f64::from(count - 1)))).collect()))
    }
}

pub(super) fn by_parameter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, Vec<f64>>, D::Error> {
    Ok(super::phase::by_parameter(deserializer)?.into_iter().map(|(name, Listed(values))| (name, values)).collect())
}
