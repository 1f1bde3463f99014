//! Delivery through a shared kernel. A spike adds a row of weights to all the maps at each place that sees it.

use std::convert::identity;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, i32x16};

use super::delivery::sent_to;
use super::matrix::Matrix;
use super::shared::Shared;
use super::spikes::Spikes;
use super::sums::{Sum, Summation, rounded, sum_exactly};
use super::vector::{self, Vector, WIDTH};
use crate::equations::mul;
use crate::ir::Convolution;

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
        simd: S,
        is_analog: bool,
        fits_one_word: bool,
        scales: &[Vector],
        received: &mut [Vector],
    ) {
        if is_analog {
            received.fill(Vector::ZERO);
            self.add_analog(vector::reals_mut(received));
        } else {
            sum_exactly(simd, self, fits_one_word, scales, received);
        }
    }

    /// Calls `add` with the sums of all maps at a place, what arrives there, and its row of weights.
    #[inline(always)]
    fn each_row<N>(&self, sums: &mut [N], add: impl Fn(&mut [N], &[u32], &[Vector])) {
        let words = self.convolution.maps() * self.weights.lanes;
        for (source, values) in self.spikes.iter() {
            self.convolution.each_from(
                source,
                #[inline(always)]
                |row, place| add(&mut sums[place * words..][..words], values, self.weights.row(row)),
            );
        }
    }

    #[inline(always)]
    fn add_analog(&self, sums: &mut [f32]) {
        self.each_row(
            sums,
            #[inline(always)]
            |sums, values, weights| {
                let synapses = sums.iter_mut().zip(vector::reals(weights));
                if let [x] = *values {
                    for (sum, weight) in synapses {
                        *sum += mul(f32::from_bits(x), *weight);
                    }
                } else {
                    for (at, (sum, weight)) in synapses.enumerate() {
                        *sum += mul(f32::from_bits(values[at & (values.len() - 1)]), *weight);
                    }
                }
            },
        );
    }
}

impl Summation for Kernel<'_> {
    #[inline(always)]
    fn add_up<S: Simd, N: Sum>(&self, simd: S, scales: &[Vector], sums: &mut [N]) {
        self.each_row(
            sums,
            #[inline(always)]
            |sums, values, weights| {
                let add = identity(
                    #[inline(always)]
                    |vector: usize, sums: &mut [N]| {
                        let amounts = rounded(simd, &weights[vector], scales[vector & (scales.len() - 1)].reals(simd));
                        let counts: i32x16<S> = sent_to(simd, values, vector).to_int();
                        let (amounts, counts) = (amounts.to_array(), counts.to_array());
                        for (sum, (amount, count)) in sums.iter_mut().zip(amounts.iter().zip(&counts)) {
                            *sum += N::from(*amount) * N::from(*count);
                        }
                    },
                );
                let (whole, rest) = sums.as_chunks_mut::<WIDTH>();
                for (vector, sums) in whole.iter_mut().enumerate() {
                    add(vector, sums);
                }
                if !rest.is_empty() {
                    add(whole.len(), rest);
                }
            },
        );
    }
}
