//! How many invocations share the walk through a list of spikes.

use super::shards::Shard;
use super::slices::{self, SLICE, SLICE_TEAM};
use crate::engine::Schedule;
use crate::ir::{Plan, Projection};

/// Invocations that keep a large GPU busy.
pub const BUSY_INVOCATIONS: usize = 1 << 16;

/// What one lane may use.
#[derive(Clone, Copy)]
pub struct Budget {
    /// Invocations for a task over a matrix, and for one over sparse wiring.
    invocations: [usize; 2],
    /// The most loop iterations that an invocation should need.
    longest_walk: usize,
    widest_team: usize,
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
    /// `sharers` are the trials and steps that have the device at once.
    pub fn new(plan: &Plan, schedule: Schedule, sharers: usize, loop_budget: Option<usize>) -> Self {
        let sparse = plan.projections.iter().filter(|projection| projection.sparse().is_some()).count().max(1);
        let (invocations, widest_team) = match schedule {
            Schedule::Plain | Schedule::Window => {
                ([BUSY_INVOCATIONS / sharers, 4 * BUSY_INVOCATIONS / (sharers * sparse)], 128)
            }
            _ => ([0, 256], 32),
        };
        Self { invocations, longest_walk: loop_budget.map_or(1 << 16, |budget| budget / 7), widest_team }
    }

    /// For a list of up to `spikes`, each of which costs `width` invocations `walk` iterations.
    pub fn shares(&self, width: usize, spikes: usize, walk: usize, is_sparse: bool) -> usize {
        // Each share of a matrix's column ends in an atomic sum, where a sparse synapse needs one anyway.
        let most = if is_sparse { 256 } else { 32 };
        let idle = self.invocations[usize::from(is_sparse)] / width;
        idle.min(spikes / 32).clamp(1, most).max((spikes * walk).div_ceil(self.longest_walk).min(spikes))
    }

    pub fn team(&self, projection: &Projection) -> Team {
        let (width, across, walk) = match projection.sparse() {
            None => (1, projection.targets, 1),
            Some(sparse) => {
                let lengths = (0..sparse.branches()).map(|branch| sparse.branch(branch).len());
                let (used, longest) = lengths.fold((0, 0), |(used, most), n| (used + usize::from(n > 0), n.max(most)));
                let width = (sparse.len() / used.max(1)).next_power_of_two().min(self.widest_team);
                (width, width * projection.delays.len(), longest.div_ceil(width) + 2)
            }
        };
        let shares = self.shares(across, projection.sources, walk, projection.sparse().is_some());
        Team { shares, width, loops: projection.sources.div_ceil(shares) * walk + 2 }
    }
}

impl Team {
    /// The members of one slice's workgroup.
    pub fn of_slice(projection: &Projection) -> Self {
        let (usual, longest) = slices::part_starts(projection).map_or((SLICE, SLICE), |starts| {
            let longest = starts.windows(2).map(|part| part[1] - part[0]).fold(0, u32::max);
            (projection.stored_weights() / starts.len(), longest as usize)
        });
        let width = (usual + 1).next_power_of_two().min(SLICE);
        let shares = SLICE_TEAM / width;
        let walk = projection.sources.div_ceil(shares) * (longest.div_ceil(width) + 1) + 2;
        Self { shares, width, loops: projection.delays.len() * walk + 1 }
    }

    pub fn invocations(&self, projection: &Projection, shard: &Shard) -> usize {
        self.shares * if shard.csr.is_some() { self.width * projection.delays.len() } else { shard.columns }
    }
}
