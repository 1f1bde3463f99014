//! A slice's matrix of weights, and what changes it in whole vectors: outer products, and normalisation.

use fearless_simd::{Simd, dispatch};

use super::deferred::DeferredPotentiation;
use super::matrix::Matrix;
use super::outer_product::{Factors, clamp};
use super::shared::Shared;
use super::spikes::Spikes;
use super::tapes::Program;
use super::vector::{self, Vector, WIDTH};
use crate::equations::mul;
use crate::ir::{NORM_BLOCK, Projection, Scaling};

/// A slice's weights of one projection.
pub struct DenseWeights {
    pub matrix: Matrix,
    /// Present where lanes hold neurons, since a column is then spread over the whole matrix.
    pub deferred: Option<DeferredPotentiation>,
}

impl DenseWeights {
    /// Applies all the potentiation that is still owed.
    pub fn settle(&mut self, shared: &Shared) {
        if let Some(deferred) = &mut self.deferred {
            deferred.settle(shared.level, &mut self.matrix);
        }
    }

    /// Applies what is owed to some rows.
    pub fn replay(&mut self, shared: &Shared, rows: &[u32]) {
        if let Some(deferred) = &mut self.deferred {
            deferred.replay(shared.level, &mut self.matrix, rows.iter().map(|row| *row as usize));
        }
    }

    /// `fired` lists the slice's targets that fired in this step.
    pub fn learn(
        &mut self,
        shared: &Shared,
        projection: &Projection,
        factors: &Factors,
        acts_on_arrival: bool,
        arrived: &Spikes,
        fired: &Spikes,
    ) {
        let depressed = if acts_on_arrival { &arrived.rows[..] } else { &[] };
        let (matrix, depressed_rows) = (&mut self.matrix, depressed.iter().map(|row| *row as usize));
        if !projection.is_dense() {
            dispatch!(shared.level, simd => factors.one_to_one(simd, matrix, arrived, fired));
        } else if fired.is_empty() {
            dispatch!(shared.level, simd => factors.rows::<_, false>(simd, matrix, depressed_rows));
        } else if let Some(deferred) = &mut self.deferred {
            dispatch!(shared.level, simd => factors.rows::<_, true>(simd, matrix, depressed_rows));
            let bounds = factors.bounds.map(|bound| bound[0].0[0]);
            deferred.push(shared.level, matrix, [factors.source[0], factors.target[0]], bounds, fired, depressed);
        } else {
            let lanes = factors.source_lanes;
            let acts = |&row: &usize| {
                factors.source.iter().any(|f| vector::any_set(&vector::words(f)[row * lanes..][..lanes]))
            };
            let rows = (0..projection.sources).filter(acts);
            dispatch!(shared.level, simd => factors.rows::<_, true>(simd, matrix, rows));
        }
    }

    pub fn normalise(&mut self, shared: &Shared, scaling: &Scaling, program: &Program, arena: &mut [Vector]) {
        let (layout, squares) = (&shared.layout, scaling.squares);
        let is_chosen = |&column: &usize| {
            scaling.only_where.is_none_or(|field| vector::any_set(&arena[layout.range(field)][column].0))
        };
        let columns: Vec<usize> = (0..self.matrix.width).filter(is_chosen).collect();
        self.settle(shared);
        let matrix = &mut self.matrix;
        let sums = &mut arena[layout.range(scaling.sum)];
        dispatch!(shared.level, simd => measure(simd, matrix, squares, &columns, sums));
        program.run(arena);
        let [factors, low, high] =
            [scaling.factor, scaling.bounds[0], scaling.bounds[1]].map(|field| &arena[layout.range(field)]);
        dispatch!(shared.level, simd => rescale(simd, matrix, &columns, factors, [low, high]));
    }
}

#[inline(always)]
fn measure<S: Simd>(_: S, matrix: &Matrix, squares: bool, columns: &[usize], sums: &mut [Vector]) {
    sums.fill(Vector::ZERO);
    for first in (0..matrix.rows).step_by(NORM_BLOCK) {
        for &column in columns {
            let mut block = [0f32; WIDTH];
            for row in first..matrix.rows.min(first + NORM_BLOCK) {
                let weights = matrix.tile::<1>(row, column)[0];
                let terms = match squares {
                    false => Vector::from_fn(|lane| weights.real(lane).abs().to_bits()),
                    true => Vector::from_fn(|lane| mul(weights.real(lane), weights.real(lane)).to_bits()),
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
