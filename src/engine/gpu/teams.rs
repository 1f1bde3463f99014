//! How many invocations share the walk through a list of spikes.

use super::shards::Shard;
use super::slices::{self, MEMBERS, SLICE};
use crate::engine::Schedule;
use crate::ir::{Plan, Projection, Wiring};

/// Invocations that keep a large GPU busy.
pub const BUSY_INVOCATIONS: usize = 1 << 16;
/// A neuron is taken to fire once in so many steps, which is 5 Hz at 0.1 ms.
pub const STEPS_PER_SPIKE: usize = 2048;

/// What one lane may use.
#[derive(Clone, Copy)]
pub struct Budget {
    /// Invocations for a task over a matrix.
    for_a_matrix: usize,
    for_sparse: SparseBudget,
    /// The most loop iterations that an invocation should need.
    longest_walk: usize,
    widest_team: usize,
}

#[derive(Clone, Copy)]
enum SparseBudget {
    /// Invocations for each projection.
    Each(usize),
    /// The projections run side by side, and share the `invocations` by their number of synapses, as events do.
    ByEvents { invocations: usize, synapses: usize, sharers: usize },
}

/// The invocations that walk a projection's arrivals.
#[derive(Clone, Copy)]
pub struct Team {
    /// The parts into which a list of spikes is cut.
    pub shares: usize,
    /// The invocations that take turns along a sparse branch.
    pub width: usize,
    /// The most iterations of one of them.
    pub loops: usize,
}

impl Budget {
    /// `sharers` are the lanes and steps that have the device at once.
    pub fn new(plan: &Plan, schedule: Schedule, sharers: usize, loop_budget: Option<usize>) -> Self {
        let longest_walk = loop_budget.map_or(1 << 16, |budget| budget / 7);
        if !matches!(schedule, Schedule::Plain | Schedule::Window) {
            return Self { for_a_matrix: 0, for_sparse: SparseBudget::Each(MEMBERS), longest_walk, widest_team: 32 };
        }
        let sparse = plan.projections.iter().filter(|projection| projection.sparse().is_some());
        let synapses = sparse.map(|projection| projection.capacity).sum::<usize>().max(1);
        let for_sparse = SparseBudget::ByEvents { invocations: 4 * BUSY_INVOCATIONS / sharers, synapses, sharers };
        Self { for_a_matrix: BUSY_INVOCATIONS / sharers, for_sparse, longest_walk, widest_team: 128 }
    }

    /// For a list of up to `spikes` at a projection, each of which costs `width` invocations `walk` iterations.
    pub fn shares(&self, projection: &Projection, width: usize, spikes: usize, walk: usize) -> usize {
        // Each share of a matrix's column ends in an atomic sum, where a sparse synapse needs one anyway.
        let (idle, most) = match (projection.sparse(), self.for_sparse) {
            (None, _) => (self.for_a_matrix / width, 32),
            (Some(_), SparseBudget::Each(invocations)) => (invocations / width, 256),
            (Some(_), SparseBudget::ByEvents { invocations, synapses, sharers }) => {
                let by_events = invocations * projection.capacity / synapses / width;
                // Even a small projection must not keep the others waiting while it takes spike after spike.
                (by_events.max(spikes / (STEPS_PER_SPIKE * sharers)), 256)
            }
        };
        idle.min(spikes / 32).clamp(1, most).max((spikes * walk).div_ceil(self.longest_walk).min(spikes))
    }

    pub fn team(&self, projection: &Projection) -> Team {
        let (width, across, walk) = match projection.sparse() {
            None => (1, targets_of_a_spike(projection), 1),
            Some(_) => {
                let width = usual_branch(projection).next_power_of_two().min(self.widest_team);
                (width, width * projection.delays.len(), longest_branch(projection).div_ceil(width) + 2)
            }
        };
        let shares = self.shares(projection, across, projection.sources, walk);
        Team { shares, width, loops: projection.sources.div_ceil(shares) * walk + 2 }
    }
}

/// The most that a spike reaches through a matrix or a shared kernel.
fn targets_of_a_spike(projection: &Projection) -> usize {
    match &projection.wiring {
        Wiring::Convolution(convolution) => convolution.maps() * convolution.kernel.div_ceil(convolution.stride).pow(2),
        _ => projection.targets,
    }
}

/// The synapses of a sparse branch at which spikes often arrive. Unless most branches are empty, no seed changes it.
pub fn usual_branch(projection: &Projection) -> usize {
    let mean = projection.capacity.div_ceil(projection.branches().max(1));
    let used = projection.sparse().map_or(0, |sparse| sparse.branch_lengths().above_zero);
    // The commonest delay has about twice the mean.
    let of_the_shape = if projection.delays.len() > 1 { 2 * mean } else { mean };
    of_the_shape.max(projection.stored_weights() / used.max(1) / 2).max(1)
}

pub fn longest_branch(projection: &Projection) -> usize {
    projection.sparse().map_or(0, |sparse| sparse.branch_lengths().longest)
}

impl Team {
    /// The members of one slice's workgroup.
    pub fn of_slice(projection: &Projection) -> Self {
        let (usual, longest) = slices::part_starts(projection).map_or((SLICE, SLICE), |starts| {
            let longest = starts.windows(2).map(|part| part[1] - part[0]).fold(0, u32::max);
            (projection.capacity / starts.len(), longest as usize)
        });
        let width = (usual + 1).next_power_of_two().min(SLICE);
        let shares = MEMBERS / width;
        let walk = projection.sources.div_ceil(shares) * (longest.div_ceil(width) + 1) + 2;
        Self { shares, width, loops: projection.delays.len() * walk + 1 }
    }

    pub fn invocations(&self, projection: &Projection, shard: &Shard) -> usize {
        self.shares
            * match projection.wiring {
                Wiring::Sparse(_) => self.width * projection.delays.len(),
                Wiring::Convolution(_) => targets_of_a_spike(projection),
                _ => shard.columns,
            }
    }
}
