//! A pack: the trials that share SIMD lanes, with their slices and their weights.

use std::ops::Range;

use rayon::prelude::*;

use super::shared::Shared;
use super::slice::Slice;
use super::store::{Store, Weights};
use super::{threads, vector};
use crate::engine::{Observations, Span};
use crate::ir::{Role, Walk};

/// Of episodes that run side by side. More parts than threads even out episodes of unequal cost.
pub const PARTS_PER_THREAD: usize = 4;

/// Trials that share SIMD lanes.
pub struct Pack {
    pub trials: Range<usize>,
    pub slices: Vec<Slice>,
    pub weights: Store,
}

impl Pack {
    pub fn new(shared: &Shared, first: usize) -> Self {
        let (plan, layout) = (&shared.plan, &shared.layout);
        Self {
            trials: first..plan.trials.min(first + layout.lanes),
            slices: (0..layout.slices).map(|number| Slice::new(shared, number, first)).collect(),
            weights: Store::new(shared, false),
        }
    }

    /// Its slices, ready for a span.
    pub fn members<'a>(
        &'a mut self,
        shared: &Shared,
        common: &'a Store,
        span: &Span,
    ) -> impl Iterator<Item = (&'a mut Slice, Weights<'a>)> + use<'a> {
        if shared.plan.passes.of_phase(span.phase).walks().all(|walk| walk.outer_product().is_none()) {
            self.weights.settle(shared);
        }
        self.slices.iter_mut().zip(self.weights.exclusive(common))
    }

    /// Each thread runs some of the episodes on a copy of the state, and all read the one set of weights.
    pub fn run_side_by_side(
        &mut self,
        shared: &Shared,
        common: &Store,
        span: &Span,
        threads: usize,
        seen: &mut Observations,
    ) {
        let passes = shared.plan.passes.of_phase(span.phase);
        let closes_synapses = span.close && !passes.close.is_empty();
        let only_sums = passes.walks().all(Walk::only_adds_to_sums) && !closes_synapses;
        assert!(only_sums, "episodes that share weights must not change them");
        self.weights.settle(shared);
        let fields = shared.plan.field_ids().zip(&shared.plan.fields);
        let tallies: Vec<_> =
            fields.filter(|(_, f)| f.role == Role::Tally).map(|(id, _)| shared.layout.range(id)).collect();
        // Tallies are summed row by row.
        self.slices.iter_mut().for_each(|slice| slice.restore_order(shared));
        let parts: Vec<Span> = span.split(threads * PARTS_PER_THREAD).collect();
        let run_copy = |part: &Span| {
            let mut slices = self.slices.clone();
            for (slice, tally) in (0..slices.len()).flat_map(|slice| tallies.iter().map(move |tally| (slice, tally))) {
                slices[slice].arena[tally.clone()].fill(vector::Vector::ZERO);
            }
            threads::run_in_turn(shared, part, slices.iter_mut().zip(self.weights.shared(common)).collect());
            slices.iter_mut().for_each(|slice| slice.restore_order(shared));
            slices
        };
        let copies: Vec<Vec<Slice>> = parts.par_iter().map(run_copy).collect();
        for (part, mut copy) in parts.iter().zip(copies) {
            copy.iter_mut().for_each(|slice| slice.report(shared, &self.trials, part, seen));
            for (slice, copy) in self.slices.iter_mut().zip(&copy) {
                for tally in &tallies {
                    let sums = vector::words_mut(&mut slice.arena[tally.clone()]).iter_mut();
                    sums.zip(vector::words(&copy.arena[tally.clone()]))
                        .for_each(|(sum, more)| *sum = sum.wrapping_add(*more));
                }
            }
        }
    }
}
