//! Remembers which vectors of a projection's sums may differ from zero, so that a few spikes cost little in a large group.

use super::vector::Vector;

#[derive(Clone, Default)]
pub struct Touched {
    is_all: bool,
    /// Unless it is all of them, those vectors, each once.
    vectors: Vec<u32>,
    is_listed: Vec<bool>,
}

impl Touched {
    pub fn mark_all(&mut self) {
        self.is_all = true;
    }

    /// Returns what marks a vector, among so many.
    #[inline(always)]
    pub fn marker(&mut self, vectors: usize) -> impl FnMut(usize) {
        self.is_listed.resize(vectors, false);
        |vector| {
            if !std::mem::replace(&mut self.is_listed[vector], true) {
                self.vectors.push(vector as u32);
            }
        }
    }

    pub fn vectors(&self) -> impl Iterator<Item = usize> {
        self.vectors.iter().map(|vector| *vector as usize)
    }

    /// Leaves all sums zero, and none marked.
    #[inline(always)]
    pub fn erase(&mut self, sums: &mut [Vector]) {
        if std::mem::take(&mut self.is_all) {
            sums.fill(Vector::ZERO);
        }
        for vector in self.vectors.drain(..).map(|vector| vector as usize) {
            (sums[vector], self.is_listed[vector]) = (Vector::ZERO, false);
        }
    }
}
