//! Exact sums of rounded weights that are scattered to their targets.

use super::vector::{self, Vector, WIDTH};
use crate::equations::{ONE, mul};
use crate::plan::sum_to_f32;

pub trait Sum: Copy + std::ops::AddAssign + std::ops::Mul<Output = Self> + From<i32> {}
impl Sum for i32 {}
impl Sum for i64 {}

/// What arrives in a step.
pub trait Summation {
    /// `scales` has each lane's.
    fn add_up<N: Sum>(&self, scales: &[f32], sums: &mut [N]);
}

#[inline(always)]
pub fn rounded(weight: f32, scale: f32) -> i32 {
    // SAFETY: a delivered weight is finite and within its bound, which the plan's `scale` takes to 2^30 at most.
    unsafe { (weight * scale).round_ties_even().to_int_unchecked() }
}

/// A scale is a power of two, so its exponent alone gives its inverse.
#[inline(always)]
pub fn quantum(scale: f32) -> f32 {
    f32::from_bits(2 * ONE - scale.to_bits())
}

#[inline(always)]
pub fn sum_exactly(arrivals: &impl Summation, fits_one_word: bool, scales: &[Vector], received: &mut [Vector]) {
    let scales_of = |vector: usize| scales[vector & (scales.len() - 1)];
    if fits_one_word {
        received.fill(Vector::ZERO);
        arrivals.add_up::<i32>(vector::reals(scales), bytemuck::cast_slice_mut(received));
        for (vector, sums) in received.iter_mut().enumerate() {
            let (whole, scales) = (*sums, scales_of(vector));
            *sums = Vector::from_fn(|lane| mul(whole.0[lane] as i32 as f32, quantum(scales.real(lane))).to_bits());
        }
    } else {
        let mut sums = vec![0i64; received.len() * WIDTH];
        arrivals.add_up(vector::reals(scales), &mut sums);
        for (vector, (received, sums)) in received.iter_mut().zip(sums.as_chunks::<WIDTH>().0).enumerate() {
            let scales = scales_of(vector);
            *received = Vector::from_fn(|lane| mul(sum_to_f32(sums[lane]), quantum(scales.real(lane))).to_bits());
        }
    }
}
