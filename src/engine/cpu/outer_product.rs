//! The fast path of learning: takes the factors of two outer products, and changes rows of weights by them.

use fearless_simd::Simd;

use super::history::BranchRows;
use super::matrix::Matrix;
use super::shared::Shared;
use super::spikes::Spikes;
use super::vector::{self, Vector};
use crate::equations::{Op, mul};
use crate::ir::{FieldId, OuterProduct};

#[inline(always)]
pub fn clamp(weight: f32, low: u32, high: u32) -> u32 {
    Op::Min.apply(Op::Max.apply(weight.to_bits(), low, 0), high, 0)
}

/// A weight after a step in which the `down` product is zero.
#[inline(always)]
pub fn potentiated(is_soft: bool, weight: f32, up: f32, [low, high]: [u32; 2]) -> u32 {
    clamp(weight + if is_soft { mul(up, f32::from_bits(high) - weight) } else { up }, low, high)
}

/// `up` and `down`, or the lower and the upper bound.
type Pair<'a, T> = [&'a [T]; 2];

/// One step's factors and bounds.
pub struct Factors<'a> {
    pub source: [&'a [Vector]; 2],
    /// 1 where all trials of the pack share the source's factors.
    pub source_lanes: usize,
    /// Where each branch has them.
    pub rows: BranchRows<'a>,
    pub target: [&'a [Vector]; 2],
    pub bounds: [&'a [Vector]; 2],
    pub is_soft: bool,
}

impl<'a> Factors<'a> {
    #[inline(always)]
    pub fn new(shared: &Shared, product: &OuterProduct, rows: BranchRows<'a>, arena: &'a [Vector]) -> Self {
        let fields =
            |[first, second]: [FieldId; 2]| [&arena[shared.layout.range(first)], &arena[shared.layout.range(second)]];
        Self {
            source: fields(product.source),
            source_lanes: shared.lanes_of(product.source[0]),
            rows,
            target: fields(product.target),
            bounds: fields(product.bounds),
            is_soft: product.is_soft,
        }
    }

    /// Those of the sources, those of the targets, and the bounds.
    #[inline(always)]
    pub fn words(&self) -> (Pair<'a, f32>, Pair<'a, f32>, Pair<'a, u32>) {
        (self.source.map(vector::reals), self.target.map(vector::reals), self.bounds.map(vector::words))
    }

    /// The rule for one synapse. Without `FIRED`, no target fired and `up` is zero.
    #[inline(always)]
    fn change<const FIRED: bool>(
        is_soft: bool,
        weight: f32,
        source: [f32; 2],
        target: [f32; 2],
        bounds: [u32; 2],
    ) -> f32 {
        let (up, down) = (if FIRED { mul(source[0], target[0]) } else { 0.0 }, mul(source[1], target[1]));
        let (low, high) = (f32::from_bits(bounds[0]), f32::from_bits(bounds[1]));
        if is_soft { mul(up, high - weight) - mul(down, weight - low) } else { up - down }
    }

    #[inline(always)]
    pub fn updated<const FIRED: bool>(
        is_soft: bool,
        weight: f32,
        source: [f32; 2],
        target: [f32; 2],
        bounds: [u32; 2],
    ) -> u32 {
        clamp(weight + Self::change::<FIRED>(is_soft, weight, source, target, bounds), bounds[0], bounds[1])
    }

    #[inline(always)]
    fn update<const FIRED: bool, const SOFT: bool>(
        weights: &mut Vector,
        source: [Vector; 2],
        target: [Vector; 2],
        bounds: [Vector; 2],
    ) {
        let old = *weights;
        *weights = Vector::from_fn(
            #[inline(always)]
            |lane| {
                let (source, target) =
                    ([source[0].real(lane), source[1].real(lane)], [target[0].real(lane), target[1].real(lane)]);
                Self::updated::<FIRED>(SOFT, old.real(lane), source, target, [bounds[0].0[lane], bounds[1].0[lane]])
            },
        );
    }

    #[inline(always)]
    pub fn rows<S: Simd, const FIRED: bool>(&self, _: S, matrix: &mut Matrix, rows: impl Iterator<Item = usize>) {
        if self.is_soft {
            self.each_row::<FIRED, true>(matrix, rows)
        } else {
            self.each_row::<FIRED, false>(matrix, rows)
        }
    }

    #[inline(always)]
    fn each_row<const FIRED: bool, const SOFT: bool>(&self, matrix: &mut Matrix, rows: impl Iterator<Item = usize>) {
        let ([up, down], [low, high]) = (self.source, self.bounds);
        let period = low.len();
        for row in rows {
            let targets = matrix.row_mut(row).iter_mut().zip(self.target[0].iter().zip(self.target[1]));
            if self.source_lanes == 1 {
                let source = [Vector::splat(vector::words(up)[row]), Vector::splat(vector::words(down)[row])];
                for (k, (weights, (target_up, target_down))) in targets.enumerate() {
                    let lanes = k & (period - 1);
                    Self::update::<FIRED, SOFT>(weights, source, [*target_up, *target_down], [low[lanes], high[lanes]]);
                }
            } else {
                for (k, (weights, (target_up, target_down))) in targets.enumerate() {
                    let lanes = k & (period - 1);
                    let source = [up[row * period + lanes], down[row * period + lanes]];
                    Self::update::<FIRED, SOFT>(weights, source, [*target_up, *target_down], [low[lanes], high[lanes]]);
                }
            }
            matrix.cut_self(row);
        }
    }

    #[inline(always)]
    pub fn one_to_one<S: Simd>(&self, _: S, matrix: &mut Matrix, arrived: &Spikes, fired: &Spikes) {
        let (first, lanes) = (matrix.targets.start, matrix.lanes);
        let arrived = &arrived.rows[arrived.within(&matrix.targets)];
        let only_fired = fired.rows.iter().filter(|row| arrived.binary_search(row).is_err());
        let weights = vector::words_mut(matrix.row_mut(0));
        let (source, target, bounds) = self.words();
        for row in arrived.iter().chain(only_fired).map(|row| *row as usize) {
            for (lane, (low, high)) in bounds[0].iter().zip(bounds[1]).take(lanes).enumerate() {
                let (from, to) =
                    (row * self.source_lanes + (lane & (self.source_lanes - 1)), (row - first) * lanes + lane);
                let (source, target) = ([source[0][from], source[1][from]], [target[0][to], target[1][to]]);
                weights[to] =
                    Self::updated::<true>(self.is_soft, f32::from_bits(weights[to]), source, target, [*low, *high]);
            }
        }
    }
}
