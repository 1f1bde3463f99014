//! Sums what arrives at each target of a slice, through a matrix of weights.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, i32x16};

use super::matrix::Matrix;
use super::shared::Shared;
use super::spikes::Spikes;
use super::sums::{quantum, rounded};
use super::vector::{self, Vector, WIDTH};
use crate::equations::mul;
use crate::ir::{Projection, sum_to_f32};

/// Vectors of targets whose sums stay in registers while the rows go by.
const TILE: usize = 4;

pub fn deliver(
    shared: &Shared,
    projection: &Projection,
    (spikes, fits_one_word): (&Spikes, bool),
    weights: &Matrix,
    scales: &[Vector],
    received: &mut [Vector],
) {
    let delivery = Delivery { spikes, weights, scales };
    let analog = shared.plan.sources[projection.source].analog;
    dispatch!(shared.level, simd => match (projection.is_dense(), analog) {
        (false, _) => delivery.one_to_one(analog, received),
        (true, true) => delivery.analog(simd, received),
        (true, false) if fits_one_word && spikes.lanes == 1 => delivery.narrow::<_, true>(simd, received),
        (true, false) if fits_one_word => delivery.narrow::<_, false>(simd, received),
        (true, false) => delivery.wide(simd, received),
    });
}

/// One to one, from a word for each channel.
pub fn deliver_dense(
    shared: &Shared,
    analog: bool,
    sent: &[Vector],
    weights: &Matrix,
    scales: &[Vector],
    received: &mut [Vector],
) {
    dispatch!(shared.level, _simd => for (vector, ((received, x), weights)) in received.iter_mut().zip(sent).zip(weights.row(0)).enumerate() {
        let (x, weights, scales) = (*x, *weights, scales[vector & (scales.len() - 1)]);
        *received = Vector::from_fn(#[inline(always)] |lane| one_synapse(analog, x.real(lane), weights.real(lane), scales.real(lane)).to_bits());
    });
}

#[inline(always)]
fn one_synapse(analog: bool, x: f32, weight: f32, scale: f32) -> f32 {
    // One product of two whole numbers rounds as their exact sum would.
    if analog { mul(x, weight) } else { mul((weight * scale).round_ties_even() * x, quantum(scale)) }
}

/// The values that one source sent to a vector of targets.
#[inline(always)]
pub fn sent_to<S: Simd>(simd: S, values: &[u32], vector: usize) -> f32x16<S> {
    match values {
        [shared] => f32x16::splat(simd, f32::from_bits(*shared)),
        _ => f32x16::from_slice(simd, bytemuck::cast_slice(&values[(vector * WIDTH) & (values.len() - 1)..][..WIDTH])),
    }
}

struct Delivery<'a> {
    spikes: &'a Spikes,
    weights: &'a Matrix,
    /// Repeats along a row.
    scales: &'a [Vector],
}

impl Delivery<'_> {
    #[inline(always)]
    fn scale(&self, vector: usize) -> &Vector {
        &self.scales[vector & (self.scales.len() - 1)]
    }

    #[inline(always)]
    fn finish(&self, vector: usize, sum: impl Fn(usize) -> f32) -> Vector {
        let scale = self.scale(vector);
        Vector::from_fn(|lane| mul(sum(lane), quantum(scale.real(lane))).to_bits())
    }

    #[inline(always)]
    fn narrow<S: Simd, const SHARED: bool>(&self, simd: S, received: &mut [Vector]) {
        let tiled = received.len() / TILE * TILE;
        for first in (0..tiled).step_by(TILE) {
            self.narrow_tile::<S, SHARED, TILE>(simd, first, received);
        }
        for first in tiled..received.len() {
            self.narrow_tile::<S, SHARED, 1>(simd, first, received);
        }
    }

    #[inline(always)]
    fn narrow_tile<S: Simd, const SHARED: bool, const N: usize>(&self, simd: S, first: usize, received: &mut [Vector]) {
        let mut scales = [f32x16::splat(simd, 0.0); N];
        for (k, scale) in scales.iter_mut().enumerate() {
            *scale = self.scale(first + k).reals(simd);
        }
        let mut sums = [i32x16::splat(simd, 0); N];
        let lanes = if SHARED { 1 } else { self.spikes.lanes };
        for (&row, values) in self.spikes.rows.iter().zip(self.spikes.values.chunks_exact(lanes)) {
            let weights = self.weights.tile::<N>(row as usize, first);
            for k in 0..N {
                let counts: i32x16<S> = sent_to(simd, values, first + k).to_int();
                sums[k] += rounded(simd, &weights[k], scales[k]) * counts;
            }
        }
        for (k, sum) in sums.iter().enumerate() {
            let sum = sum.to_float::<f32x16<S>>().to_array();
            received[first + k] = self.finish(first + k, |lane| sum[lane]);
        }
    }

    #[inline(always)]
    fn wide<S: Simd>(&self, simd: S, received: &mut [Vector]) {
        let mut sums = vec![[0i64; WIDTH]; received.len()];
        for (row, values) in self.spikes.iter() {
            for (vector, (sums, weights)) in sums.iter_mut().zip(self.weights.row(row)).enumerate() {
                let counts = sent_to(simd, values, vector).to_int::<i32x16<S>>().to_array();
                let rounded = rounded(simd, weights, self.scale(vector).reals(simd)).to_array();
                for lane in 0..WIDTH {
                    sums[lane] += i64::from(rounded[lane]) * i64::from(counts[lane]);
                }
            }
        }
        for (vector, (received, sums)) in received.iter_mut().zip(&sums).enumerate() {
            *received = self.finish(vector, |lane| sum_to_f32(sums[lane]));
        }
    }

    #[inline(always)]
    fn analog<S: Simd>(&self, simd: S, received: &mut [Vector]) {
        received.fill(Vector::ZERO);
        for (row, values) in self.spikes.iter() {
            for (vector, (sum, weights)) in received.iter_mut().zip(self.weights.row(row)).enumerate() {
                let (x, weights, before) = (sent_to(simd, values, vector).to_array(), *weights, *sum);
                *sum = Vector::from_fn(|lane| (before.real(lane) + mul(x[lane], weights.real(lane))).to_bits());
            }
        }
    }

    #[inline(always)]
    fn one_to_one(&self, analog: bool, received: &mut [Vector]) {
        received.fill(Vector::ZERO);
        let (received, weights, scales) =
            (vector::reals_mut(received), vector::reals(self.weights.row(0)), vector::reals(self.scales));
        let (spikes, lanes) = (self.spikes, self.weights.lanes);
        for position in spikes.within(&self.weights.targets) {
            let first = (spikes.rows[position] as usize - self.weights.targets.start) * lanes;
            for (lane, &scale) in scales[..lanes].iter().enumerate() {
                let x = f32::from_bits(spikes.values[position * spikes.lanes + (lane & (spikes.lanes - 1))]);
                received[first + lane] = one_synapse(analog, x, weights[first + lane], scale);
            }
        }
    }
}
