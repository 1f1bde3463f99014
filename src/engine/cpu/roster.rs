//! Keeps the neurons that are awake in the first rows of their fields, so that a step can leave out the others.

use super::layout::{Belongings, Buffer};
use super::vector::{self, Vector, WIDTH};

/// The most steps from one census to the next.
const LONGEST_INTERVAL: u32 = 256;

/// Of one slice of a population. Neurons count from the slice's first.
#[derive(Clone, Default)]
pub struct Roster {
    first: usize,
    neurons: usize,
    /// Each neuron's row. Empty while all are awake and in their own.
    rows: Vec<u32>,
    awake: usize,
    interval: u32,
    until_census: u32,
}

impl Roster {
    pub fn new(neurons: std::ops::Range<usize>) -> Self {
        Self { first: neurons.start, neurons: neurons.len(), awake: neurons.len(), ..Self::default() }
    }

    /// Each neuron's row, unless that is its own number.
    #[inline(always)]
    pub fn rows(&self) -> Option<&[u32]> {
        (!self.rows.is_empty()).then_some(&self.rows)
    }

    #[inline(always)]
    pub fn row_of(&self, neuron: usize) -> usize {
        self.rows().map_or(neuron, |rows| rows[neuron] as usize)
    }

    /// The vectors that hold all who are awake, unless everyone is.
    #[inline(always)]
    pub fn awake_vectors(&self) -> Option<usize> {
        self.rows().map(|_| self.awake.div_ceil(WIDTH))
    }

    #[inline(always)]
    pub fn wake(&mut self, neuron: usize, belongings: &Belongings, arena: &mut [Vector]) {
        let row = self.row_of(neuron);
        if row >= self.awake {
            self.swap([row, self.awake], belongings, arena);
            self.awake += 1;
        }
    }

    /// For when their fields, or what their tape reads, have changed. Those that slept are looked at again at once.
    pub fn wake_all(&mut self) {
        if self.awake < self.neurons {
            (self.awake, self.until_census) = (self.neurons, 0);
        }
    }

    /// Call it once in each step.
    #[inline(always)]
    pub fn is_census_due(&mut self) -> bool {
        let is_due = self.until_census == 0;
        if is_due {
            self.interval = LONGEST_INTERVAL.min(2 * self.interval + 1);
            self.until_census = self.interval;
        }
        self.until_census -= 1;
        is_due
    }

    /// Lets the neurons sleep for which the buffer `restless` is zero. Returns whether any row may have moved.
    pub fn take_census(&mut self, restless: Buffer, belongings: &Belongings, arena: &mut [Vector]) -> bool {
        let signs = &vector::words(&arena[restless.range()])[..self.awake];
        // Where most are awake, finding each target's row costs more than the others save.
        if 2 * signs.iter().filter(|sign| **sign != 0).count() > self.neurons {
            return self.restore_order(belongings, arena);
        }
        let tired = Vec::from_iter((0..self.awake).rev().filter(|row| signs[*row] == 0));
        if self.rows.is_empty() {
            self.rows.extend(0..self.neurons as u32);
        }
        for row in tired {
            self.awake -= 1;
            self.swap([row, self.awake], belongings, arena);
        }
        true
    }

    /// Wakes all neurons, and puts each into its own row. Returns whether they were not.
    pub fn restore_order(&mut self, belongings: &Belongings, arena: &mut [Vector]) -> bool {
        let was_in_use = !self.rows.is_empty();
        for neuron in 0..self.rows.len() {
            self.swap([neuron, self.row_of(neuron)], belongings, arena);
        }
        self.rows.clear();
        self.awake = self.neurons;
        was_in_use
    }

    fn swap(&mut self, rows: [usize; 2], belongings: &Belongings, arena: &mut [Vector]) {
        if rows[0] == rows[1] {
            return;
        }
        let words = vector::words_mut(arena);
        for buffer in belongings.fields.iter().chain([&belongings.indices]) {
            words.swap(buffer.start * WIDTH + rows[0], buffer.start * WIDTH + rows[1]);
        }
        for row in rows {
            self.rows[words[belongings.indices.start * WIDTH + row] as usize - self.first] = row as u32;
        }
    }
}
