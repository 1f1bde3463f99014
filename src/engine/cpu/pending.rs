//! Potentiation of sparse synapses that waits until their branch is next read.
//!
//! A target's synapses lie in as many cache lines. Each branch collects its changes instead, in order, and takes
//! them all in one visit.

use super::learning::potentiated;
use super::sparse::Strengths;
use crate::plan::Sparse;

#[derive(Clone, Default)]
pub struct Pending {
    /// For each branch, `capacity` places of synapses with their `up` products.
    changes: Vec<(u32, f32)>,
    counts: Vec<u32>,
    capacity: usize,
    /// The rule's.
    pub bounds: [u32; 2],
    is_soft: bool,
    is_empty: bool,
}

impl Pending {
    /// `None` where the weights fit a cache, or a slice's part of a branch is too short to gain from it.
    pub fn new(sparse: &Sparse, slices: usize, is_soft: bool) -> Option<Self> {
        const CACHED_SYNAPSES: usize = 1 << 18;
        // An odd number of lines keeps the branches out of each other's cache sets.
        let capacity = 8 * ((sparse.len() / (slices * sparse.branches() * 32)).min(15) | 1);
        (sparse.len() > slices * CACHED_SYNAPSES.max(32 * sparse.branches())).then(|| Self {
            changes: vec![(0, 0.0); sparse.branches() * capacity],
            counts: vec![0; sparse.branches()],
            capacity,
            bounds: [0; 2],
            is_soft,
            is_empty: true,
        })
    }

    /// Adds the changes of a column, whose entries are branches and places.
    #[inline(always)]
    pub fn push(&mut self, weights: &Strengths, column: &[[u32; 2]], up: impl Fn(usize) -> f32) {
        self.is_empty = false;
        for &[branch, place] in column {
            let (branch, count) = (branch as usize, self.counts[branch as usize] as usize);
            self.changes[branch * self.capacity + count] = (place, up(branch));
            self.counts[branch] += 1;
            if count + 1 == self.capacity {
                self.apply(weights, branch);
            }
        }
    }

    #[inline(always)]
    pub fn apply(&mut self, weights: &Strengths, branch: usize) {
        let (count, bounds, is_soft) = (std::mem::take(&mut self.counts[branch]) as usize, self.bounds, self.is_soft);
        for &(place, up) in &self.changes[branch * self.capacity..][..count] {
            weights.update(place as usize, |weight| potentiated(is_soft, weight, up, bounds));
        }
    }

    pub fn settle(&mut self, weights: &Strengths) {
        if !std::mem::replace(&mut self.is_empty, true) {
            (0..self.counts.len()).for_each(|branch| self.apply(weights, branch));
        }
    }
}
