//! Changes a slice's weights: the rule's outer products, and normalisation.

use fearless_simd::{Simd, dispatch};

use super::Shared;
use super::backlog::Backlog;
use super::matrix::Matrix;
use super::program::Program;
use super::spikes::Spikes;
use super::vector::{self, Vector, WIDTH};
use crate::equations::{Op, mul};
use crate::ir::{NORM_BLOCK, Norm, Normalization, Projection, Rule};

/// A slice's weights of one projection.
pub struct Synapses {
    pub matrix: Matrix,
    /// Present where lanes hold neurons, since a column is then spread over the whole matrix.
    pub backlog: Option<Backlog>,
}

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
    source: [&'a [Vector]; 2],
    /// 1 where all trials of the pack share the source's factors.
    pub source_lanes: usize,
    target: [&'a [Vector]; 2],
    bounds: [&'a [Vector]; 2],
    pub is_soft: bool,
}

impl Synapses {
    /// Applies all the potentiation that is still owed.
    pub fn settle(&mut self, shared: &Shared) {
        if let Some(backlog) = &mut self.backlog {
            backlog.settle(shared.level, &mut self.matrix);
        }
    }

    /// Applies what is owed to some rows.
    pub fn replay(&mut self, shared: &Shared, rows: &[u32]) {
        if let Some(backlog) = &mut self.backlog {
            backlog.replay(shared.level, &mut self.matrix, rows.iter().map(|row| *row as usize));
        }
    }

    /// Runs after the rule's tapes. `fired` lists the slice's targets that fired in this step.
    pub fn learn(
        &mut self,
        shared: &Shared,
        (projection, rule): (&Projection, &Rule),
        arena: &[Vector],
        arrived: &Spikes,
        fired: &Spikes,
    ) {
        let factors = Factors::new(shared, rule, arena);
        let depressed = if rule.acts_on_arrival { &arrived.rows[..] } else { &[] };
        let (matrix, depressed_rows) = (&mut self.matrix, depressed.iter().map(|row| *row as usize));
        if !projection.is_dense() {
            dispatch!(shared.level, simd => factors.one_to_one(simd, matrix, arrived, fired));
        } else if fired.is_empty() {
            dispatch!(shared.level, simd => factors.rows::<_, false>(simd, matrix, depressed_rows));
        } else if let Some(backlog) = &mut self.backlog {
            dispatch!(shared.level, simd => factors.rows::<_, true>(simd, matrix, depressed_rows));
            let bounds = factors.bounds.map(|bound| bound[0].0[0]);
            backlog.push(shared.level, matrix, [factors.source[0], factors.target[0]], bounds, fired, depressed);
        } else {
            let lanes = factors.source_lanes;
            let acts = |&row: &usize| {
                factors.source.iter().any(|f| vector::any_set(&vector::words(f)[row * lanes..][..lanes]))
            };
            let rows = (0..projection.sources).filter(acts);
            dispatch!(shared.level, simd => factors.rows::<_, true>(simd, matrix, rows));
        }
    }

    pub fn normalise(
        &mut self,
        shared: &Shared,
        rule: &Rule,
        (normalization, program): (&Normalization, &Program),
        arena: &mut [Vector],
    ) {
        let (layout, norm) = (&shared.layout, normalization.norm);
        let is_chosen = |&column: &usize| {
            normalization.only_where.is_none_or(|field| vector::any_set(&arena[layout.range(field)][column].0))
        };
        let columns: Vec<usize> = (0..self.matrix.width).filter(is_chosen).collect();
        self.settle(shared);
        let matrix = &mut self.matrix;
        let sums = &mut arena[layout.range(normalization.sum)];
        dispatch!(shared.level, simd => measure(simd, matrix, norm, &columns, sums));
        program.run(shared.level, arena);
        let [factors, low, high] = [normalization.factor, rule.low, rule.high].map(|field| &arena[layout.range(field)]);
        dispatch!(shared.level, simd => rescale(simd, matrix, &columns, factors, [low, high]));
    }
}

impl<'a> Factors<'a> {
    #[inline(always)]
    pub fn new(shared: &Shared, rule: &Rule, arena: &'a [Vector]) -> Self {
        let field = |field| &arena[shared.layout.range(field)];
        Self {
            source: [field(rule.source.up), field(rule.source.down)],
            source_lanes: shared.layout.shapes[rule.source.kernel.group].lanes,
            target: [field(rule.target.up), field(rule.target.down)],
            bounds: [field(rule.low), field(rule.high)],
            is_soft: rule.is_soft,
        }
    }

    /// Those of the sources, those of the targets, and the bounds.
    #[inline(always)]
    pub fn words(&self) -> (Pair<'a, f32>, Pair<'a, f32>, Pair<'a, u32>) {
        (self.source.map(vector::reals), self.target.map(vector::reals), self.bounds.map(vector::words))
    }

    /// The rule for one synapse. Without `FIRED`, no target fired and `up` is zero.
    #[inline(always)]
    pub fn change<const FIRED: bool>(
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
    fn rows<S: Simd, const FIRED: bool>(&self, _: S, matrix: &mut Matrix, rows: impl Iterator<Item = usize>) {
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
    fn one_to_one<S: Simd>(&self, _: S, matrix: &mut Matrix, arrived: &Spikes, fired: &Spikes) {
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

#[inline(always)]
fn measure<S: Simd>(_: S, matrix: &Matrix, norm: Norm, columns: &[usize], sums: &mut [Vector]) {
    sums.fill(Vector::ZERO);
    for first in (0..matrix.rows).step_by(NORM_BLOCK) {
        for &column in columns {
            let mut block = [0f32; WIDTH];
            for row in first..matrix.rows.min(first + NORM_BLOCK) {
                let weights = matrix.tile::<1>(row, column)[0];
                let terms = match norm {
                    Norm::L1 => Vector::from_fn(|lane| weights.real(lane).abs().to_bits()),
                    Norm::L2 => Vector::from_fn(|lane| mul(weights.real(lane), weights.real(lane)).to_bits()),
                };
                for (lane, sum) in block.iter_mut().enumerate() {
                    *sum += terms.real(lane);
                }
            }
            let before = sums[column];
            sums[column] = Vector::from_fn(|lane| (before.real(lane) + block[lane]).to_bits());
        }
    }
}

#[inline(always)]
fn rescale<S: Simd>(_: S, matrix: &mut Matrix, columns: &[usize], factors: &[Vector], [low, high]: [&[Vector]; 2]) {
    for row in 0..matrix.rows {
        let weights = matrix.row_mut(row);
        for &column in columns {
            let lanes = column & (low.len() - 1);
            let (old, factor, low, high) = (weights[column], factors[column], low[lanes], high[lanes]);
            weights[column] =
                Vector::from_fn(|lane| clamp(mul(old.real(lane), factor.real(lane)), low.0[lane], high.0[lane]));
        }
        matrix.cut_self(row);
    }
}
