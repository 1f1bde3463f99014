//! Draws Poisson counts, for the channels whose rate is above zero only.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, u32x16};

use super::layout::STRIDE;
use super::shared::Shared;
use super::tapes::Program;
use super::vector::{self, Vector, WIDTH};
use crate::ir::{Poisson, Threshold};

/// Vectors that stop comparing together, once none of them has a higher count.
const BLOCK: usize = 16;

#[derive(Clone, Default)]
pub struct Generator {
    /// The words, at the front of the group's buffers, of the channels that can fire.
    live: usize,
    /// The pair of steps whose random words are at hand.
    drawn: Option<u32>,
}

impl Generator {
    /// After a reset, moves the thresholds of the channels that can fire to the front.
    pub fn gather(&mut self, shared: &Shared, poisson: &Poisson, is_dense: bool, arena: &mut [Vector]) {
        let (layout, group) = (&shared.layout, poisson.draw.group);
        let (rows, lanes) = (layout.shapes[group].rows, layout.shapes[group].lanes);
        (self.live, self.drawn) = (rows * lanes, None);
        let (Threshold::Field(first), false) = (poisson.thresholds[0], is_dense) else { return };
        let can_fire = vector::words(&arena[layout.range(first)]).chunks(lanes).take(rows).map(vector::any_set);
        let live: Vec<usize> = can_fire.enumerate().filter_map(|(row, can_fire)| can_fire.then_some(row)).collect();
        self.live = live.len() * lanes;
        let indices = vector::words_mut(&mut arena[layout.indices[group].range()]);
        live.iter().zip(indices.chunks_mut(lanes)).for_each(|(row, index)| index.fill(*row as u32));
        for threshold in &poisson.thresholds {
            let Threshold::Field(field) = *threshold else { continue };
            let words = vector::words_mut(&mut arena[layout.range(field)]);
            for (to, &from) in live.iter().enumerate() {
                (0..lanes).for_each(|lane| words[to * lanes + lane] = words[from * lanes + lane]);
            }
        }
    }

    /// Leaves the counts in the order of the group's indices.
    pub fn draw(
        &mut self,
        shared: &Shared,
        (poisson, draw): (&Poisson, &Program),
        arena: &mut [Vector],
        step: u32,
        counts: &mut Vec<Vector>,
    ) {
        let (layout, group, vectors) = (&shared.layout, poisson.draw.group, self.live.div_ceil(WIDTH));
        if self.drawn.replace(step / 2) != Some(step / 2) {
            draw.run_on(arena, std::slice::from_ref(&(0..vectors.next_multiple_of(STRIDE).min(draw.vectors))));
        }
        counts.resize(vectors, Vector::ZERO);
        let words = &arena[layout.results[group][step as usize % 2].range()][..vectors];
        dispatch!(shared.level, simd => count(simd, shared, poisson, arena, words, counts));
        vector::words_mut(counts)[self.live..].fill(0);
    }
}

#[inline(always)]
fn count<S: Simd>(
    simd: S,
    shared: &Shared,
    poisson: &Poisson,
    arena: &[Vector],
    words: &[Vector],
    counts: &mut [Vector],
) {
    // Thresholds that all channels share, and that most blocks reach, are counted in registers.
    const COMMON: u32 = u32::MAX / (BLOCK * WIDTH) as u32;
    let mut common = [0; 32];
    let shared_ones = poisson.thresholds.iter().map_while(|threshold| match *threshold {
        Threshold::Constant(bits @ COMMON..) => Some(bits),
        _ => None,
    });
    let skipped = common.iter_mut().zip(shared_ones).map(|(place, bits)| *place = bits).count();
    for (block, (words, counts)) in words.chunks(BLOCK).zip(counts.chunks_mut(BLOCK)).enumerate() {
        let zero = u32x16::splat(simd, 0);
        for (word, counts) in words.iter().zip(counts.iter_mut()).filter(|_| skipped > 0) {
            let (word, mut count) = (word.words(simd), zero);
            for threshold in &common[..skipped] {
                count = word.simd_lt(*threshold).select(count + 1, count);
            }
            count.to_float::<f32x16<S>>().bitcast::<u32x16<S>>().store_array(&mut counts.0);
        }
        for (rank, threshold) in poisson.thresholds.iter().enumerate().skip(skipped) {
            let count = u32x16::splat(simd, ((rank + 1) as f32).to_bits());
            let constant;
            let (thresholds, mask) = match *threshold {
                Threshold::Field(field) => (&arena[shared.layout.range(field)][block * BLOCK..], usize::MAX),
                Threshold::Constant(bits) => {
                    constant = [Vector::splat(bits)];
                    (&constant[..], 0)
                }
            };
            let mut reached = zero;
            for (k, (word, so_far)) in words.iter().zip(counts.iter_mut()).enumerate() {
                let below = word.words(simd).simd_lt(thresholds[k & mask].words(simd));
                let new = below.select(count, if rank == 0 { zero } else { so_far.words(simd) });
                new.store_array(&mut so_far.0);
                reached = reached.max(new);
            }
            if reached.simd_ne(count).all_true() {
                break;
            }
        }
    }
}
