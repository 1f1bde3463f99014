//! A slice's part of a projection's weights.

use std::ops::Range;

use super::layout::Shape;
use super::vector::{self, Vector};
use crate::ir::Projection;

/// A row for each source, laid out like a field of the slice's targets.
pub struct Matrix {
    vectors: Vec<Vector>,
    pub rows: usize,
    /// Vectors in a row.
    pub width: usize,
    /// Vectors from one row to the next. It is odd, which spreads a column over the cache's sets.
    pitch: usize,
    pub lanes: usize,
    pub targets: Range<usize>,
    lateral: bool,
}

impl Matrix {
    fn pitch(shape: Shape) -> usize {
        shape.vectors | 1
    }

    /// The vectors that a slice's matrix takes.
    pub fn vectors(projection: &Projection, shape: Shape) -> usize {
        projection.rows() * Self::pitch(shape)
    }

    pub fn new(projection: &Projection, shape: Shape, slice: usize) -> Self {
        let (rows, pitch) = (projection.rows(), Self::pitch(shape));
        Self {
            vectors: vec![Vector::ZERO; Self::vectors(projection, shape)],
            rows,
            width: shape.vectors,
            pitch,
            lanes: shape.lanes,
            targets: shape.elements(slice),
            lateral: projection.is_lateral(),
        }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Vector] {
        &self.vectors[row * self.pitch..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Vector] {
        &mut self.vectors[row * self.pitch..][..self.width]
    }

    /// `N` vectors of a row.
    #[inline(always)]
    pub fn tile<const N: usize>(&self, row: usize, first: usize) -> &[Vector] {
        &self.vectors[row * self.pitch + first..][..N]
    }

    /// The word of a weight in a matrix that is not sliced.
    #[inline(always)]
    pub fn word(&self, place: usize, lane: usize) -> usize {
        place / self.targets.len() * self.pitch * vector::WIDTH + place % self.targets.len() * self.lanes + lane
    }

    #[inline(always)]
    pub fn get(&self, word: usize) -> u32 {
        vector::words(&self.vectors)[word]
    }

    #[inline(always)]
    pub fn set(&mut self, word: usize, weight: u32) {
        vector::words_mut(&mut self.vectors)[word] = weight;
    }

    /// After a whole row was changed, empties the place where a lateral projection has no synapse.
    #[inline(always)]
    pub fn cut_self(&mut self, row: usize) {
        if self.lateral && self.targets.contains(&row) {
            let (lanes, local) = (self.lanes, row - self.targets.start);
            vector::words_mut(self.row_mut(row))[local * lanes..][..lanes].fill(0);
        }
    }
}
