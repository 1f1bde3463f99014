//! Potentiation that waits until its row is next read.
//!
//! A target's spike changes a whole column, which touches a cache line in every row. This keeps the step's
//! factors instead, and replays them on a row, in order, just before that row is needed anyway.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::matrix::Matrix;
use super::outer_product::potentiated;
use super::spikes::Spikes;
use super::vector::{self, Vector, WIDTH};
use crate::equations::mul;

/// The most steps that wait.
const MAX_ENTRIES: usize = 256;

/// The target factors of a step in which some target fired.
enum Entry {
    /// Part of `targets`. Each has the factor 1.
    Listed(Range<usize>),
    /// Part of `scaled`.
    Scaled(Range<usize>),
    /// Part of `target_factors`.
    Dense(Range<usize>),
}

pub struct DeferredPotentiation {
    entries: Vec<Entry>,
    capacity: usize,
    targets: Vec<u32>,
    /// Targets with their factors.
    scaled: Vec<(u32, f32)>,
    target_factors: Vec<Vector>,
    /// For each entry, `pitch` vectors with the factor of each source.
    source_factors: Vec<Vector>,
    pitch: usize,
    /// For each row, the number of entries that it has had.
    applied: Vec<u16>,
    bounds: [u32; 2],
    is_soft: bool,
}

impl DeferredPotentiation {
    /// The steps that wait, for rows of so many vectors. They take no more memory than the weights.
    pub fn capacity(width: usize) -> usize {
        MAX_ENTRIES.min(width * WIDTH)
    }

    pub fn new(matrix: &Matrix, is_soft: bool) -> Self {
        Self {
            is_soft,
            scaled: Vec::new(),
            entries: Vec::new(),
            capacity: Self::capacity(matrix.width),
            targets: Vec::new(),
            target_factors: Vec::new(),
            source_factors: Vec::new(),
            pitch: matrix.rows.div_ceil(WIDTH) | 1,
            applied: vec![0; matrix.rows],
            bounds: [0; 2],
        }
    }

    /// Adds this step. The rows in `done` have had its potentiation already.
    pub fn push(
        &mut self,
        level: Level,
        matrix: &mut Matrix,
        [source, target]: [&[Vector]; 2],
        bounds: [u32; 2],
        fired: &Spikes,
        done: &[u32],
    ) {
        self.bounds = bounds;
        let first_target = matrix.targets.start as u32;
        let targets = fired.rows.iter().map(|row| row - first_target);
        let is_few = fired.rows.len() <= 2 * target.len();
        let factors = targets.clone().map(|local| (local, vector::reals(target)[local as usize]));
        self.entries.push(if is_few && !self.is_soft && factors.clone().all(|(_, factor)| factor == 1.0) {
            self.targets.extend(targets);
            Entry::Listed(self.targets.len() - fired.rows.len()..self.targets.len())
        } else if is_few {
            self.scaled.extend(factors);
            Entry::Scaled(self.scaled.len() - fired.rows.len()..self.scaled.len())
        } else {
            self.target_factors.extend(target);
            Entry::Dense(self.target_factors.len() - target.len()..self.target_factors.len())
        });
        self.source_factors.extend(source);
        self.source_factors.resize(self.entries.len() * self.pitch, Vector::ZERO);
        done.iter().for_each(|row| self.applied[*row as usize] = self.entries.len() as u16);
        if self.entries.len() == self.capacity {
            self.settle(level, matrix);
        }
    }

    /// Brings some rows up to date.
    pub fn replay(&mut self, level: Level, matrix: &mut Matrix, rows: impl Iterator<Item = usize>) {
        if !self.entries.is_empty() {
            dispatch!(level, simd => self.replay_with(simd, matrix, rows));
        }
    }

    /// Brings every row up to date.
    pub fn settle(&mut self, level: Level, matrix: &mut Matrix) {
        if self.entries.is_empty() {
            return;
        }
        self.replay(level, matrix, 0..matrix.rows);
        self.entries.clear();
        self.targets.clear();
        self.scaled.clear();
        self.target_factors.clear();
        self.source_factors.clear();
        self.applied.fill(0);
    }

    #[inline(always)]
    fn replay_with<S: Simd>(&mut self, _: S, matrix: &mut Matrix, rows: impl Iterator<Item = usize>) {
        let [low, high] = self.bounds;
        let (floor, ceiling) = (f32::from_bits(low), f32::from_bits(high));
        let source_factors = vector::reals(&self.source_factors);
        for row in rows {
            let first = usize::from(std::mem::replace(&mut self.applied[row], self.entries.len() as u16));
            let weights = matrix.row_mut(row);
            for (index, entry) in self.entries.iter().enumerate().skip(first) {
                let factor = source_factors[index * self.pitch * WIDTH + row];
                match entry {
                    _ if factor == 0.0 => {}
                    // A weight within its bounds can pass only the one that it moves towards.
                    Entry::Listed(list) if factor > 0.0 => {
                        add_to(weights, &self.targets[list.clone()], mul(factor, 1.0), |w| {
                            if w < ceiling { w } else { ceiling }
                        });
                    }
                    Entry::Listed(list) => {
                        add_to(weights, &self.targets[list.clone()], mul(factor, 1.0), |w| {
                            if w > floor { w } else { floor }
                        });
                    }
                    Entry::Scaled(list) => {
                        let weights = vector::reals_mut(weights);
                        for &(target, scale) in &self.scaled[list.clone()] {
                            let weight = &mut weights[target as usize];
                            *weight =
                                f32::from_bits(potentiated(self.is_soft, *weight, mul(factor, scale), self.bounds));
                        }
                    }
                    Entry::Dense(vectors) => {
                        for (weights, target) in weights.iter_mut().zip(&self.target_factors[vectors.clone()]) {
                            let (old, target) = (*weights, *target);
                            *weights = Vector::from_fn(|lane| {
                                potentiated(self.is_soft, old.real(lane), mul(factor, target.real(lane)), [low, high])
                            });
                        }
                    }
                }
            }
            matrix.cut_self(row);
        }
    }
}

#[inline(always)]
fn add_to(weights: &mut [Vector], targets: &[u32], amount: f32, bound: impl Fn(f32) -> f32) {
    let weights = vector::reals_mut(weights);
    for &target in targets {
        let weight = &mut weights[target as usize];
        *weight = bound(*weight + amount);
    }
}
