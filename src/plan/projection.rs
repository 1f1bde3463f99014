//! A planned projection: its synapses, and what happens at them.

use super::{FieldId, InitialWeights, Kernel, Quantum, Sparse, Wiring};
use crate::model::Norm;

pub struct Projection {
    pub name: String,
    /// An index into [`Plan::sources`](super::Plan::sources).
    pub source: usize,
    /// An index into [`Plan::populations`](super::Plan::populations).
    pub target: usize,
    pub sources: usize,
    pub targets: usize,
    pub wiring: Wiring,
    /// Shortest first. Only sparse wiring has more than one.
    pub delays: Vec<u32>,
    /// The shape of the weights as users see them.
    pub shape: Vec<usize>,
    pub weights: InitialWeights,
    /// Whether one copy of the weights serves all trials.
    pub shared: bool,
    pub quantum: Quantum,
    /// What arrives at each target in this step. The engine fills it.
    pub received: FieldId,
    pub release: Option<Release>,
    pub echo: Option<Echo>,
    pub rule: Option<Rule>,
}

/// Turns the spikes that arrive at each branch into the whole number that is delivered in their place.
pub struct Release {
    /// The engine fills it.
    pub arrived: FieldId,
    pub kernel: Kernel,
    /// Above zero exactly where a spike arrived.
    pub amount: FieldId,
}

/// Hands each target what it received some steps ago.
#[derive(Clone)]
pub struct Echo {
    /// Consecutive fields, one for each step of the wait. Step k swaps with field k modulo their number.
    pub ring: std::ops::Range<FieldId>,
    /// The engine fills it. Until the ring has gone round once, it holds what an earlier episode left.
    pub heard: FieldId,
}

/// `w = clamp(w + (up[source] * up[target] - down[source] * down[target]), low, high)`, where either end spikes.
pub struct Rule {
    /// Each branch's spike count on arrival. The engine fills it.
    pub arrived: FieldId,
    pub source: Factors,
    pub target: Factors,
    /// False if the `down` product is always zero.
    pub depresses: bool,
    pub low: FieldId,
    pub high: FieldId,
    pub normalization: Option<Normalization>,
}

pub struct Factors {
    /// Decays the traces, writes `up` and `down`, and marks the traces.
    pub kernel: Kernel,
    pub up: FieldId,
    pub down: FieldId,
}

/// After an episode, `w = clamp(w * factor[target], low, high)`.
pub struct Normalization {
    pub norm: Norm,
    /// The sum of the magnitudes or squares of each target's weights. The engine fills it.
    pub sum: FieldId,
    /// Turns `sum` into `factor`.
    pub kernel: Kernel,
    pub factor: FieldId,
    /// The factor is 1 for each target whose value in this field is zero.
    pub only_where: Option<FieldId>,
}

impl Projection {
    /// Whether the weights are a matrix with a row for each source.
    pub fn is_dense(&self) -> bool {
        matches!(self.wiring, Wiring::All | Wiring::Others)
    }

    pub fn is_lateral(&self) -> bool {
        matches!(self.wiring, Wiring::Others)
    }

    pub fn sparse(&self) -> Option<&Sparse> {
        if let Wiring::Sparse(sparse) = &self.wiring { Some(sparse) } else { None }
    }

    /// Each source has a branch for each delay.
    pub fn branches(&self) -> usize {
        self.sources * self.delays.len()
    }

    pub fn stored_weights(&self) -> usize {
        match &self.wiring {
            Wiring::All | Wiring::Others => self.sources * self.targets,
            Wiring::OneToOne => self.targets,
            Wiring::Sparse(sparse) => sparse.len(),
        }
    }

    /// The stored weights as rows of one for each target, which is how they are drawn.
    pub fn rows(&self) -> usize {
        self.stored_weights().div_ceil(self.targets)
    }

    pub fn largest_fan_in(&self) -> usize {
        self.sparse().map_or(self.rows(), Sparse::largest_fan_in)
    }

    pub fn synapses(&self) -> usize {
        self.shape.iter().product()
    }

    /// Each synapse's branch and the place of its weight, by source, then target, then delay.
    pub fn in_order(&self) -> Box<dyn Iterator<Item = (usize, usize)> + '_> {
        let (places, targets) = (0..self.stored_weights(), self.targets);
        let cell = move |place| (place / targets, place);
        match &self.wiring {
            Wiring::All => Box::new(places.map(cell)),
            Wiring::Others => Box::new(places.filter(move |place| place % (targets + 1) != 0).map(cell)),
            Wiring::OneToOne => Box::new(places.map(|place| (place, place))),
            Wiring::Sparse(sparse) => Box::new(sparse.in_order()),
        }
    }

    pub fn target_of(&self, place: usize) -> usize {
        self.sparse().map_or(place % self.targets, |sparse| sparse.target(place))
    }

    /// Whether the weights are stored just as users list them.
    fn is_in_order(&self) -> bool {
        !self.is_lateral() && self.delays.len() == 1
    }

    /// One trial's weights, from the order of users to that of storage.
    pub fn to_stored(&self, listed: Vec<f32>) -> Vec<f32> {
        if self.is_in_order() {
            return listed;
        }
        let mut stored = vec![0.0; self.stored_weights()];
        self.in_order().zip(listed).for_each(|((_, place), weight)| stored[place] = weight);
        stored
    }

    /// The reverse, for any number of trials.
    pub fn to_listed(&self, stored: Vec<f32>) -> Vec<f32> {
        if self.is_in_order() {
            return stored;
        }
        let places: Vec<usize> = self.in_order().map(|(_, place)| place).collect();
        stored.chunks(self.stored_weights()).flat_map(|trial| places.iter().map(|&place| trial[place])).collect()
    }
}
