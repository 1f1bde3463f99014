//! Draws Poisson counts, for the channels whose rate is above zero only.

use std::ops::Range;
use std::slice::from_ref;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, u32x16};

use super::layout::Buffer;
use super::shared::Shared;
use super::spikes::Spikes;
use super::tapes::Program;
use super::vector::{self, Vector, WIDTH};
use crate::ir::{Poisson, Threshold};

/// Vectors that stop comparing together, once none of them has a higher count.
const BLOCK: usize = 16;

/// Up to this chance of a spike, it is faster to pick the channels that fire than to count in all.
const RARE: f64 = 1.0 / 64.0;

#[derive(Clone, Default)]
pub struct Generator {
    /// The words, at the front of the group's buffers, of the channels that can fire.
    live: usize,
    /// Whether few vectors have a spike in a step.
    is_rare: bool,
    /// The pair of steps whose random words are at hand, and their vectors.
    drawn: Option<(u32, Range<usize>)>,
}

impl Generator {
    /// After a reset, moves the thresholds of the channels that can fire to the front.
    pub fn gather(&mut self, shared: &Shared, poisson: &Poisson, is_dense: bool, arena: &mut [Vector]) {
        self.move_to_front(shared, poisson, is_dense, arena);
        let chances: u64 = match poisson.thresholds[0] {
            Threshold::Constant(bits) => u64::from(bits) * self.live as u64,
            Threshold::Field(field) => {
                vector::words(&arena[shared.layout.range(field)])[..self.live].iter().copied().map(u64::from).sum()
            }
        };
        let has_one_lane = shared.layout.shapes[poisson.draw.group].lanes == 1;
        self.is_rare = has_one_lane && chances as f64 <= RARE * f64::from(u32::MAX) * self.live as f64;
    }

    fn move_to_front(&mut self, shared: &Shared, poisson: &Poisson, is_dense: bool, arena: &mut [Vector]) {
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

    /// One of so many equal parts of the vectors whose channels can fire.
    pub fn part(&self, part: usize, parts: usize) -> Range<usize> {
        let vectors = self.live.div_ceil(WIDTH);
        part * vectors / parts..(part + 1) * vectors / parts
    }

    /// Leaves the counts in the order of the group's indices.
    pub fn count(&mut self, shared: &Shared, draw: &Draw, arena: &mut [Vector], counts: &mut Vec<Vector>) {
        self.draw_words(draw, arena);
        let (words, first) = (draw.words(shared, arena), draw.vectors.start);
        counts.resize(words.len(), Vector::ZERO);
        dispatch!(shared.level, simd => count(simd, shared, draw, arena, words, counts));
        vector::words_mut(counts).get_mut(self.live.saturating_sub(first * WIDTH)..).unwrap_or_default().fill(0);
    }

    /// Lists the channels that fire. `counts` is only scratch.
    pub fn list(
        &mut self,
        shared: &Shared,
        draw: &Draw,
        arena: &mut [Vector],
        counts: &mut Vec<Vector>,
        sent: &mut Spikes,
    ) {
        if self.is_rare {
            self.draw_words(draw, arena);
            sent.clear();
            dispatch!(shared.level, simd => self.pick(simd, shared, draw, arena, sent));
        } else {
            self.count(shared, draw, arena, counts);
            sent.collect(shared.level, counts, draw.part_of(arena, draw.indices(shared)), u32::MAX);
        }
    }

    #[inline(always)]
    fn draw_words(&mut self, draw: &Draw, arena: &mut [Vector]) {
        let wanted = Some((draw.step / 2, draw.vectors.clone()));
        if self.drawn != wanted {
            draw.program.run_on(arena, from_ref(&draw.vectors));
            self.drawn = wanted;
        }
    }

    /// Compares all words with the first threshold, and only those below it with the others.
    #[inline(always)]
    fn pick<S: Simd>(&self, simd: S, shared: &Shared, draw: &Draw, arena: &[Vector], sent: &mut Spikes) {
        let mut room = Vector::ZERO;
        let (firsts, mask) = draw.thresholds(shared, arena, 0, &mut room);
        for (vector, words) in draw.words(shared, arena).iter().enumerate() {
            let mut below = words.words(simd).simd_lt(firsts[vector & mask].words(simd)).to_bitmask();
            while below != 0 {
                let lane = below.trailing_zeros() as usize;
                let place = (draw.vectors.start + vector) * WIDTH + lane;
                below &= below - 1;
                if place < self.live {
                    let is_above = |threshold: &&Threshold| match **threshold {
                        Threshold::Constant(bits) => words.0[lane] < bits,
                        Threshold::Field(field) => {
                            words.0[lane] < vector::words(&arena[shared.layout.range(field)])[place]
                        }
                    };
                    sent.rows.push(vector::words(&arena[draw.indices(shared).range()])[place]);
                    sent.values.push((draw.poisson.thresholds.iter().take_while(is_above).count() as f32).to_bits());
                }
            }
        }
    }
}

/// One step of some vectors of an input. The arena holds that step's number.
pub struct Draw<'a> {
    pub poisson: &'a Poisson,
    pub program: &'a Program,
    pub step: u32,
    pub vectors: Range<usize>,
}

impl Draw<'_> {
    #[inline(always)]
    fn part_of<'a>(&self, arena: &'a [Vector], buffer: Buffer) -> &'a [Vector] {
        &arena[buffer.range()][self.vectors.clone()]
    }

    #[inline(always)]
    fn indices(&self, shared: &Shared) -> Buffer {
        shared.layout.indices[self.poisson.draw.group]
    }

    #[inline(always)]
    fn words<'a>(&self, shared: &Shared, arena: &'a [Vector]) -> &'a [Vector] {
        self.part_of(arena, shared.layout.results[self.poisson.draw.group][self.step as usize % 2])
    }

    /// Those of one rank, and the mask that gives a vector's place among them. A constant is put into `room`.
    #[inline(always)]
    fn thresholds<'a>(
        &self,
        shared: &Shared,
        arena: &'a [Vector],
        rank: usize,
        room: &'a mut Vector,
    ) -> (&'a [Vector], usize) {
        match self.poisson.thresholds[rank] {
            Threshold::Field(field) => (self.part_of(arena, shared.layout.fields[field]), usize::MAX),
            Threshold::Constant(bits) => {
                *room = Vector::splat(bits);
                (from_ref(room), 0)
            }
        }
    }
}

#[inline(always)]
fn count<S: Simd>(simd: S, shared: &Shared, draw: &Draw, arena: &[Vector], words: &[Vector], counts: &mut [Vector]) {
    // Thresholds that all channels share, and that most blocks reach, are counted in registers.
    const COMMON: u32 = u32::MAX / (BLOCK * WIDTH) as u32;
    let mut common = [0; 32];
    let shared_ones = draw.poisson.thresholds.iter().map_while(|threshold| match *threshold {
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
        for rank in skipped..draw.poisson.thresholds.len() {
            let count = u32x16::splat(simd, ((rank + 1) as f32).to_bits());
            let mut room = Vector::ZERO;
            let (thresholds, mask) = draw.thresholds(shared, arena, rank, &mut room);
            let mut reached = zero;
            for (k, (word, so_far)) in words.iter().zip(counts.iter_mut()).enumerate() {
                let below = word.words(simd).simd_lt(thresholds[(block * BLOCK + k) & mask].words(simd));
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
