//! Takes a walk, finds the slice's synapses that it selects in any wiring, and hands them to a batch.
//! A matrix that is walked so has one slice.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::batch::{Batch, Visit};
use super::history::BranchRows;
use super::sparse::SparseView;
use super::spikes::Spikes;
use super::vector;
use crate::ir::{FieldId, OnSpikes, Projection, Unchanged, Wiring};

pub struct Walker<'a> {
    pub batch: Batch<'a>,
    pub projection: &'a Projection,
    pub rows: BranchRows<'a>,
    /// Present if the wiring is sparse.
    pub part: Option<SparseView<'a>>,
    /// The slice's columns.
    pub columns: Range<usize>,
}

/// Finds one lane's words.
#[derive(Clone, Copy)]
struct Lane<'a> {
    rows: BranchRows<'a>,
    number: usize,
    lanes: usize,
    source_lanes: usize,
    first_target: usize,
}

impl Lane<'_> {
    #[inline(always)]
    fn of_branch(self, branch: usize) -> usize {
        self.rows.of(branch) * self.source_lanes + (self.number & (self.source_lanes - 1))
    }

    #[inline(always)]
    fn of_target(self, target: usize) -> usize {
        (target - self.first_target) * self.lanes + self.number
    }

    #[inline(always)]
    fn visit(self, branch: usize, place: usize, target: usize) -> Visit {
        Visit { place, lane: self.number, source: self.of_branch(branch), target: self.of_target(target) }
    }
}

impl<'a> Walker<'a> {
    /// The one with the number 0.
    fn first_lane(&self) -> Lane<'a> {
        let shared = self.batch.shared;
        let source_lanes = self.batch.walk.source_field.map_or(1, |field| shared.lanes_of(field));
        Lane { rows: self.rows, number: 0, lanes: shared.layout.lanes, source_lanes, first_target: self.columns.start }
    }

    /// Calls `visit` with each listed element, once for each lane in which it has a spike.
    #[inline(always)]
    fn each_spike(&mut self, spikes: &Spikes, mut visit: impl FnMut(&mut Self, Lane<'a>, usize)) {
        let first = self.first_lane();
        // A list that all trials share has one lane for all of them.
        let copies = first.lanes / spikes.lanes;
        spikes.each(self.batch.shared.level, |element, lane| {
            (lane..lane + copies).for_each(|number| visit(self, Lane { number, ..first }, element as usize));
        });
    }

    fn words(&self, field: FieldId) -> &'a [u32] {
        vector::words(&self.batch.arena[self.batch.shared.layout.range(field)])
    }

    /// Visits those of a branch's synapses whose place passes `is_wanted`.
    #[inline(always)]
    fn row(&mut self, lane: Lane, branch: usize, is_wanted: impl Fn(usize) -> bool) {
        let visit = |place, target| {
            if is_wanted(place) {
                self.batch.push(lane.visit(branch, place, target));
            }
        };
        match &self.part {
            Some(part) => part.each_from(branch, visit),
            None => self.projection.each_from(branch, visit),
        }
    }

    pub fn over_rows(mut self, rows: &Spikes) {
        self.each_spike(rows, |walker, lane, branch| walker.row(lane, branch, |_| true));
        self.batch.flush();
    }

    pub fn over_spikes(mut self, spikes: &OnSpikes, arrived: &Spikes, fired: &Spikes) {
        if spikes.acts_on_arrival && !arrived.is_empty() {
            self.arrivals(spikes, arrived);
        }
        let (counts, factors) = (self.words(spikes.arrived), spikes.source_factor.map(|field| self.words(field)));
        self.each_spike(fired, |walker, lane, target| {
            walker.projection.each_onto(target, |branch, place| {
                let source = lane.of_branch(branch);
                let was_visited = spikes.acts_on_arrival && counts[source] != 0;
                if !was_visited && factors.is_none_or(|factors| factors[source] != 0) {
                    walker.batch.push(lane.visit(branch, place, target));
                }
            });
        });
        self.batch.flush();
    }

    fn arrivals(&mut self, spikes: &OnSpikes, arrived: &Spikes) {
        if !matches!(self.projection.wiring, Wiring::All) {
            return self.each_spike(arrived, |walker, lane, branch| walker.row(lane, branch, |_| true));
        }
        // Where neurons compete, few columns of a matrix have a factor.
        let ([up, down], targets) = (spikes.target_factors.map(|field| self.words(field)), self.projection.targets);
        let has_factor = |word: usize| up[word] | down[word] != 0;
        let lanes = self.batch.shared.layout.lanes;
        let active =
            Vec::from_iter((0..targets).filter(|target| (target * lanes..(target + 1) * lanes).any(has_factor)));
        self.each_spike(arrived, |walker, lane, branch| {
            for &target in active.iter().filter(|target| has_factor(lane.of_target(**target))) {
                walker.batch.push(lane.visit(branch, branch * targets + target, target));
            }
        });
    }

    pub fn over_all(mut self, unchanged: &Unchanged) {
        let (spiked, variables) = (unchanged.columns.map(|field| self.words(field)), self.batch.variables);
        let first = self.first_lane();
        for lane in (0..first.lanes).map(|number| Lane { number, ..first }) {
            let may_change =
                |place: usize| !unchanged.with_no_sum || variables[place * lane.lanes + lane.number].load(Relaxed) != 0;
            let is_chosen = |column: &usize| spiked.is_none_or(|spiked| spiked[lane.of_target(*column)] != 0);
            let chosen = Vec::from_iter(self.columns.clone().filter(is_chosen));
            if chosen.len() == self.columns.len() && self.projection.convolution().is_none() {
                // Rows lie together in memory.
                (0..self.projection.branches()).for_each(|branch| self.row(lane, branch, may_change));
                continue;
            }
            for column in chosen {
                self.projection.each_in_column(column, |branch, place| {
                    if may_change(place) {
                        self.batch.push(lane.visit(branch, place, column));
                    }
                });
            }
        }
        self.batch.flush();
    }
}
