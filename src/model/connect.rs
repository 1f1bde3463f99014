//! Which pairs of neurons a projection joins.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Data, Origin};
use crate::error::suggest;

pub(super) const NAMED: [&str; 3] = ["all", "one_to_one", "others"];

/// Which pairs of source and target have a synapse.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub enum Connect {
    /// Every pair.
    #[default]
    All,
    /// Source i and target i.
    OneToOne,
    /// Every pair but source i and target i.
    Others,
    /// Pairs drawn once for all trials.
    Random {
        /// How many there are.
        density: Density,
        /// Whether a neuron may have a synapse onto itself.
        to_self: bool,
        /// Whether a pair may be drawn more than once.
        duplicates: bool,
    },
    /// Each map of the target has one square kernel, which all its neurons share.
    Convolution {
        /// Its side.
        kernel: u32,
        /// From one place of it to the next.
        stride: u32,
        /// Silent rows and columns around the source.
        padding: u32,
    },
    /// Each target hears a square of its own channel.
    Pool {
        /// Its side.
        size: u32,
        /// From one place of it to the next.
        stride: u32,
    },
    /// The pairs of a list.
    Edges(Data<EdgeList>),
}

/// How many synapses random wiring makes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Density {
    /// Each pair has one with this chance.
    Probability(f64),
    /// Each target has this many.
    InDegree(u32),
    /// The projection has this many.
    Total(u32),
}

impl From<Density> for Connect {
    fn from(density: Density) -> Self {
        Self::Random { density, to_self: false, duplicates: false }
    }
}

/// Synapses in any order.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EdgeList {
    /// The source and the target of each.
    pub edges: Vec<[u32; 2]>,
    /// One for each, in place of the projection's `weight`.
    pub weights: Option<Vec<f64>>,
    /// One for each, in place of the projection's `delay`.
    pub delays: Option<Vec<f64>>,
    /// The rows and columns of the sparse matrix that it was read from.
    pub(crate) matrix: Option<[usize; 2]>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

impl FromIterator<[u32; 2]> for EdgeList {
    fn from_iter<I: IntoIterator<Item = [u32; 2]>>(edges: I) -> Self {
        Self { edges: edges.into_iter().collect(), ..Self::default() }
    }
}

impl From<EdgeList> for Connect {
    fn from(list: EdgeList) -> Self {
        Self::Edges(Data::Memory(list.into()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ConnectTable {
    probability: Option<f64>,
    in_degree: Option<u32>,
    total: Option<u32>,
    file: Option<PathBuf>,
    #[serde(rename = "self")]
    to_self: Option<bool>,
    duplicates: Option<bool>,
    kernel: Option<u32>,
    pool: Option<u32>,
    stride: Option<u32>,
    padding: Option<u32>,
}

impl ConnectTable {
    fn into_connect(self) -> Result<Connect, &'static str> {
        let (to_self, duplicates) = (self.to_self == Some(true), self.duplicates == Some(true));
        let random = |density| Connect::Random { density, to_self, duplicates };
        let forms = [
            self.probability.map(Density::Probability).map(random),
            self.in_degree.map(Density::InDegree).map(random),
            self.total.map(Density::Total).map(random),
            self.file.map(Data::File).map(Connect::Edges),
            self.kernel.map(|kernel| Connect::Convolution {
                kernel,
                stride: self.stride.unwrap_or(1),
                padding: self.padding.unwrap_or(0),
            }),
            self.pool.map(|size| Connect::Pool { size, stride: self.stride.unwrap_or(size) }),
        ];
        let Ok([connect]) = <[Connect; 1]>::try_from(Vec::from_iter(forms.into_iter().flatten())) else {
            return Err("give exactly one of `probability`, `in_degree`, `total`, `file`, `kernel` and `pool`");
        };
        if self.to_self.or(self.duplicates).is_some() && !matches!(connect, Connect::Random { .. }) {
            return Err("`self` and `duplicates` belong to random wiring");
        } else if self.kernel.is_none() && self.padding.or(self.stride.filter(|_| self.pool.is_none())).is_some() {
            return Err("`stride` belongs to a `kernel` or a `pool`, and `padding` to a `kernel`");
        }
        Ok(connect)
    }
}

impl<'de> Deserialize<'de> for Connect {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Connect;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("\"all\", \"one_to_one\", \"others\" or a table such as { probability = 0.1 }")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Connect, E> {
                match name {
                    "all" => Ok(Connect::All),
                    "one_to_one" => Ok(Connect::OneToOne),
                    "others" => Ok(Connect::Others),
                    _ => {
                        let help = suggest(name, NAMED);
                        Err(E::custom(format!("there is no choice `{name}`; {help}")))
                    }
                }
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Connect, A::Error> {
                let table = ConnectTable::deserialize(de::value::MapAccessDeserializer::new(table))?;
                table.into_connect().map_err(de::Error::custom)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}
