//! What happens at a synapse, as a tape and the synapses to run it on. Engines walk the synapses, and know no rule.

use super::ids::FieldId;
use crate::equations::Tape;

/// Where a synapse's tape loads from or stores to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SynapseSlot {
    Weight,
    /// One of the two further words that a synapse can have.
    Variable(usize),
    /// Loads those two words as one integer, converted to `f32`.
    Sum,
    /// Rounds a number within ±2^30, and adds it to that integer. Places that share a weight may do so in any order.
    AddToSum,
    /// A field with an element for each branch.
    Source(FieldId),
    /// A field with an element for each target.
    Target(FieldId),
    Trial(FieldId),
    /// A word that changes between episodes.
    Timed(usize),
}

/// A tape to run on some synapses of a projection, once on each.
#[derive(Clone)]
pub struct Walk {
    pub projection: usize,
    pub over: Selection,
    pub tape: Tape<SynapseSlot>,
}

#[derive(Clone, Copy)]
pub enum Selection {
    /// The synapses at which a spike arrives, or whose target fires.
    Spikes(OnSpikes),
    /// Those of the branches at which this field is not zero.
    Rows(FieldId),
    All(Unchanged),
}

/// All but `arrived` tells where the tape changes nothing, so that a fast engine can leave those synapses out.
#[derive(Clone, Copy)]
pub struct OnSpikes {
    /// The number of spikes that arrive at each branch.
    pub arrived: FieldId,
    /// If false, only the target's spike has an effect.
    pub acts_on_arrival: bool,
    /// The target's spike alone has no effect at a branch where this is zero.
    pub source_factor: Option<FieldId>,
    /// Nothing has an effect at a target where both of these are zero.
    pub target_factors: [FieldId; 2],
    /// The same arithmetic as the tape's, if it has that form.
    pub outer_product: Option<OuterProduct>,
}

/// Where the tape of a walk over all synapses changes nothing.
#[derive(Clone, Copy)]
pub struct Unchanged {
    /// The columns at which this field is zero.
    pub columns: Option<FieldId>,
    /// Whether it leaves a synapse alone whose [sum](SynapseSlot::Sum) is zero.
    pub with_no_sum: bool,
}

/// `w = clamp(w + source[0] * target[0] - source[1] * target[1])`, where the first product is zero unless the target
/// fires, and the second unless a spike arrives.
#[derive(Clone, Copy)]
pub struct OuterProduct {
    pub source: [FieldId; 2],
    pub target: [FieldId; 2],
    /// The lowest and the highest weight.
    pub bounds: [FieldId; 2],
    /// Whether the products are first multiplied by the weight's distance from the upper and from the lower bound.
    pub is_soft: bool,
}

impl Walk {
    pub fn outer_product(&self) -> Option<&OuterProduct> {
        if let Selection::Spikes(spikes) = &self.over { spikes.outer_product.as_ref() } else { None }
    }

    /// Whether several episodes can do it at once to one set of synapses.
    pub fn only_adds_to_sums(&self) -> bool {
        self.tape.stores.iter().all(|(slot, _)| *slot == SynapseSlot::AddToSum)
    }
}
