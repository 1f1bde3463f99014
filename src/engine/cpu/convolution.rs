//! Delivery through a shared kernel. A spike adds a row of weights to all the maps at each place that sees it.

use fearless_simd::{Simd, dispatch};

use super::Shared;
use super::matrix::Matrix;
use super::spikes::Spikes;
use super::sums::{Sum, Summation, rounded, sum_exactly};
use super::vector::{self, Vector};
use crate::equations::mul;
use crate::plan::Convolution;

pub struct Kernel<'a> {
    pub convolution: &'a Convolution,
    pub weights: &'a Matrix,
    pub spikes: &'a Spikes,
}

impl Kernel<'_> {
    pub fn deliver(
        &self,
        shared: &Shared,
        is_analog: bool,
        fits_one_word: bool,
        scales: &[Vector],
        received: &mut [Vector],
    ) {
        dispatch!(shared.level, simd => self.deliver_with(simd, is_analog, fits_one_word, scales, received));
    }

    #[inline(always)]
    fn deliver_with<S: Simd>(
        &self,
        _: S,
        is_analog: bool,
        fits_one_word: bool,
        scales: &[Vector],
        received: &mut [Vector],
    ) {
        if is_analog {
            received.fill(Vector::ZERO);
            self.each_synapse(
                vector::reals_mut(received),
                #[inline(always)]
                |sum, _, x, weight| *sum += mul(x, weight),
            );
        } else {
            sum_exactly(self, fits_one_word, scales, received);
        }
    }

    /// Calls `add` with a target's sum, the lane, what arrives and the weight.
    #[inline(always)]
    fn each_synapse<N>(&self, sums: &mut [N], add: impl Fn(&mut N, usize, f32, f32)) {
        let (lanes, words) = (self.weights.lanes, self.convolution.maps() * self.weights.lanes);
        for (source, values) in self.spikes.iter() {
            self.convolution.each_from(
                source,
                #[inline(always)]
                |row, place| {
                    let synapses =
                        sums[place * words..][..words].iter_mut().zip(&vector::reals(self.weights.row(row))[..words]);
                    if lanes == 1 {
                        let x = f32::from_bits(values[0]);
                        for (sum, weight) in synapses {
                            add(sum, 0, x, *weight);
                        }
                    } else {
                        for (at, (sum, weight)) in synapses.enumerate() {
                            add(sum, at & (lanes - 1), f32::from_bits(values[at & (values.len() - 1)]), *weight);
                        }
                    }
                },
            );
        }
    }
}

impl Summation for Kernel<'_> {
    #[inline(always)]
    fn add_up<N: Sum>(&self, scales: &[f32], sums: &mut [N]) {
        let first = scales[0];
        self.each_synapse(
            sums,
            #[inline(always)]
            |sum, lane, x, weight| {
                *sum += N::from(rounded(weight, if lane == 0 { first } else { scales[lane] })) * N::from(x as i32);
            },
        );
    }
}
