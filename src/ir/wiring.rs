//! The forms in which synapses are stored.

use super::convolution::Convolution;
use super::sparse::Sparse;

/// How a projection's synapses are stored.
pub enum Wiring {
    /// A matrix with a row for each source.
    All,
    /// The same, with a diagonal that stays zero.
    Others,
    /// A single row.
    OneToOne,
    Sparse(Sparse),
    Convolution(Convolution),
}
