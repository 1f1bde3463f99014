//! Takes the two ends of a projection, and gives the number of synapses to expect between them.

use std::ops::Range;

use crate::model::{Connect, Density};

/// What a projection joins.
pub struct Ends {
    /// Those of the whole source and target.
    pub sizes: [usize; 2],
    pub slices: [Range<usize>; 2],
    pub is_recurrent: bool,
    pub default_delay: u32,
}

/// The most synapses of a sparse projection, which numbers them in 32 bits.
pub const MAX_SYNAPSES: f64 = 4e9;

/// An edge list counts as empty, since it has not been read, and a kernel as having few channels and one map.
pub fn expected_synapses(connect: &Connect, [sources, targets]: [f64; 2]) -> f64 {
    match *connect {
        Connect::All => sources * targets,
        Connect::Others => sources * (targets - 1.0),
        Connect::OneToOne => targets,
        Connect::Random { density: Density::Probability(chance), .. } => {
            if (0.0..=1.0).contains(&chance) {
                chance * sources * targets
            } else {
                0.0
            }
        }
        Connect::Random { density: Density::InDegree(count), .. } => f64::from(count) * targets,
        Connect::Random { density: Density::Total(count), .. } => count.into(),
        Connect::Edges(_) => 0.0,
        Connect::Convolution { kernel, .. } => f64::from(kernel).powi(2),
        Connect::Pool { size, .. } => f64::from(size).powi(2) * targets,
    }
}
