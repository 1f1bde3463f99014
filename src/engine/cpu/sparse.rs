//! Delivery and learning over sparse wiring. A slice touches only the synapses onto its own targets.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use prefetch_index::prefetch_index;

use super::outer_product::{Factors, clamp, potentiated};
use super::shared::Shared;
use super::spikes::Spikes;
use super::sums::{Sum, Summation, rounded, rounded_one, sum_exactly, to_weights};
use super::touched::Touched;
use super::vector::{self, Vector, WIDTH};
use crate::equations::mul;
use crate::ir::{NORM_BLOCK, Projection, Sparse, Target, with_targets};

/// A projection's weights in the order of its wiring, each with a word for every lane.
/// Slices change different synapses side by side, which is all that the atomics are for.
pub struct SparseWeights {
    /// Empty while every synapse has the weight `uniform`.
    words: Vec<AtomicU32>,
    uniform: u32,
    lanes: usize,
}

impl SparseWeights {
    pub fn uniform(weight: u32) -> Self {
        Self { words: Vec::new(), uniform: weight, lanes: 1 }
    }

    pub fn zeros(synapses: usize, lanes: usize) -> Self {
        Self { words: bytemuck::zeroed_vec(synapses * lanes), uniform: 0, lanes }
    }

    pub fn is_uniform(&self) -> bool {
        self.words.is_empty()
    }

    #[inline(always)]
    fn cell(&self, place: usize, lane: usize) -> &AtomicU32 {
        &self.words[place * self.lanes + (lane & (self.lanes - 1))]
    }

    #[inline(always)]
    pub fn get(&self, place: usize, lane: usize) -> u32 {
        if self.is_uniform() { self.uniform } else { self.cell(place, lane).load(Relaxed) }
    }

    #[inline(always)]
    fn real(&self, place: usize, lane: usize) -> f32 {
        f32::from_bits(self.get(place, lane))
    }

    #[inline(always)]
    pub fn set(&self, place: usize, lane: usize, weight: u32) {
        self.cell(place, lane).store(weight, Relaxed);
    }

    /// By place and then lane.
    #[inline(always)]
    pub fn words(&self) -> &[AtomicU32] {
        &self.words
    }

    /// Takes the weights from `first` on out of `rows`, which have `lanes` words each.
    pub fn copy_from(&self, first: usize, rows: &[u32], lanes: usize) {
        let cells = self.words.get(first * self.lanes..).unwrap_or_default();
        cells.iter().zip(rows.iter().step_by(lanes / self.lanes)).for_each(|(cell, word)| cell.store(*word, Relaxed));
    }

    /// Gives each synapse a weight of its own, so that all can be written.
    pub fn make_room(&mut self, synapses: usize) {
        if self.is_uniform() {
            *self = Self::zeros(synapses, self.lanes);
        }
    }

    pub fn write(&mut self, lanes: Range<usize>, first: usize, weights: &[u32]) {
        for lane in lanes.start..lanes.end.min(self.lanes) {
            (first..).zip(weights).for_each(|(place, weight)| self.set(place, lane, *weight));
        }
    }
}

#[inline(always)]
fn first_at<T: Target>(list: &[T], branch: Range<usize>, target: usize) -> usize {
    branch.start + list[branch].partition_point(|other| other.index() < target)
}

/// One slice's view of a sparse projection.
pub struct SparseView<'a> {
    shared: &'a Shared,
    projection: &'a Projection,
    sparse: &'a Sparse,
    starts: &'a [u32],
    weights: &'a SparseWeights,
    slice: usize,
    pub targets: Range<usize>,
    /// The row of each of those, if they have been moved. Only delivery looks at it.
    rows: Option<&'a [u32]>,
}

/// The spikes that reach a part, with its list of targets.
struct Arrivals<'a, T>(&'a SparseView<'a>, &'a [T], &'a Spikes);

impl<T: Target> Summation for Arrivals<'_, T> {
    #[inline(always)]
    fn add_up<S: Simd, N: Sum>(&self, simd: S, scales: &[Vector], sums: &mut [N]) {
        // SAFETY: only `SparseView::deliver` has arrivals summed, and its caller vouches for the same.
        unsafe { self.0.add_up(simd, self.1, self.2, vector::reals(scales), sums) };
    }
}

impl<'a> SparseView<'a> {
    pub fn new(shared: &'a Shared, index: usize, weights: &'a SparseWeights, slice: usize) -> Self {
        let projection = &shared.plan.projections[index];
        let sparse = projection.sparse().expect("only sparse projections have such weights");
        let targets = shared.layout.shapes[shared.plan.fields[projection.received].group].elements(slice);
        Self { shared, projection, sparse, starts: &shared.slice_starts[index], weights, slice, targets, rows: None }
    }

    pub fn with_rows(self, rows: Option<&'a [u32]>) -> Self {
        Self { rows, ..self }
    }

    #[inline(always)]
    fn places<T: Target>(&self, list: &[T], branch: usize) -> Range<usize> {
        let slices = self.shared.layout.slices;
        if !self.starts.is_empty() {
            let at = branch * slices + self.slice;
            return self.starts[at] as usize..self.starts[at + 1] as usize;
        }
        let all = self.sparse.branch(branch);
        let start = if self.slice == 0 { all.start } else { first_at(list, all.clone(), self.targets.start) };
        start..if self.slice + 1 == slices { all.end } else { first_at(list, start..all.end, self.targets.end) }
    }

    /// The targets and the weights of the slice's synapses of a branch. Unlike atomics, cells allow SIMD.
    ///
    /// # Safety
    /// While the cells live, no other thread may write these weights, nor read them if this one writes.
    #[inline(always)]
    unsafe fn row<'l, T: Target>(&self, list: &'l [T], branch: usize) -> (&'l [T], &[Cell<f32>]) {
        let (places, lanes) = (self.places(list, branch), self.weights.lanes);
        let (targets, words) = (&list[places.clone()], &self.weights.words[places.start * lanes..places.end * lanes]);
        debug_assert!(targets.iter().all(|target| self.targets.contains(&target.index())));
        // SAFETY: both types are an `UnsafeCell` of any 32 bits, and the caller rules out a race.
        (targets, unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), words.len()) })
    }

    /// `spikes` lists branches.
    ///
    /// # Safety
    /// No other thread may write the weights onto this slice's targets meanwhile.
    pub unsafe fn deliver(
        &self,
        spikes: &Spikes,
        fits_one_word: bool,
        scales: &[Vector],
        received: &mut [Vector],
        touched: &mut Touched,
    ) {
        let is_plain = self.shared.layout.lanes == 1 && !self.shared.plan.sources[self.projection.source].analog;
        dispatch!(self.shared.level, simd => with_targets!(&self.sparse.targets, list => {
            if is_plain && fits_one_word && self.are_few(spikes, received.len()) {
                self.deliver_few(list, spikes, scales[0], received, touched);
            } else {
                touched.mark_all();
                self.deliver_to(simd, list, spikes, fits_one_word, scales, received);
            }
        }));
    }

    /// Whether the spikes are likely to reach few of the slice's vectors of targets.
    fn are_few(&self, spikes: &Spikes, vectors: usize) -> bool {
        let mut left = (spikes.rows.len() < vectors).then_some(vectors * self.shared.layout.slices / 2);
        spikes.rows.iter().all(|branch| {
            left = left.and_then(|left| left.checked_sub(self.sparse.branch(*branch as usize).len()));
            left.is_some()
        })
    }

    /// Looks only at the vectors that this step's spikes reach, and those that the last ones did.
    #[inline(always)]
    fn deliver_few<T: Target>(
        &self,
        list: &[T],
        spikes: &Spikes,
        scales: Vector,
        received: &mut [Vector],
        touched: &mut Touched,
    ) {
        touched.erase(received);
        let mut mark = touched.marker(received.len());
        let sums: &mut [i32] = bytemuck::cast_slice_mut(received);
        self.each_synapse(list, spikes, 1, |at, _, count, weight| {
            sums[at] += rounded_one(weight, scales.real(0)) * count as i32;
            mark(at / WIDTH);
        });
        drop(mark);
        touched.vectors().for_each(|vector| to_weights(&mut received[vector], scales));
    }

    #[inline(always)]
    fn deliver_to<S: Simd, T: Target>(
        &self,
        simd: S,
        list: &[T],
        spikes: &Spikes,
        fits_one_word: bool,
        scales: &[Vector],
        received: &mut [Vector],
    ) {
        /// More branches would push the first ones out of the cache.
        const FETCHED: usize = 64;
        let fetched = if self.sparse.has_short_branches() { 0 } else { FETCHED };
        for places in spikes.rows.iter().take(fetched).map(|branch| self.places(list, *branch as usize)) {
            self.weights.words.get(places.clone()).into_iter().for_each(vector::prefetch);
            vector::prefetch(&list[places]);
        }
        if self.shared.plan.sources[self.projection.source].analog {
            received.fill(Vector::ZERO);
            let sums = vector::reals_mut(received);
            self.each_synapse(list, spikes, self.shared.layout.lanes, |at, _, x, weight| sums[at] += mul(x, weight));
        } else {
            sum_exactly(simd, &Arrivals(self, list, spikes), fits_one_word, scales, received);
        }
    }

    /// Calls `visit` with the word of the target, the lane, what arrives and the weight.
    #[inline(always)]
    fn each_synapse<T: Target>(
        &self,
        list: &[T],
        spikes: &Spikes,
        lanes: usize,
        mut visit: impl FnMut(usize, usize, f32, f32),
    ) {
        for (branch, values) in spikes.iter() {
            for place in self.places(list, branch) {
                let target = list[place].index() - self.targets.start;
                let first = self.rows.map_or(target, |rows| rows[target] as usize) * lanes;
                for lane in 0..lanes {
                    let x = f32::from_bits(values[lane & (spikes.lanes - 1)]);
                    visit(first + lane, lane, x, self.weights.real(place, lane));
                }
            }
        }
    }

    /// # Safety
    /// As for [`deliver`](Self::deliver).
    #[inline(always)]
    unsafe fn add_up<S: Simd, T: Target, N: Sum>(
        &self,
        simd: S,
        list: &[T],
        spikes: &Spikes,
        scales: &[f32],
        sums: &mut [N],
    ) {
        let add = |at: usize, lane: usize, x: f32, weight: f32| {
            sums[at] += N::from(rounded_one(weight, scales[lane])) * N::from(x as i32);
        };
        if self.shared.layout.lanes > 1 {
            return self.each_synapse(list, spikes, self.shared.layout.lanes, add);
        } else if self.rows.is_some() || self.sparse.has_short_branches() {
            return self.each_synapse(list, spikes, 1, add);
        }
        let (first, scale) = (self.targets.start, scales[0]);
        for (branch, values) in spikes.iter() {
            let count = N::from(f32::from_bits(values[0]) as i32);
            if self.weights.is_uniform() {
                let amount = N::from(rounded_one(f32::from_bits(self.weights.uniform), scale)) * count;
                let (fours, rest) = list[self.places(list, branch)].as_chunks::<4>();
                fours.iter().for_each(|four| four.iter().for_each(|target| sums[target.index() - first] += amount));
                rest.iter().for_each(|target| sums[target.index() - first] += amount);
                continue;
            }
            // SAFETY: this only reads, and no other thread writes.
            let (targets, weights) = unsafe { self.row(list, branch) };
            let ((targets, last_targets), (weights, last_weights)) =
                (targets.as_chunks::<WIDTH>(), weights.as_chunks::<WIDTH>());
            for (targets, weights) in targets.iter().zip(weights) {
                let weights = Vector::from_fn(|lane| weights[lane].get().to_bits());
                let amounts = rounded(simd, &weights, f32x16::splat(simd, scale)).to_array();
                for (target, amount) in targets.iter().zip(std::hint::black_box(&amounts)) {
                    sums[target.index() - first] += N::from(*amount) * count;
                }
            }
            for (target, weight) in last_targets.iter().zip(last_weights) {
                sums[target.index() - first] += N::from(rounded_one(weight.get(), scale)) * count;
            }
        }
    }

    /// Applies the whole rule to the synapses of some branches.
    ///
    /// # Safety
    /// No other thread may use the weights onto this slice's targets meanwhile.
    pub unsafe fn learn_branches(&self, factors: &Factors, branches: &[u32]) {
        dispatch!(self.shared.level, _simd => with_targets!(&self.sparse.targets, list => for branch in branches {
            // SAFETY: the row has only such weights.
            let (branch, row) = (*branch as usize, unsafe { self.row(list, *branch as usize) });
            match self.weights.lanes {
                1 => self.learn_branch(factors, branch, row, 0, 1),
                lanes => (0..lanes).for_each(|lane| self.learn_branch(factors, branch, row, lane, lanes)),
            }
        }));
    }

    /// The synapses go in blocks, so that the rule itself is SIMD, unless they are too few.
    #[inline(always)]
    fn learn_branch<T: Target>(
        &self,
        factors: &Factors,
        branch: usize,
        (targets, cells): (&[T], &[Cell<f32>]),
        lane: usize,
        lanes: usize,
    ) {
        const BLOCK: usize = 128;
        const SHORT_ROW: usize = 16;
        let (source, [up, down], bounds) = factors.words();
        let from = factors.rows.of(branch) * factors.source_lanes + (lane & (factors.source_lanes - 1));
        let (source, bounds, offset) =
            ([source[0][from], source[1][from]], [bounds[0][lane], bounds[1][lane]], self.targets.start);
        if targets.len() < SHORT_ROW {
            for (target, cells) in targets.iter().zip(cells.chunks_exact(lanes)) {
                let to = (target.index() - offset) * lanes + lane;
                let updated =
                    Factors::updated::<true>(factors.is_soft, cells[lane].get(), source, [up[to], down[to]], bounds);
                cells[lane].set(f32::from_bits(updated));
            }
            return;
        }
        let (mut ups, mut downs, down) = ([0.0; BLOCK], [0.0; BLOCK], &down[..up.len()]);
        for (targets, cells) in targets.chunks(BLOCK).zip(cells.chunks(BLOCK * lanes)) {
            for (target, (own_up, own_down)) in targets.iter().zip(ups.iter_mut().zip(&mut downs)) {
                let to = (target.index() - offset) * lanes + lane;
                (*own_up, *own_down) = (up[to], down[to]);
            }
            for (cells, (up, down)) in cells[..targets.len() * lanes].chunks_exact(lanes).zip(ups.iter().zip(&downs)) {
                let updated =
                    Factors::updated::<true>(factors.is_soft, cells[lane].get(), source, [*up, *down], bounds);
                cells[lane].set(f32::from_bits(updated));
            }
        }
    }

    /// Calls `visit` with the place and the target of each of the slice's synapses of a branch.
    #[inline(always)]
    pub fn each_from(&self, branch: usize, mut visit: impl FnMut(usize, usize)) {
        with_targets!(&self.sparse.targets, list => for place in self.places(list, branch) {
            visit(place, list[place].index());
        });
    }

    /// Calls `visit` with the branch and the place of each synapse onto a target. Each lies in a cache line of its
    /// own, so `prefetch` gets its place well before.
    #[inline(always)]
    fn each_onto(&self, target: usize, prefetch: impl Fn(usize), mut visit: impl FnMut(usize, usize)) {
        const AHEAD: usize = 64;
        let column = self.sparse.columns().of(target);
        let (first, later) = column.split_at(AHEAD.min(column.len()));
        vector::prefetch(column);
        first.iter().for_each(|[_, place]| prefetch(*place as usize));
        for (at, (&[branch, place], &[_, ahead])) in column.iter().zip(later).enumerate() {
            prefetch_index(column, at + 4 * AHEAD);
            prefetch(ahead as usize);
            visit(branch as usize, place as usize);
        }
        column[later.len()..].iter().for_each(|&[branch, place]| visit(branch as usize, place as usize));
    }

    /// Adds the `up` product to the synapses onto the targets that fired.
    pub fn potentiate(&self, factors: &Factors, fired: &[u32]) {
        dispatch!(self.shared.level, _simd => for neuron in fired.iter().map(|neuron| *neuron as usize) {
            match (self.weights.lanes, factors.is_soft) {
                (1, false) => self.potentiate_column(factors, false, neuron, 0, [1, 1]),
                (lanes, is_soft) => for lane in 0..lanes {
                    self.potentiate_column(factors, is_soft, neuron, lane, [factors.source_lanes, lanes]);
                },
            }
        });
    }

    #[inline(always)]
    fn potentiate_column(&self, factors: &Factors, is_soft: bool, neuron: usize, lane: usize, lanes: [usize; 2]) {
        let (([source, _], [target, _], bounds), [source_lanes, lanes]) = (factors.words(), lanes);
        let (target, bounds) = (target[(neuron - self.targets.start) * lanes + lane], bounds.map(|bound| bound[lane]));
        if target == 0.0 {
            return;
        }
        let words = self.weights.words();
        self.each_onto(
            neuron,
            |place| prefetch_index(words, place * lanes + lane),
            #[inline(always)]
            |branch, place| {
                let up = mul(source[factors.rows.of(branch) * source_lanes + (lane & (source_lanes - 1))], target);
                let word = &words[place * lanes + lane];
                word.store(potentiated(is_soft, f32::from_bits(word.load(Relaxed)), up, bounds), Relaxed);
            },
        );
    }

    /// Each word of the slice's targets, with its lane and the synapses onto it.
    fn columns(&self) -> impl Iterator<Item = (usize, usize, &[[u32; 2]])> {
        let (columns, lanes) = (self.sparse.columns(), self.weights.lanes);
        (0..self.targets.len() * lanes).map(move |at| (at, at % lanes, columns.of(self.targets.start + at / lanes)))
    }

    pub fn measure(&self, squares: bool, sums: &mut [Vector]) {
        for (at, lane, column) in self.columns() {
            let term = |[_, place]: &[u32; 2]| match (squares, self.weights.real(*place as usize, lane)) {
                (false, weight) => weight.abs(),
                (true, weight) => mul(weight, weight),
            };
            let blocks = column.chunks(NORM_BLOCK).map(|block| block.iter().fold(0.0, |sum, entry| sum + term(entry)));
            vector::reals_mut(sums)[at] = blocks.fold(0.0, |sum, block| sum + block);
        }
    }

    pub fn rescale(&self, factors: &[Vector], bounds: [&[Vector]; 2]) {
        for (at, lane, column) in self.columns() {
            let (factor, [low, high]) = (vector::reals(factors)[at], bounds.map(|bound| vector::words(bound)[lane]));
            for place in column.iter().map(|[_, place]| *place as usize) {
                self.weights.set(place, lane, clamp(mul(self.weights.real(place, lane), factor), low, high));
            }
        }
    }
}
