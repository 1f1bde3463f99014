//! Tables that may be written as their main key alone.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

/// A table, or a text that stands for the table with its main key alone.
struct Shorthand<T>(T);

impl<'de, T: Deserialize<'de> + for<'a> From<&'a str>> Deserialize<'de> for Shorthand<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de> + for<'a> From<&'a str>> de::Visitor<'de> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("text in quotes, or a table")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                Ok(text.into())
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<T, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(table))
            }
        }

        deserializer.deserialize_any(Visitor(Default::default())).map(Self)
    }
}

pub(super) fn optional<'de, D: Deserializer<'de>, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    T: Deserialize<'de> + for<'a> From<&'a str>,
{
    Shorthand::deserialize(deserializer).map(|Shorthand(table)| Some(table))
}

pub(super) fn list<'de, D: Deserializer<'de>, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    T: Deserialize<'de> + for<'a> From<&'a str>,
{
    Ok(Vec::deserialize(deserializer)?.into_iter().map(|Shorthand(table)| table).collect())
}

/// The schema of such a table.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) enum OrName<T> {
    Name(String),
    Table(T),
}

pub(super) type Formulas = BTreeMap<String, OrName<f64>>;
