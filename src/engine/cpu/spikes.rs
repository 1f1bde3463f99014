//! What a source sent in one step, as a list.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x16};

use super::vector::{self, Vector, WIDTH};

/// The elements that sent anything in any trial of the pack. Those of a source are in order.
#[derive(Clone, PartialEq)]
pub struct Spikes {
    pub rows: Vec<u32>,
    /// For each row and lane, the bits of a count or an analog value as `f32`.
    pub values: Vec<u32>,
    pub lanes: usize,
}

impl Spikes {
    pub fn new(lanes: usize) -> Self {
        Self { rows: Vec::new(), values: Vec::new(), lanes }
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.values.clear();
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.rows.clone_from(&other.rows);
        self.values.clone_from(&other.values);
        self.lanes = other.lanes;
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u32])> {
        self.rows.iter().map(|row| *row as usize).zip(self.values.chunks_exact(self.lanes))
    }

    /// Calls `visit` with the row and the lane of each value that is not zero.
    #[inline(always)]
    pub fn each(&self, level: Level, mut visit: impl FnMut(u32, usize)) {
        if self.lanes == 1 {
            return self
                .rows
                .iter()
                .zip(&self.values)
                .filter(|(_, value)| **value != 0)
                .for_each(|(row, _)| visit(*row, 0));
        }
        dispatch!(level, simd => for (row, values) in self.iter() {
            for (first, words) in (0..).step_by(WIDTH).zip(values.as_chunks().0) {
                let mut set = u32x16::load_array_ref(simd, words).simd_ne(0).to_bitmask();
                while set != 0 {
                    visit(row as u32, first + set.trailing_zeros() as usize);
                    set &= set - 1;
                }
            }
        });
    }

    /// The positions in the list of the rows among `elements`.
    pub fn within(&self, elements: &Range<usize>) -> Range<usize> {
        let position = |element: usize| self.rows.partition_point(|row| (*row as usize) < element);
        position(elements.start)..position(elements.end)
    }

    /// In no lane do the counts of so many rows add up to more.
    pub fn most_spikes(&self, rows: usize) -> u64 {
        self.rows.len().min(rows) as u64 * f32::from_bits(self.values.iter().copied().fold(0, u32::max)) as u64
    }

    /// Lists the rows of `dense` that are not zero.
    pub fn set(&mut self, dense: &[u32]) {
        self.clear();
        for (row, values) in dense.chunks_exact(self.lanes).enumerate().filter(|(_, values)| vector::any_set(values)) {
            self.rows.push(row as u32);
            self.values.extend(values);
        }
    }

    /// Lists the rows of `dense` that are not zero, under their numbers in `indices`, keeping the bits in `keep`.
    pub fn collect(&mut self, level: Level, dense: &[Vector], indices: &[Vector], keep: u32) {
        self.clear();
        dispatch!(level, simd => self.collect_with(simd, dense, indices, keep));
    }

    #[inline(always)]
    fn collect_with<S: Simd>(&mut self, simd: S, dense: &[Vector], indices: &[Vector], keep: u32) {
        // Most vectors are silent, so several are looked at with one branch.
        let group = if self.lanes == 1 { 4 } else { self.lanes / WIDTH };
        for (vectors, indices) in dense.chunks(group).zip(indices.chunks(group)) {
            let mut all = u32x16::splat(simd, 0);
            for vector in vectors {
                all |= vector.words(simd);
            }
            if all.simd_eq(0).all_true() {
                continue;
            }
            if self.lanes > 1 {
                self.rows.push(indices[0].0[0]);
                self.values.extend(vector::words(vectors).iter().map(|word| word & keep));
                continue;
            }
            for (vector, index) in vectors.iter().zip(indices) {
                let set = vector.words(simd).simd_ne(0);
                let length = self.rows.len() + set.to_bitmask().count_ones() as usize;
                for (list, words) in
                    [(&mut self.rows, index.words(simd)), (&mut self.values, vector.words(simd) & keep)]
                {
                    list.extend_from_slice(&words.compress(set).to_array());
                    list.truncate(length);
                }
            }
        }
    }

    /// Lists some rows of `dense`, which have `lanes` words.
    pub fn pick(&mut self, rows: impl Iterator<Item = usize>, dense: &[u32], lanes: usize) {
        self.clear();
        self.lanes = lanes;
        self.rows.extend(rows.map(|row| row as u32));
        self.values.extend(self.rows.iter().flat_map(|row| &dense[*row as usize * lanes..][..lanes]));
    }

    /// Zeroes the listed rows of `dense`, which have `lanes` words.
    pub fn erase(&self, dense: &mut [u32], lanes: usize) {
        for row in self.rows.iter().map(|row| *row as usize) {
            if lanes == 1 { dense[row] = 0 } else { dense[row * lanes..][..lanes].fill(0) }
        }
    }

    /// Writes the values to their places in rows of `lanes` words.
    pub fn scatter(&self, dense: &mut [u32], lanes: usize) {
        for (row, values) in self.iter() {
            match (lanes, self.lanes) {
                (1, _) => dense[row] = values[0],
                (_, 1) => dense[row * lanes..][..lanes].fill(values[0]),
                _ => dense[row * lanes..][..lanes].copy_from_slice(values),
            }
        }
    }
}

/// What a source sent in the last steps.
#[derive(Clone)]
pub struct Ring {
    slots: Vec<Spikes>,
    silence: Spikes,
}

impl Ring {
    pub fn slots(max_delay: u32) -> usize {
        (max_delay as usize + 1).next_power_of_two()
    }

    pub fn new(max_delay: u32, lanes: usize) -> Self {
        Self { slots: vec![Spikes::new(lanes); Self::slots(max_delay)], silence: Spikes::new(lanes) }
    }

    /// What arrives in `step` after `delay`.
    pub fn at(&self, step: u32, delay: u32) -> &Spikes {
        step.checked_sub(delay).map_or(&self.silence, |sent| &self.slots[sent as usize & (self.slots.len() - 1)])
    }

    pub fn at_mut(&mut self, step: u32) -> &mut Spikes {
        let slot = step as usize & (self.slots.len() - 1);
        &mut self.slots[slot]
    }
}

/// What an input will send in the next steps, if that is known.
#[derive(Clone, Default)]
pub struct Ahead {
    steps: Range<u32>,
    /// From the last of those steps to the first.
    lists: Vec<Spikes>,
}

impl Ahead {
    /// Makes an empty list for each of some steps.
    pub fn expect(&mut self, steps: Range<u32>) {
        self.lists.resize(steps.len().max(self.lists.len()), Spikes::new(1));
        self.lists[..steps.len()].iter_mut().for_each(Spikes::clear);
        self.steps = steps;
    }

    pub fn at_mut(&mut self, step: u32) -> &mut Spikes {
        &mut self.lists[(self.steps.end - 1 - step) as usize]
    }

    /// The list of the next step, which is then no longer ahead.
    pub fn take(&mut self, step: u32) -> Option<&mut Spikes> {
        let next = self.steps.next()?;
        assert_eq!(next, step, "the steps that have been drawn are the next to run");
        Some(self.at_mut(step))
    }
}
