//! The unit of the CPU engine's memory and work: sixteen words, one cache line.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

pub const WIDTH: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Vector(pub [u32; WIDTH]);

impl Vector {
    pub const ZERO: Self = Self([0; WIDTH]);

    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; WIDTH])
    }

    /// The compiler turns this into SIMD instructions where `lane` is simple.
    #[inline(always)]
    pub fn from_fn(lane: impl Fn(usize) -> u32) -> Self {
        let mut words = [0; WIDTH];
        for (index, word) in words.iter_mut().enumerate() {
            *word = lane(index);
        }
        Self(words)
    }

    #[inline(always)]
    pub fn real(&self, lane: usize) -> f32 {
        f32::from_bits(self.0[lane])
    }

    #[inline(always)]
    pub fn words<S: Simd>(&self, simd: S) -> u32x16<S> {
        u32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn reals<S: Simd>(&self, simd: S) -> f32x16<S> {
        self.words(simd).bitcast()
    }
}

pub fn words(vectors: &[Vector]) -> &[u32] {
    bytemuck::cast_slice(vectors)
}

pub fn words_mut(vectors: &mut [Vector]) -> &mut [u32] {
    bytemuck::cast_slice_mut(vectors)
}

pub fn reals(vectors: &[Vector]) -> &[f32] {
    bytemuck::cast_slice(vectors)
}

pub fn reals_mut(vectors: &mut [Vector]) -> &mut [f32] {
    bytemuck::cast_slice_mut(vectors)
}

#[inline(always)]
pub fn any_set(words: &[u32]) -> bool {
    words.iter().fold(0, |all, word| all | word) != 0
}

/// Fills `words` from one lane of `rows`, which have `lanes` words each.
pub fn copy_lane(words: &mut [u32], rows: &[u32], lane: usize, lanes: usize) {
    if lanes == 1 {
        return words.copy_from_slice(&rows[..words.len()]);
    }
    words.iter_mut().zip(rows.chunks(lanes)).for_each(|(word, row)| *word = row[lane]);
}

/// Starts to load the front of a list that is about to be read. The CPU fetches the rest of a long one by itself.
#[inline(always)]
pub fn prefetch<T>(list: &[T]) {
    const LINES: usize = 32;
    let in_line = size_of::<Vector>() / size_of::<T>();
    for line in 0..LINES.min(list.len().div_ceil(in_line) + 1) {
        prefetch_index::prefetch_index(list, line * in_line);
    }
}
