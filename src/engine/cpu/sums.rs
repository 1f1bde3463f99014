//! Exact sums of rounded weights that are scattered to their targets.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::vector::{Vector, WIDTH};
use crate::equations::{ONE, mul};
use crate::ir::sum_to_f32;

pub trait Sum: Copy + std::ops::AddAssign + std::ops::Mul<Output = Self> + From<i32> {}
impl Sum for i32 {}
impl Sum for i64 {}

/// What arrives in a step.
pub trait Summation {
    /// `scales` has each lane's, and repeats to fill its vectors.
    fn add_up<S: Simd, N: Sum>(&self, simd: S, scales: &[Vector], sums: &mut [N]);
}

/// The nearest integers, ties to even, where those fit. A weight may be beyond its bounds while
/// nothing arrives at it, and then gives some integer that is multiplied by no spikes.
#[inline(always)]
pub fn rounded<S: Simd>(simd: S, weights: &Vector, scales: f32x16<S>) -> i32x16<S> {
    (weights.reals(simd) * scales).round_ties_even().to_int()
}

/// As [`rounded`], for one weight.
#[inline(always)]
pub fn rounded_one(weight: f32, scale: f32) -> i32 {
    /// Adding this leaves the integer in the low bits of an `f64`, without the comparisons that `as i32` needs.
    const SHIFT: f64 = (3u64 << 51) as f64;
    (f64::from(weight * scale) + SHIFT).to_bits() as i32
}

/// A scale is a power of two, so its exponent alone gives its inverse.
#[inline(always)]
pub fn quantum(scale: f32) -> f32 {
    f32::from_bits(2 * ONE - scale.to_bits())
}

/// Turns sums of one word, which count quanta, into the weights that they stand for.
#[inline(always)]
pub fn to_weights(sums: &mut Vector, scales: Vector) {
    let whole = *sums;
    *sums = Vector::from_fn(|lane| mul(whole.0[lane] as i32 as f32, quantum(scales.real(lane))).to_bits());
}

#[inline(always)]
pub fn sum_exactly<S: Simd>(
    simd: S,
    arrivals: &impl Summation,
    fits_one_word: bool,
    scales: &[Vector],
    received: &mut [Vector],
) {
    let scales_of = |vector: usize| scales[vector & (scales.len() - 1)];
    if fits_one_word {
        received.fill(Vector::ZERO);
        arrivals.add_up::<S, i32>(simd, scales, bytemuck::cast_slice_mut(received));
        for (vector, sums) in received.iter_mut().enumerate() {
            to_weights(sums, scales_of(vector));
        }
    } else {
        let mut sums = vec![0i64; received.len() * WIDTH];
        arrivals.add_up(simd, scales, &mut sums);
        for (vector, (received, sums)) in received.iter_mut().zip(sums.as_chunks::<WIDTH>().0).enumerate() {
            let scales = scales_of(vector);
            *received = Vector::from_fn(|lane| mul(sum_to_f32(sums[lane]), quantum(scales.real(lane))).to_bits());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_round_to_the_nearest_even_integer_and_any_float_may_be_given() {
        let halves = (-9..9).map(|half| half as f32 / 2.0);
        for x in (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain(halves) {
            let found = std::hint::black_box(rounded_one(x, 1.0));
            assert!(x.is_nan() || x.abs() >= 2f32.powi(31) || found == x.round_ties_even() as i32, "{x}");
        }
    }
}
