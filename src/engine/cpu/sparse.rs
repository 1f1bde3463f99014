//! Delivery and learning over sparse wiring. A slice touches only the synapses onto its own targets.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::{Simd, dispatch};

use super::Shared;
use super::layout::Shape;
use super::learning::{Factors, clamp, potentiated};
use super::pending::Pending;
use super::spikes::Spikes;
use super::sums::{Sum, Summation, rounded, sum_exactly};
use super::vector::{self, Vector};
use crate::equations::mul;
use crate::model::Norm;
use crate::plan::{NORM_BLOCK, Projection, Sparse, Target, with_targets};

/// A projection's weights in the order of its wiring, each with a word for every lane.
/// Slices change different synapses side by side, which is all that the atomics are for.
pub struct Strengths {
    /// Empty while every synapse has the weight `uniform`.
    words: Vec<AtomicU32>,
    uniform: u32,
    lanes: usize,
}

impl Strengths {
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

    /// Changes a weight where there is one lane.
    #[inline(always)]
    pub fn update(&self, place: usize, change: impl FnOnce(f32) -> u32) {
        let cell = &self.words[place];
        cell.store(change(f32::from_bits(cell.load(Relaxed))), Relaxed);
    }

    /// Takes the weights from `first` on out of `rows`, which have `lanes` words each.
    pub fn copy_from(&self, first: usize, rows: &[u32], lanes: usize) {
        let cells = self.words.get(first * self.lanes..).unwrap_or_default();
        cells.iter().zip(rows.iter().step_by(lanes / self.lanes)).for_each(|(cell, word)| cell.store(*word, Relaxed));
    }

    pub fn write(&mut self, lanes: Range<usize>, weights: &[u32]) {
        if self.is_uniform() {
            *self = Self::zeros(weights.len(), self.lanes);
        }
        for lane in lanes.start..lanes.end.min(self.lanes) {
            weights.iter().enumerate().for_each(|(place, weight)| self.set(place, lane, *weight));
        }
    }
}

/// Where each slice's part of each branch starts. Short branches are searched instead, to save its memory.
pub fn slice_starts(sparse: &Sparse, shape: Shape, slices: usize) -> Vec<u32> {
    if slices == 1 || 8 * slices * sparse.branches() > sparse.len() {
        return Vec::new();
    }
    sparse.part_starts(slices, |slice| shape.elements(slice).start)
}

#[inline(always)]
fn first_at<T: Target>(list: &[T], branch: Range<usize>, target: usize) -> usize {
    branch.start + list[branch].partition_point(|other| other.index() < target)
}

/// One slice's view of a sparse projection.
pub struct Part<'a> {
    shared: &'a Shared,
    projection: &'a Projection,
    sparse: &'a Sparse,
    starts: &'a [u32],
    weights: &'a Strengths,
    slice: usize,
    targets: Range<usize>,
}

/// The spikes that reach a part, with its list of targets.
struct Arrivals<'a, T>(&'a Part<'a>, &'a [T], &'a Spikes);

impl<T: Target> Summation for Arrivals<'_, T> {
    #[inline(always)]
    fn add_up<N: Sum>(&self, scales: &[f32], sums: &mut [N]) {
        self.0.add_up(self.1, self.2, scales, sums);
    }
}

impl<'a> Part<'a> {
    pub fn new(shared: &'a Shared, index: usize, weights: &'a Strengths, slice: usize) -> Self {
        let projection = &shared.plan.projections[index];
        let sparse = projection.sparse().expect("only sparse projections have strengths");
        let targets = shared.layout.shapes[shared.plan.fields[projection.received].group].elements(slice);
        Self { shared, projection, sparse, starts: &shared.slice_starts[index], weights, slice, targets }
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

    /// `spikes` lists branches.
    pub fn deliver(
        &self,
        pending: Option<&mut Pending>,
        spikes: &Spikes,
        fits_one_word: bool,
        scales: &[Vector],
        received: &mut [Vector],
    ) {
        if let Some(pending) = pending {
            dispatch!(self.shared.level, _simd => for branch in &spikes.rows {
                pending.apply(self.weights, *branch as usize);
            });
        }
        dispatch!(self.shared.level, simd => with_targets!(&self.sparse.targets, list => {
            self.deliver_to(simd, list, spikes, fits_one_word, scales, received)
        }));
    }

    #[inline(always)]
    fn deliver_to<S: Simd, T: Target>(
        &self,
        _: S,
        list: &[T],
        spikes: &Spikes,
        fits_one_word: bool,
        scales: &[Vector],
        received: &mut [Vector],
    ) {
        if self.shared.plan.sources[self.projection.source].analog {
            received.fill(Vector::ZERO);
            let sums = vector::reals_mut(received);
            self.each_synapse(list, spikes, |at, _, x, weight| sums[at] += mul(x, weight));
        } else {
            sum_exactly(&Arrivals(self, list, spikes), fits_one_word, scales, received);
        }
    }

    /// Calls `visit` with the word of the target, the lane, what arrives and the weight.
    #[inline(always)]
    fn each_synapse<T: Target>(&self, list: &[T], spikes: &Spikes, mut visit: impl FnMut(usize, usize, f32, f32)) {
        let lanes = self.shared.layout.lanes;
        for (branch, values) in spikes.iter() {
            for place in self.places(list, branch) {
                let first = (list[place].index() - self.targets.start) * lanes;
                for lane in 0..lanes {
                    let x = f32::from_bits(values[lane & (spikes.lanes - 1)]);
                    visit(first + lane, lane, x, self.weights.real(place, lane));
                }
            }
        }
    }

    #[inline(always)]
    fn add_up<T: Target, N: Sum>(&self, list: &[T], spikes: &Spikes, scales: &[f32], sums: &mut [N]) {
        if self.shared.layout.lanes > 1 {
            return self.each_synapse(list, spikes, |at, lane, x, weight| {
                sums[at] += N::from(rounded(weight, scales[lane])) * N::from(x as i32);
            });
        }
        let (first, scale) = (self.targets.start, scales[0]);
        for (branch, values) in spikes.iter() {
            let (places, count) = (self.places(list, branch), N::from(f32::from_bits(values[0]) as i32));
            if self.weights.is_uniform() {
                let amount = N::from(rounded(f32::from_bits(self.weights.uniform), scale)) * count;
                list[places].iter().for_each(|target| sums[target.index() - first] += amount);
                continue;
            }
            for (target, weight) in list[places.clone()].iter().zip(&self.weights.words[places]) {
                sums[target.index() - first] += N::from(rounded(f32::from_bits(weight.load(Relaxed)), scale)) * count;
            }
        }
    }

    /// Applies the whole rule to the synapses of some branches.
    pub fn learn_branches(&self, factors: &Factors, branches: &[u32]) {
        dispatch!(self.shared.level, _simd => with_targets!(&self.sparse.targets, list => for branch in branches {
            let (branch, places) = (*branch as usize, self.places(list, *branch as usize));
            match self.weights.lanes {
                1 => self.learn_branch(factors, branch, &list[places.clone()], places.start, 0, 1),
                lanes => (0..lanes).for_each(|lane| self.learn_branch(factors, branch, &list[places.clone()], places.start, lane, lanes)),
            }
        }));
    }

    /// The synapses onto `targets` start at the place `first`. They go in blocks, so that the rule itself is SIMD.
    #[inline(always)]
    fn learn_branch<T: Target>(
        &self,
        factors: &Factors,
        branch: usize,
        targets: &[T],
        first: usize,
        lane: usize,
        lanes: usize,
    ) {
        const BLOCK: usize = 64;
        let (source, [up, down], bounds) = factors.words();
        let from = branch * factors.source_lanes + (lane & (factors.source_lanes - 1));
        let (source, bounds, offset) =
            ([source[0][from], source[1][from]], [bounds[0][lane], bounds[1][lane]], self.targets.start);
        let (mut weights, mut ups, mut downs, down) = ([0.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK], &down[..up.len()]);
        for (targets, cells) in targets.chunks(BLOCK).zip(self.weights.words[first * lanes..].chunks(BLOCK * lanes)) {
            let cells = &cells[..targets.len() * lanes];
            for (k, (target, cells)) in targets.iter().zip(cells.chunks_exact(lanes)).enumerate().take(BLOCK) {
                let to = (target.index() - offset) * lanes + lane;
                (weights[k], ups[k], downs[k]) = (f32::from_bits(cells[lane].load(Relaxed)), up[to], down[to]);
            }
            let mut updated = [0; BLOCK];
            for k in 0..BLOCK {
                updated[k] = Factors::updated::<true>(factors.is_soft, weights[k], source, [ups[k], downs[k]], bounds);
            }
            cells.chunks_exact(lanes).zip(updated).for_each(|(cells, weight)| cells[lane].store(weight, Relaxed));
        }
    }

    /// Adds the `up` product to the synapses onto the targets that fired, at once or through `pending`.
    pub fn potentiate(&self, factors: &Factors, fired: &[u32], mut pending: Option<&mut Pending>) {
        let ([source, _], [target, _], bounds) = factors.words();
        let (columns, lanes) = (self.sparse.columns(), self.weights.lanes);
        dispatch!(self.shared.level, _simd => for (neuron, lane) in fired.iter().flat_map(|neuron| (0..lanes).map(|lane| (*neuron as usize, lane))) {
            let (target, bounds) = (target[(neuron - self.targets.start) * lanes + lane], bounds.map(|bound| bound[lane]));
            let column = if target == 0.0 { &[] } else { columns.of(neuron) };
            if let Some(pending) = &mut pending {
                pending.bounds = bounds;
                pending.push(self.weights, column, |branch| mul(source[branch], target));
                continue;
            }
            for &[branch, place] in column {
                let up = mul(source[branch as usize * factors.source_lanes + (lane & (factors.source_lanes - 1))], target);
                let cell = self.weights.cell(place as usize, lane);
                cell.store(potentiated(factors.is_soft, f32::from_bits(cell.load(Relaxed)), up, bounds), Relaxed);
            }
        });
    }

    /// Each word of the slice's targets, with its lane and the synapses onto it.
    fn columns(&self) -> impl Iterator<Item = (usize, usize, &[[u32; 2]])> {
        let (columns, lanes) = (self.sparse.columns(), self.weights.lanes);
        (0..self.targets.len() * lanes).map(move |at| (at, at % lanes, columns.of(self.targets.start + at / lanes)))
    }

    pub fn measure(&self, norm: Norm, sums: &mut [Vector]) {
        for (at, lane, column) in self.columns() {
            let term = |[_, place]: &[u32; 2]| match (norm, self.weights.real(*place as usize, lane)) {
                (Norm::L1, weight) => weight.abs(),
                (Norm::L2, weight) => mul(weight, weight),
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
