//! Takes the ends of a projection and a way to connect them, and gives the pairs of neurons that have synapses.

mod convolution;
mod edge_list;
mod ends;
mod matrix;
mod random;

pub use convolution::convolution;
pub use edge_list::{SortedEdges, by_source, column_in_order};
pub use ends::{Ends, MAX_SYNAPSES, expected_synapses};
pub use matrix::listed;
pub use random::Candidates;
